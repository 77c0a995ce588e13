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
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as KeyValueStore from "effect/persistence/KeyValueStore"

const suffix = ".json"
const draftSuffix = ".draft"

/** Capital letters are escaped too, because two keys must not meet in one file where names ignore letter case. */
const fileNameOf = (key: string): string =>
  key.replace(/[^a-z0-9_-]/gu, (character) => Buffer.from(character).toString("hex").replace(/../g, "%$&")) + suffix

const keyOf = (fileName: string): string => decodeURIComponent(fileName.slice(0, -suffix.length))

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

/** A draft that a crash has left behind holds nothing that was acknowledged. */
async function removeDrafts(directory: string): Promise<void> {
  for (const name of await namesEndingIn(directory, draftSuffix)) await rm(join(directory, name))
}

const make = (directory: string): KeyValueStore.KeyValueStore => {
  const pathOf = (key: string): string => join(directory, fileNameOf(key))
  let drafts = 0

  // A write that went on after its interruption could replace the value of a later one.
  const attempt = <A>(method: string, work: () => Promise<A>): Effect.Effect<A, KeyValueStore.KeyValueStoreError> =>
    Effect.uninterruptible(
      Effect.tryPromise({
        try: work,
        catch: (cause) => new KeyValueStore.KeyValueStoreError({ method, cause, message: (cause as Error).message }),
      }),
    )

  const write = async (key: string, value: string | Uint8Array): Promise<void> => {
    const draft = join(directory, `${drafts++}${draftSuffix}`)
    await mkdir(directory, { recursive: true, mode: 0o700 })
    try {
      await writeFile(draft, value, { mode: 0o600, flush: true })
      await rename(draft, pathOf(key))
    } catch (error) {
      await rm(draft, { force: true })
      throw error
    }
    await flushDirectory(directory)
  }

  const keys = attempt("keys", async () => (await namesEndingIn(directory, suffix)).map(keyOf))
  const remove = (key: string): Effect.Effect<void, KeyValueStore.KeyValueStoreError> =>
    attempt("remove", () => rm(pathOf(key)).then(() => flushDirectory(directory), unlessAbsent))

  // Effect 4.0 has no `keys`, and would refuse it in a literal.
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
