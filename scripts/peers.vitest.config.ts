/** The library's in-memory tests, on the `effect` that checkPeers.ts installed in `PEER_DIRECTORY`. */
import { globSync } from "node:fs"
import { dirname, join } from "node:path"
import { defineConfig, type Plugin } from "vitest/config"
import { maxWorkers } from "../vitest.config.ts"
import { alias } from "../vitest.workspace.ts"
import { libraryPackages, root } from "./entries.ts"
import { importsOf, reachable } from "./imports.ts"

const directory = process.env.PEER_DIRECTORY
if (directory === undefined) throw new Error("Run this through `npm run check:peers`.")

const redirect: Plugin = {
  name: "peers",
  enforce: "pre",
  async resolveId(specifier) {
    if (!/^(effect|@effect\/vitest)(\/|$)/.test(specifier)) return undefined
    return (await this.resolve(specifier, join(directory, "package.json"))) ?? this.error(`${specifier} is absent`)
  },
}

const ownFile = (specifier: string, from: string): string | undefined =>
  /^\..*\.ts$/.test(specifier) ? join(dirname(from), specifier) : undefined

/** The harness starts processes, and the other `@effect` packages are tied to the checkout's version. */
function inMemory(test: string): boolean {
  const imports = [...reachable(test, ownFile)].flatMap(importsOf)
  return !imports.some(({ specifier }) => /^(@acp-lifetime\/e2e|@effect\/(?!vitest))/.test(specifier))
}

// The search walks a pure function that uses no part of `effect`.
const tests = globSync(libraryPackages.map((folder) => join(folder, "test", "**", "*.test.ts"))).filter(
  (test) => !test.endsWith("search.test.ts"),
)

export default defineConfig({
  root,
  plugins: [redirect],
  resolve: { alias },
  test: { include: tests.filter(inMemory), maxWorkers, testTimeout: 30_000 },
})
