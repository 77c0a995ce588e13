/**
 * The journal's file for each session. The line `["+",name,fields,lists]` writes a record, in the form of `difference.ts`.
 * A line that has `"-"` in the place of `"+"` removes the record. The caller must have claimed a session to change it.
 */
import { Buffer } from "node:buffer"
import { readFileSync, rmSync, type Stats, statSync } from "node:fs"
import { open } from "node:fs/promises"
import { join } from "node:path"
import type { WriteOptions } from "@acp-lifetime/core/SessionFiles"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import { decode, encode, type Parts, partsOf, recordOf } from "./difference.ts"
import { fileNameOf, flushDirectory, ifPresent, isDigest, namesIn, writeWhole } from "./files.ts"
import { Appender, framed, headingOf, LineReader } from "./logFile.ts"

const suffix = ".journal"
const filesRemembered = 256

/** A file is written anew when it is this many times the size of its records, and larger than `slackBytes` besides. */
const growthFactor = 8
const slackBytes = 64 * 1024

/** The latest line of a record. `parts` is undefined if that line has removed it. */
interface Latest {
  readonly parts: Parts | undefined
  readonly offset: number
}

/** What a file held when it had these `stats`. */
interface Contents {
  readonly path: string
  stats: Stats | undefined
  sessionId: string | undefined
  readonly records: Map<string, Latest>
}

/** The names of the records that make up a revision. They are read together, with one look at the file. */
interface Watched {
  readonly written: ReadonlyArray<string>
  readonly changed: string
}

const statsOf = (path: string): Stats | undefined => statSync(path, { throwIfNoEntry: false })

const isSameFile = (a: Stats | undefined, b: Stats | undefined): boolean =>
  a?.ino === b?.ino && a?.size === b?.size && a?.mtimeMs === b?.mtimeMs

const writingLine = (name: string, before: Parts | undefined, after: Parts): string =>
  framed(`["+",${JSON.stringify(name)},${encode(before, after)}]`)

const presentIn = ({ records }: Contents): Array<readonly [string, Parts]> =>
  [...records].flatMap(([name, { parts }]) => (parts ? [[name, parts] as const] : []))

function readContents(path: string, stats: Stats | undefined): Contents {
  const records = new Map<string, Latest>()
  const reader = new LineReader(path, (line, offset) => {
    const [sign, name, rest, lists] = JSON.parse(line)
    if (typeof name !== "string" || (sign !== "+" && sign !== "-")) throw new Error("This is no line of a journal.")
    records.set(name, { parts: sign === "+" ? decode(records.get(name)?.parts, rest, lists) : undefined, offset })
  })
  if (stats) reader.read(ifPresent(() => readFileSync(path)) ?? Buffer.alloc(0))
  return { path, stats, sessionId: reader.sessionId, records }
}

/** Changes to one session must not overlap. Reads see what other processes have written. */
export class JournalFiles {
  readonly #storeDirectory: string
  readonly #directory: string
  readonly #appender = new Appender()
  readonly #remembered = new BoundedMap<string, Contents>(filesRemembered)

  constructor(storeDirectory: string) {
    this.#storeDirectory = storeDirectory
    this.#directory = join(storeDirectory, "sessions")
  }

  sessions(): Array<string> {
    return namesIn(this.#directory, suffix).flatMap((fileName) => {
      const path = join(this.#directory, fileName)
      try {
        if (!isDigest(fileName)) return decodeURIComponent(fileName.slice(0, -suffix.length))
        return readContents(path, statsOf(path)).sessionId ?? []
      } catch {
        return []
      }
    })
  }

  read(sessionId: string, name: string): unknown {
    const parts = this.#contentsOf(sessionId).records.get(name)?.parts
    return parts && recordOf(parts)
  }

  /** A text that changes whenever a record in `written` is written or removed, or the record `changed` gets another value. */
  revisionOf(sessionId: string, { written, changed }: Watched): string {
    const { stats, records } = this.#contentsOf(sessionId)
    const places = written.map((name) => {
      const latest = records.get(name)
      return latest ? `${stats?.ino} ${latest.offset}` : ""
    })
    const parts = records.get(changed)?.parts
    return places.join() + JSON.stringify(parts && recordOf(parts))
  }

  async write(sessionId: string, name: string, record: unknown, options: WriteOptions = {}): Promise<void> {
    const { flush = true } = options
    const contents = this.#contentsOf(sessionId)
    const latest = contents.records.get(name)
    if (record !== undefined) {
      const parts = partsOf(record, options)
      await this.#append(sessionId, contents, { name, parts, flush, line: writingLine(name, latest?.parts, parts) })
    } else if (latest?.parts) {
      const line = framed(JSON.stringify(["-", name]))
      await this.#append(sessionId, contents, { name, parts: undefined, flush, line }).catch(() =>
        this.#removeInPlace(sessionId, latest.offset),
      )
    }
    if (this.#isOvergrown(contents)) await this.compact(sessionId).catch(() => {})
  }

  /** Whether the file still has the lines of a record that has been removed. */
  hasRemoved(sessionId: string, name: string): boolean {
    const latest = this.#contentsOf(sessionId).records.get(name)
    return latest !== undefined && !latest.parts
  }

  /** Writes the file anew with only the records that are present, or removes it if there are none. */
  async compact(sessionId: string): Promise<void> {
    const path = this.#pathOf(sessionId)
    const lines = presentIn(this.#contentsOf(sessionId)).map(([name, parts]) => writingLine(name, undefined, parts))
    if (lines.length > 0) await writeWhole(path, headingOf(sessionId) + lines.join(""), this.#storeDirectory)
    else {
      rmSync(path, { force: true })
      await flushDirectory(this.#directory)
    }
    this.#appender.forget(path)
    this.#remembered.delete(sessionId)
  }

  #pathOf(sessionId: string): string {
    // A turn looks at its file many times, and making the name costs as much as looking.
    return this.#remembered.get(sessionId)?.path ?? join(this.#directory, fileNameOf(sessionId, suffix))
  }

  #contentsOf(sessionId: string): Contents {
    const path = this.#pathOf(sessionId)
    const stats = statsOf(path)
    const known = this.#remembered.get(sessionId)
    const contents = known && isSameFile(known.stats, stats) ? known : readContents(path, stats)
    this.#remembered.set(sessionId, contents)
    return contents
  }

  #isOvergrown(contents: Contents): boolean {
    const excess = (contents.stats?.size ?? 0) - slackBytes
    let size = 0
    for (const { parts } of contents.records.values()) size += parts?.size ?? 0
    return excess > growthFactor * size
  }

  async #append(
    sessionId: string,
    contents: Contents,
    { name, parts, line, flush }: { name: string; parts: Parts | undefined; line: string; flush: boolean },
  ): Promise<void> {
    const path = this.#pathOf(sessionId)
    const size = contents.stats?.size ?? 0
    const heading = contents.sessionId === undefined ? headingOf(sessionId) : ""
    const flushed = this.#appender.append(path, heading + line, { size, flush })
    contents.records.set(name, { parts, offset: size + Buffer.byteLength(heading) + 1 })
    contents.sessionId = sessionId
    contents.stats = statsOf(path)
    await flushed
  }

  /** A full disk has no room for a line that removes a record, so the sign of the record's latest line is changed. */
  async #removeInPlace(sessionId: string, offset: number): Promise<void> {
    const file = await open(this.#pathOf(sessionId), "r+")
    try {
      await file.write("-", offset + '["'.length)
      await file.datasync()
    } finally {
      this.#remembered.delete(sessionId)
      await file.close()
    }
  }
}
