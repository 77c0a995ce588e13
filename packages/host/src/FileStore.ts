/**
 * A store in a directory that survives a crash, and that only the user can read. It is a `KeyValueStore` whose value is on
 * the disk, whole, when `set` returns. `Journal.layer` and the `layerDurable` of a backend do more with it: they append to
 * two files for each session, and any number of processes may share the directory, with one at work on a session at a time.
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
import { readFile, rm } from "node:fs/promises"
import { join, resolve } from "node:path"
import * as SessionFiles from "@acp-lifetime/core/SessionFiles"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as KeyValueStore from "effect/persistence/KeyValueStore"
import {
  fileNameOf,
  flushDirectory,
  isDigest,
  namesIn,
  removeDrafts,
  unlessAbsent,
  writeWhole,
} from "./internal/store/files.ts"
import { makeSessionFiles, type Options } from "./internal/store/sessionFiles.ts"

export type { Options }

const suffix = ".json"
/** A value whose file is named by a digest has its key, as JSON, in a second file with this suffix. */
const keySuffix = ".key"

const make = (directory: string): KeyValueStore.KeyValueStore => {
  const pathOf = (key: string): string => join(directory, fileNameOf(key, suffix))
  const keyPathOf = (fileName: string): string => join(directory, fileName.slice(0, -suffix.length) + keySuffix)

  // A write that continued after being interrupted could overwrite the value of a later write.
  const attempt = <A>(method: string, work: () => Promise<A>): Effect.Effect<A, KeyValueStore.KeyValueStoreError> =>
    Effect.uninterruptible(
      Effect.tryPromise({
        try: work,
        catch: (cause) => new KeyValueStore.KeyValueStoreError({ method, cause, message: (cause as Error).message }),
      }),
    )

  const write = async (key: string, value: string | Uint8Array): Promise<void> => {
    const fileName = fileNameOf(key, suffix)
    if (isDigest(fileName)) await writeWhole(keyPathOf(fileName), JSON.stringify(key), directory)
    await writeWhole(pathOf(key), value, directory)
  }

  const keyOf = async (fileName: string): Promise<string> =>
    isDigest(fileName)
      ? (JSON.parse(await readFile(keyPathOf(fileName), "utf8")) as string)
      : decodeURIComponent(fileName.slice(0, -suffix.length))

  const removeFiles = async (key: string): Promise<void> => {
    const fileName = fileNameOf(key, suffix)
    await rm(pathOf(key))
    if (isDigest(fileName)) await rm(keyPathOf(fileName))
    await flushDirectory(directory)
  }

  const keys = attempt("keys", async () => Promise.all(namesIn(directory, suffix).map(keyOf)))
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

/**
 * Keeps each key in a file of its own. The directory is made at the first write. A store that wraps this one, such as that of
 * `KeyValueStore.prefix`, has only its keys and values.
 */
export const layer = (directory: string, options: Options = {}): Layer.Layer<KeyValueStore.KeyValueStore> =>
  Layer.effect(
    KeyValueStore.KeyValueStore,
    Effect.gen(function* () {
      const absolute = resolve(directory)
      // A directory that cannot be used is reported by each call, where the caller can tell its user.
      yield* Effect.ignore(Effect.try(() => removeDrafts(absolute)))
      return SessionFiles.addTo(make(absolute), yield* makeSessionFiles(absolute, options))
    }),
  )
