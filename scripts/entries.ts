/** The published entry points, read from package.json so that every tool agrees on them. */
import { join } from "node:path"
import manifest from "../package.json" with { type: "json" }

export const root: string = join(import.meta.dirname, "..")

export interface Entry {
  /** What a user imports, such as `acp-lifetime/acp`. */
  readonly specifier: string
  /** The folder in `packages/`. */
  readonly name: string
  readonly source: string
}

export const entries: ReadonlyArray<Entry> = Object.entries(manifest.exports).flatMap(([subpath, target]) => {
  const name = typeof target === "string" ? /^\.\/dist\/lib\/([^/]+)\//.exec(target)?.[1] : undefined
  if (name === undefined) return []
  return { specifier: manifest.name + subpath.slice(1), name, source: join(root, "packages", name, "src", "index.ts") }
})
