/**
 * A bundler plugin that takes Node's own modules from `process.getBuiltinModule`. An `import` reads every export of such a
 * module, and so loads the parts that Node would leave until their first use: worker threads for `node:util`, for instance.
 */
import type { Rolldown } from "tsdown"

const namedImport = /^import \{([^}]*)\} from ("node:[\w/]+");$/gm

/** Rewrites a chunk before it is minified. A default or namespace import stays as it is. */
export const builtinsAsTheyAre = (): Rolldown.Plugin => ({
  name: "builtins-as-they-are",
  renderChunk: (code) =>
    code.replaceAll(
      namedImport,
      (_, names: string, name: string) =>
        `const {${names.replaceAll(" as ", ": ")}} = process.getBuiltinModule(${name});`,
    ),
})
