/**
 * A bundler plugin that keeps Node's own modules off the command's way to its first answer. An `import` of one runs all
 * of its lazy getters, so that `node:util`, for example, loads `node:worker_threads`.
 */
import type { Rolldown } from "tsdown"

const prefix = "\0builtin:"

/** The functions of this module are first called after `initialize`, so it is loaded only then. */
const loadedAtFirstCall = "node:crypto"

/** A module with the same exports as the built-in one. The bundler drops those that nothing imports. */
export function standInFor(id: string): string {
  const builtin = `process.getBuiltinModule(${JSON.stringify(id)})`
  const members = Object.entries(Object.getOwnPropertyDescriptors(process.getBuiltinModule(id) ?? {}))
  const exports = members.flatMap(([name, { value, enumerable }]) => {
    if (!enumerable) return []
    const isDeferred = id === loadedAtFirstCall && typeof value === "function" && /^[a-z]/.test(name)
    const member = isDeferred ? `(...args) => ${builtin}.${name}(...args)` : `/* @__PURE__ */ pick("${name}")`
    return [`const $${name} = ${member}; export { $${name} as ${name} };`]
  })
  const pick = `const pick = (name) => ${builtin}[name];`
  return [pick, `export default /* @__PURE__ */ ${builtin};`, ...exports].join("\n")
}

export const lazyBuiltins = (): Rolldown.Plugin => ({
  name: "lazy-builtins",
  resolveId: {
    order: "pre",
    filter: { id: /^node:(crypto|fs|stream|util)$/ },
    handler: (id, _, { kind }) => (kind === "import-statement" ? { id: prefix + id, moduleSideEffects: false } : null),
  },
  load: { filter: { id: /^\0builtin:/ }, handler: (id) => standInFor(id.slice(prefix.length)) },
})
