import { join } from "node:path"
import type { TestProjectInlineConfiguration } from "vitest/config"
import { entries, root } from "./scripts/entries.ts"

// Tests load the published names from source, as they do `@acp-lifetime/*`, so that a test has one copy of core.
export const alias = entries.map(({ specifier, source }) => ({
  find: new RegExp(`^${specifier}$`),
  replacement: source,
}))

const inMemory = { testTimeout: 30_000 }
const onOpenCode = {
  globalSetup: [join(root, "packages", "e2e", "test", "globalSetup.ts")],
  testTimeout: 90_000,
  hookTimeout: 120_000,
}

function project(name: string, options: TestProjectInlineConfiguration["test"]): TestProjectInlineConfiguration {
  const test = { name: `@acp-lifetime/${name}`, include: ["test/**/*.test.ts"], ...options }
  return { root: join(root, "packages", name), resolve: { alias }, test }
}

/** Every test project. vitest 5 does not read this file by itself, so vitest.config.ts passes it on. */
export default [
  project("core", inMemory),
  project("shared", inMemory),
  project("model", inMemory),
  project("unattended", inMemory),
  project("acp", inMemory),
  project("wrap", inMemory),
  project("host", inMemory),
  project("testing", inMemory),
  project("rpc", inMemory),
  project("opencode", onOpenCode),
  project("plugin", onOpenCode),
  project("cli", onOpenCode),
  project("examples", onOpenCode),
  project("e2e", onOpenCode),
  project("bench", onOpenCode),
]
