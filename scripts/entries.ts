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
  /** What a bundler for browsers takes in place of `source`. */
  readonly browserSource: string | undefined
}

/** The source of a file of the build, if the file is a module of the library. */
function sourceOf(target: string | undefined): string | undefined {
  const path = /^\.\/dist\/lib\/(.+)\.mjs$/.exec(target ?? "")?.[1]
  return path === undefined ? undefined : join(root, "packages", `${path}.ts`)
}

export const entries: ReadonlyArray<Entry> = Object.entries(manifest.exports).flatMap(([subpath, target]) => {
  const conditions: Partial<Record<string, string>> = typeof target === "string" ? { default: target } : target
  const source = sourceOf(conditions.default)
  if (source === undefined) return []
  const browserSource = sourceOf(conditions.browser)
  return { specifier: manifest.name + subpath.slice(1), name: subpath.slice(2) || "core", source, browserSource }
})

/** The folders of the packages whose code the entry points hold. */
export const libraryPackages: ReadonlyArray<string> =
  "shared core model unattended acp wrap bridge host client opencode rpc plugin testing"
    .split(" ")
    .map((name) => join(root, "packages", name))
