/** How the store names its files, and how it replaces one safely. */
import { Buffer } from "node:buffer"
import { createHash, randomUUID } from "node:crypto"
import { mkdirSync, readdirSync, rmSync } from "node:fs"
import { open, rename, rm, writeFile } from "node:fs/promises"
import { dirname, join } from "node:path"
import { isRunning } from "./processes.ts"

const digestPrefix = "sha256."
const longestFileName = 255
const draftSuffix = ".draft"

/** Capital letters are escaped too, because two keys must not share a file on a file system that ignores letter case. */
const escape = (key: string): string =>
  key.replace(/[^a-z0-9_-]/gu, (character) => Buffer.from(character).toString("hex").replace(/../g, "%$&"))

/** The key is hashed as JSON, because UTF-8 cannot tell lone surrogates apart. */
export const digestOf = (key: string): string => createHash("sha256").update(JSON.stringify(key)).digest("hex")

/** The name of a key's file. A key that is too long, or that UTF-8 cannot hold, is named by its digest. */
export function fileNameOf(key: string, suffix: string): string {
  const escaped = escape(key)
  const fits = escaped.length + suffix.length <= longestFileName && decodeURIComponent(escaped) === key
  return (fits ? escaped : digestPrefix + digestOf(key)) + suffix
}

export const isDigest = (fileName: string): boolean => fileName.startsWith(digestPrefix)

export const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code

/** Rethrows any error but that of a missing file. */
export function unlessAbsent(error: unknown): undefined {
  if (codeOf(error) === "ENOENT") return undefined
  throw error
}

/** Gives `undefined` if `read` finds no such file. */
export function ifPresent<A>(read: () => A): A | undefined {
  try {
    return read()
  } catch (error) {
    return unlessAbsent(error)
  }
}

export const namesIn = (directory: string, ending = ""): Array<string> =>
  (ifPresent(() => readdirSync(directory)) ?? []).filter((name) => name.endsWith(ending))

/** A file's new name, or its removal, is safe from a power cut only once its directory has been flushed. */
export async function flushDirectory(directory: string): Promise<void> {
  if (process.platform === "win32") return
  const handle = await open(directory)
  await handle.sync().finally(() => handle.close())
}

/** Makes a directory that only the user can read, and gives the directories that have gained an entry by that. */
export function makeDirectory(directory: string): Array<string> {
  const first = mkdirSync(directory, { recursive: true, mode: 0o700 })
  const changed: Array<string> = []
  for (let made = directory; first && made.length >= first.length; made = dirname(made)) changed.push(dirname(made))
  return changed
}

/** Replaces a file as a whole. The temporary file is in `drafts`, which must be on the same file system. */
export async function writeWhole(path: string, content: string | Uint8Array, drafts: string): Promise<void> {
  const draft = join(drafts, `${process.pid}-${randomUUID()}${draftSuffix}`)
  const changed = makeDirectory(dirname(path))
  try {
    await writeFile(draft, content, { mode: 0o600, flush: true })
    await rename(draft, path)
  } catch (error) {
    await rm(draft, { force: true })
    throw error
  }
  for (const directory of [dirname(path), ...changed]) await flushDirectory(directory)
}

/** Removes the temporary files that crashes have left behind. They hold no write that was acknowledged. */
export function removeDrafts(directory: string): void {
  for (const name of namesIn(directory, draftSuffix)) {
    const writer = /^(\d+)-/.exec(name)?.[1]
    if (!writer || !isRunning(Number(writer))) rmSync(join(directory, name), { force: true })
  }
}
