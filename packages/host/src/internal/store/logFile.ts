/**
 * A file that is only appended to, version 1. Each line begins with the character RS and ends with a newline, as in RFC
 * 7464. A write that a crash has cut short lacks its newline, so it is passed over, and the next RS begins a whole line
 * again. The first line is `{"version":1,"sessionId":…}`.
 */
import { Buffer } from "node:buffer"
import { closeSync, fdatasync, fstatSync, ftruncateSync, openSync, rmSync, writeFileSync } from "node:fs"
import { dirname } from "node:path"
import { promisify } from "node:util"
import { flushDirectory, makeDirectory } from "./files.ts"

const version = 1
export const separator = 0x1e
export const newline = 0x0a
const headingStart = '{"version":'
const flushData = promisify(fdatasync)

/** A line as it is in the file. */
export const framed = (line: string): string => `\x1e${line}\n`

/** The first line of a file. */
export const headingOf = (sessionId: string): string => framed(JSON.stringify({ version, sessionId }))

/** A problem with a file that needs no further explanation. */
export class Unreadable extends Error {}

const damaged = (path: string, offset: number): Unreadable =>
  new Unreadable(
    `The file ${path} is damaged at byte ${offset}. It has been left as it is: restore it from a backup, or move it away.`,
  )

/** Splits the bytes of a file into its lines, as they are read. */
export class LineReader {
  /** It is undefined until a whole heading has been read. */
  sessionId: string | undefined
  /** How many bytes have been read. */
  size = 0
  readonly #path: string
  readonly #onLine: (line: string, offset: number) => void
  /** Holds the start of a line that spans chunks. It is used again, because garbage buffers would set the host's peak memory. */
  #held = Buffer.alloc(0)
  #heldBytes = 0
  /** Where the line that is being read begins. It is undefined between two lines. */
  #start: number | undefined

  /** `onLine` throws if it finds damage. */
  constructor(path: string, onLine: (line: string, offset: number) => void) {
    this.#path = path
    this.#onLine = onLine
  }

  /** The caller may use the chunk's memory again afterwards. */
  read(chunk: Buffer): void {
    for (let at = 0; at < chunk.length;) {
      if (this.#start === undefined) {
        // After a power cut, a file system may show zeros in the place of a write that was not flushed.
        if (chunk[at] !== separator && chunk[at] !== 0) throw damaged(this.#path, this.size + at)
        if (chunk[at++] === separator) this.#start = this.size + at
        continue
      }
      const end = chunk.indexOf(newline, at)
      const piece = chunk.subarray(at, end < 0 ? chunk.length : end)
      const restart = piece.indexOf(separator)
      if (restart >= 0) {
        this.#heldBytes = 0
        this.#start = undefined
        at += restart
        continue
      }
      const bytes = end >= 0 && this.#heldBytes === 0 ? piece : this.#hold(piece)
      if (end < 0) break
      this.#finishLine(bytes.toString(), this.#start)
      at = end + 1
    }
    this.size += chunk.length
  }

  /** Gives all that has been read of the line. */
  #hold(piece: Buffer): Buffer {
    const length = this.#heldBytes + piece.length
    if (length > this.#held.length) this.#held = Buffer.concat([this.#held], 2 * length)
    this.#heldBytes += piece.copy(this.#held, this.#heldBytes)
    return this.#held.subarray(0, length)
  }

  #finishLine(line: string, offset: number): void {
    this.#heldBytes = 0
    this.#start = undefined
    try {
      if (this.sessionId === undefined || line.startsWith(headingStart)) this.#readHeading(line)
      else this.#onLine(line, offset)
    } catch (error) {
      throw error instanceof Unreadable ? error : damaged(this.#path, offset)
    }
  }

  #readHeading(line: string): void {
    const heading = JSON.parse(line) as { readonly version: number; readonly sessionId: unknown }
    if (heading.version > version) {
      const found = `The file ${this.#path} has format version ${heading.version}`
      throw new Unreadable(`${found}, and this release reads ${version}. Upgrade acp-lifetime.`)
    }
    if (typeof heading.sessionId !== "string") throw new Error("The heading names no session.")
    this.sessionId = heading.sessionId
  }
}

/** Thrown by `append` if the file does not have the size that the writer knows of. */
export class SizeDiffers extends Error {}

/** `size` is the size that the file has. With `isNew`, the file must not exist yet, and only one process can make it. */
export interface AppendOptions {
  readonly size: number
  readonly flush: boolean
  readonly isNew?: boolean
}

/** Appends to the files of one directory. */
export class Appender {
  /** For each new file, the directories that have yet to be flushed before the file is safe from a power cut. */
  readonly #unflushedDirectories = new Map<string, ReadonlyArray<string>>()

  /**
   * Adds text to a file. The text is in the file when this function returns, and the promise is for
   * the flush. A write that fails is taken back.
   */
  append(path: string, text: string, { size, flush, isNew = false }: AppendOptions): Promise<void> {
    const parents = size === 0 ? makeDirectory(dirname(path)) : []
    const file = openSync(path, isNew ? "ax" : "a", 0o600)
    const takeBack = (error: unknown): never => {
      try {
        if (isNew) rmSync(path)
        else ftruncateSync(file, size)
      } catch {
        // The first error names the cause.
      }
      throw error
    }
    try {
      if (fstatSync(file).size !== size) throw new SizeDiffers()
      if (size === 0) this.#unflushedDirectories.set(path, [dirname(path), ...parents])
      try {
        writeFileSync(file, text)
      } catch (error) {
        takeBack(error)
      }
    } catch (error) {
      closeSync(file)
      throw error
    }
    if (!flush) return Promise.resolve(closeSync(file))
    return this.#flush(path, file)
      .catch(takeBack)
      .finally(() => closeSync(file))
  }

  /** Forgets a file that has been removed or replaced. */
  forget(path: string): void {
    this.#unflushedDirectories.delete(path)
  }

  async #flush(path: string, file: number): Promise<void> {
    await flushData(file)
    for (const directory of this.#unflushedDirectories.get(path) ?? []) await flushDirectory(directory)
    this.forget(path)
  }
}
