/** A bundler plugin that leaves out modules which are imported but never called. */
import type { Rolldown } from "tsdown"

/** Each path is the end of a module's id. One that is not in the bundle fails the build, so the list stays true. */
export function omit(paths: ReadonlyArray<string>): Rolldown.Plugin {
  const unseen = new Set(paths)
  return {
    name: "omit",
    load(id) {
      const path = paths.find((path) => id.replaceAll("\\", "/").endsWith(path))
      if (path === undefined) return undefined
      unseen.delete(path)
      // Unlike an empty ES module, this has any name that is imported from it.
      return { code: "module.exports = {}", moduleSideEffects: false }
    },
    generateBundle() {
      if (unseen.size > 0) this.error(`Nothing imports ${[...unseen].join(", ")}`)
    },
  }
}
