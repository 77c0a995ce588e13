/**
 * A bundler plugin that has each of the ACP SDK's zod schemas built at its first use. The SDK builds all of them, some
 * hundreds, when it loads, and an agent needs a few.
 */
import type { Rolldown } from "tsdown"

/** What the rest of the SDK imports in place of a schema. Inside the generated file, schemas refer to the real ones. */
const standIn = `const standInFor = (schema) => new Proxy({}, {
  get: (_, key) => (typeof schema()[key] === "function" ? schema()[key].bind(schema()) : schema()[key]),
});`

/** Rewrites a generated file, in which each statement after the imports has the form `export const zName = …`. */
export function withLazySchemas(code: string): string {
  const lazy = code.replaceAll(/(?<!export const )\bz[A-Z]\w*/g, "get_$&()").replaceAll(
    /^export const (z[A-Z]\w*) =/gm,
    (_, name: string) =>
      `export const ${name} = /* @__PURE__ */ standInFor(() => get_${name}());
        let built_${name};
        const get_${name} = () => built_${name} ??=`,
  )
  return `${standIn}\n${lazy}`
}

export const lazySchemas = (): Rolldown.Plugin => ({
  name: "lazy-schemas",
  transform: { filter: { id: /@agentclientprotocol[\\/]sdk[\\/].*zod\.gen\.js$/ }, handler: withLazySchemas },
})
