/**
 * The history's file for each session. A line has a body, and then a tab and a summary if it has one. JSON holds no tab, so
 * the latest summary is found from the end of the file, without reading any body.
 */
import { Buffer } from "node:buffer"
import { closeSync, fstatSync, openSync, readSync, rmSync, statSync } from "node:fs"
import { open } from "node:fs/promises"
import { join } from "node:path"
import type { Line } from "@acp-lifetime/core/SessionFiles"
import { digestOf, fileNameOf, flushDirectory, ifPresent, namesIn, unlessAbsent } from "./files.ts"
import { Appender, framed, headingOf, LineReader, newline, separator } from "./logFile.ts"

const suffix = ".history"
const tab = 0x09
const chunkBytes = 1024 * 1024
const tailBytes = 4096

/** A line as it is in the file. */
export const textOf = ({ body, summary }: Line): string => framed(summary === undefined ? body : `${body}\t${summary}`)

function summaryIn(tail: Buffer): string | undefined {
  for (let at = tail.lastIndexOf(tab); at >= 0; at = at === 0 ? -1 : tail.lastIndexOf(tab, at - 1)) {
    const end = tail.indexOf(newline, at)
    const isWhole = end >= 0 && !tail.subarray(at, end).includes(separator)
    if (isWhole) return tail.toString("utf8", at + 1, end)
  }
  return undefined
}

function latestSummary(path: string): string | undefined {
  const file = openSync(path, "r")
  try {
    const { size } = fstatSync(file)
    for (let wanted = tailBytes; ; wanted *= 16) {
      const tail = Buffer.alloc(Math.min(wanted, size))
      readSync(file, tail, 0, tail.length, size - tail.length)
      const summary = summaryIn(tail)
      if (summary !== undefined || tail.length === size) return summary
    }
  } finally {
    closeSync(file)
  }
}

/** Changes to one session must not overlap. */
export class HistoryFiles {
  readonly #directory: string
  readonly #appender = new Appender()

  constructor(storeDirectory: string) {
    this.#directory = join(storeDirectory, "sessions")
  }

  pathOf(sessionId: string): string {
    return join(this.#directory, fileNameOf(sessionId, suffix))
  }

  /** An empty file that a migration makes for a history that it has copied. Deleting the session removes it. */
  copyMarkOf(sessionId: string): string {
    return join(this.#directory, "..", "copied", `${digestOf(sessionId)}.present`)
  }

  sizeOf(sessionId: string): number {
    return statSync(this.pathOf(sessionId), { throwIfNoEntry: false })?.size ?? 0
  }

  async read(sessionId: string, onLine: (line: Line, offset: number) => void): Promise<number> {
    const path = this.pathOf(sessionId)
    const reader = new LineReader(path, (line, offset) => {
      const at = line.lastIndexOf("\t")
      onLine(at < 0 ? { body: line } : { body: line.slice(0, at), summary: line.slice(at + 1) }, offset)
    })
    const file = await open(path).catch(unlessAbsent)
    if (!file) return 0
    try {
      const chunk = Buffer.allocUnsafe(chunkBytes)
      for (let length; (length = (await file.read(chunk)).bytesRead) > 0;) reader.read(chunk.subarray(0, length))
    } finally {
      await file.close()
    }
    return reader.size
  }

  /** It throws if the file does not begin as a history of this version does. */
  summaryOf(sessionId: string): string | undefined {
    const path = this.pathOf(sessionId)
    return ifPresent(() => {
      const start = this.readAt(sessionId, 0, 2 * Buffer.byteLength(headingOf(sessionId)))
      new LineReader(path, () => {}).read(Buffer.from(start))
      return latestSummary(path)
    })
  }

  readAt(sessionId: string, offset: number, length: number): string {
    const file = openSync(this.pathOf(sessionId), "r")
    try {
      const bytes = Buffer.allocUnsafe(length)
      return bytes.toString("utf8", 0, readSync(file, bytes, 0, length, offset))
    } finally {
      closeSync(file)
    }
  }

  async append(
    sessionId: string,
    line: Line,
    options: { size: number; flush: boolean },
  ): Promise<{ size: number; offset: number }> {
    const isNew = options.size === 0
    const heading = isNew ? headingOf(sessionId) : ""
    const text = heading + textOf(line)
    await this.#appender.append(this.pathOf(sessionId), text, { ...options, isNew })
    return { size: options.size + Buffer.byteLength(text), offset: options.size + Buffer.byteLength(heading) + 1 }
  }

  async remove(sessionId: string): Promise<void> {
    for (const path of [this.pathOf(sessionId), this.copyMarkOf(sessionId)]) rmSync(path, { force: true })
    this.#appender.forget(this.pathOf(sessionId))
    await flushDirectory(this.#directory).catch(unlessAbsent)
  }

  /** A file that cannot be read is left out. Opening its session gives the cause. */
  summaries(): Array<string> {
    return namesIn(this.#directory, suffix).flatMap((fileName) => {
      try {
        return latestSummary(join(this.#directory, fileName)) ?? []
      } catch {
        return []
      }
    })
  }
}
