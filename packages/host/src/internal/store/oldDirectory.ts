/** A directory in which an earlier release kept one file for each key. */
import { readFileSync, renameSync, rmSync } from "node:fs"
import { join } from "node:path"
import { fileNameOf, ifPresent, namesIn } from "./files.ts"

/** The keys and values of such a directory. */
export interface OldDirectory {
  readonly path: string
  readonly keys: () => ReadonlyArray<string>
  readonly read: (key: string) => string | undefined
  readonly remove: (key: string) => void
  /** Keeps the file under a name that is no key's. */
  readonly setAside: (key: string) => void
}

function keyOf(escaped: string): string | [] {
  try {
    return decodeURIComponent(escaped)
  } catch {
    return []
  }
}

function make(directory: string, suffix: string, nameOf: (key: string) => string): OldDirectory {
  const pathOf = (key: string): string => join(directory, nameOf(key))
  return {
    path: directory,
    keys: () => namesIn(directory, suffix).flatMap((name) => keyOf(name.slice(0, name.length - suffix.length))),
    read: (key) => ifPresent(() => readFileSync(pathOf(key), "utf8")),
    remove: (key) => rmSync(pathOf(key), { force: true }),
    setAside: (key) => ifPresent(() => renameSync(pathOf(key), `${pathOf(key)}.kept`)),
  }
}

/** A directory of `FileStore.layer`. */
export const keyDirectory = (directory: string): OldDirectory =>
  make(directory, ".json", (key) => fileNameOf(key, ".json"))

/** A directory of Effect's `KeyValueStore.layerFileSystem`. */
export const fileSystemDirectory = (directory: string): OldDirectory => make(directory, "", encodeURIComponent)
