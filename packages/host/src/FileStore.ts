/**
 * A `KeyValueStore` in a directory, for a journal that has to survive a crash. A value is on the disk, whole, when `set`
 * returns, and only the user can read it. One process at a time may use a directory.
 *
 * @example
 * ```ts
 * import { Journal } from "acp-lifetime"
 * import { FileStore } from "acp-lifetime/host"
 * import { Layer } from "effect"
 *
 * const journal = Journal.layer.pipe(Layer.provide(FileStore.layer("/var/lib/my-host/journal")))
 * ```
 */
import { Buffer } from "node:buffer"
import { createHash } from "node:crypto"
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as KeyValueStore from "effect/persistence/KeyValueStore"

const suffix = ".json"
const draftSuffix = ".draft"
/** A value whose file is named by a digest has its key, as JSON, in a second file with this suffix. */
const keySuffix = ".key"
const digestPrefix = "sha256."
const longestFileName = 255

/**
 * Capital letters are escaped too, because two keys must not share a file on a file system that ignores letter case.
 */
const escape = (key: string): string =>
  key.replace(/[^a-z0-9_-]/gu, (character) => Buffer.from(character).toString("hex").replace(/../g, "%$&"))

/** The file's name without its suffix. A key that is too long, or that UTF-8 cannot hold, is named by its digest. */
const nameOf = (key: string): string => {
  const escaped = escape(key)
  const fits = escaped.length + suffix.length <= longestFileName && decodeURIComponent(escaped) === key
  return fits ? escaped : digestPrefix + createHash("sha256").update(JSON.stringify(key)).digest("hex")
}

const isDigest = (name: string): boolean => name.startsWith(digestPrefix)

const unlessAbsent = (error: NodeJS.ErrnoException): undefined => {
  if (error.code === "ENOENT") return undefined
  throw error
}

/** A file's new name, or its removal, is safe from a power cut only once its directory has been flushed. */
async function flushDirectory(directory: string): Promise<void> {
  if (process.platform === "win32") return
  const handle = await open(directory)
  await handle.sync().finally(() => handle.close())
}

const namesEndingIn = async (directory: string, ending: string): Promise<Array<string>> =>
  ((await readdir(directory).catch(unlessAbsent)) ?? []).filter((name) => name.endsWith(ending))

/** Removes the temporary files that a crash has left behind. They hold no write that was acknowledged. */
async function removeDrafts(directory: string): Promise<void> {
  for (const name of await namesEndingIn(directory, draftSuffix)) await rm(join(directory, name))
}

const make = (directory: string): KeyValueStore.KeyValueStore => {
  const pathOf = (key: string): string => join(directory, nameOf(key) + suffix)
  const keyPathOf = (name: string): string => join(directory, name + keySuffix)
  let drafts = 0

  // A write that continued after being interrupted could overwrite the value of a later write.
  const attempt = <A>(method: string, work: () => Promise<A>): Effect.Effect<A, KeyValueStore.KeyValueStoreError> =>
    Effect.uninterruptible(
      Effect.tryPromise({
        try: work,
        catch: (cause) => new KeyValueStore.KeyValueStoreError({ method, cause, message: (cause as Error).message }),
      }),
    )

  const writeWhole = async (path: string, value: string | Uint8Array): Promise<void> => {
    const draft = join(directory, `${drafts++}${draftSuffix}`)
    await mkdir(directory, { recursive: true, mode: 0o700 })
    try {
      await writeFile(draft, value, { mode: 0o600, flush: true })
      await rename(draft, path)
    } catch (error) {
      await rm(draft, { force: true })
      throw error
    }
    await flushDirectory(directory)
  }

  const write = async (key: string, value: string | Uint8Array): Promise<void> => {
    const name = nameOf(key)
    if (isDigest(name)) await writeWhole(keyPathOf(name), JSON.stringify(key))
    await writeWhole(pathOf(key), value)
  }

  const keyOf = async (fileName: string): Promise<string> => {
    const name = fileName.slice(0, -suffix.length)
    return isDigest(name) ? (JSON.parse(await readFile(keyPathOf(name), "utf8")) as string) : decodeURIComponent(name)
  }

  const removeFiles = async (key: string): Promise<void> => {
    const name = nameOf(key)
    await rm(pathOf(key))
    if (isDigest(name)) await rm(keyPathOf(name))
    await flushDirectory(directory)
  }

  const keys = attempt("keys", async () => Promise.all((await namesEndingIn(directory, suffix)).map(keyOf)))
  const remove = (key: string): Effect.Effect<void, KeyValueStore.KeyValueStoreError> =>
    attempt("remove", () => removeFiles(key).catch(unlessAbsent))

  // The `KeyValueStore` of Effect 4.0 has no `keys`, and its type would reject that field in an object literal.
  const methods = {
    get: (key: string) => attempt("get", () => readFile(pathOf(key), "utf8").catch(unlessAbsent)),
    getUint8Array: (key: string) => attempt("getUint8Array", () => readFile(pathOf(key)).catch(unlessAbsent)),
    set: (key: string, value: string | Uint8Array) => attempt("set", () => write(key, value)),
    remove,
    keys,
    size: Effect.map(keys, ({ length }) => length),
    clear: Effect.flatMap(keys, (all) => Effect.forEach(all, remove, { discard: true })),
  }
  return KeyValueStore.make(methods)
}

/** Keeps each key in a file of its own. The directory is made at the first write. */
export const layer = (directory: string): Layer.Layer<KeyValueStore.KeyValueStore> =>
  Layer.effect(
    KeyValueStore.KeyValueStore,
    Effect.tryPromise(() => removeDrafts(directory)).pipe(
      // A directory that cannot be used is reported by each call, where the caller can tell its user.
      Effect.ignore,
      Effect.map(() => make(directory)),
    ),
  )
