/** The published entry points, read from package.json so that every tool agrees on them. */
import { join } from "node:path"
import manifest from "../package.json" with { type: "json" }

export const root: string = join(import.meta.dirname, "..")

export interface Entry {
  /** What a user imports, such as `acp-lifetime/acp`. */
  readonly specifier: string
  /** The last part of the specifier, or `core` for `acp-lifetime` itself. */
  readonly name: string
  readonly source: string
}

export const entries: ReadonlyArray<Entry> = Object.entries(manifest.exports).flatMap(([subpath, target]) => {
  const path = typeof target === "string" ? /^\.\/dist\/lib\/(.+)\.mjs$/.exec(target)?.[1] : undefined
  if (path === undefined) return []
  const source = join(root, "packages", `${path}.ts`)
  return { specifier: manifest.name + subpath.slice(1), name: subpath.slice(2) || "core", source }
})

/** The folders of the packages whose code the entry points hold. */
export const libraryPackages: ReadonlyArray<string> =
  "shared core model unattended acp wrap host opencode rpc plugin testing"
    .split(" ")
    .map((name) => join(root, "packages", name))
