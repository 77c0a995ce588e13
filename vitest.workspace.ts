import { globSync } from "node:fs"
import { join, sep } from "node:path"
import type { TestProjectInlineConfiguration } from "vitest/config"
import { entries, root } from "./scripts/entries.ts"
import { suiteOf } from "./scripts/suites.ts"

// Tests load the published names from source, as they do `@acp-lifetime/*`, so that a test has one copy of core.
export const alias = entries.map(({ specifier, source }) => ({
  find: new RegExp(`^${specifier}$`),
  replacement: source,
}))

/** A host that a test starts with these variables must not show notifications on the developer's desktop. */
const env = { ACP_LIFETIME_NOTIFY: "off" }

const needsOpenCode = (file: string): boolean => /^(opencode|plugin|cli|examples|e2e|bench)\//.test(file)

/**
 * The test projects, with the files of one suite, or with all files if no suite is given. vitest 5 does not read this
 * file by itself, so vitest.config.ts passes the projects on.
 */
export function projectsOf(suite: string | undefined): Array<TestProjectInlineConfiguration> {
  const files = globSync("*/test/**/*.test.ts", { cwd: join(root, "packages"), exclude: ["**/node_modules"] })
    .map((file) => file.replaceAll(sep, "/"))
    .filter((file) => suite === undefined || suiteOf(file) === suite)
  const project = (own: Array<string>, options: TestProjectInlineConfiguration["test"]) => ({
    root,
    resolve: { alias },
    test: { include: own.map((file) => `packages/${file}`), env, ...options },
  })
  return [
    // Loading the library takes longer than most of these files' tests do, so a worker loads it once for all of them.
    project(
      files.filter((file) => !needsOpenCode(file)),
      { name: "library", isolate: false, unstubEnvs: true, testTimeout: 30_000 },
    ),
    project(files.filter(needsOpenCode), {
      name: "programs",
      globalSetup: [join(root, "packages", "e2e", "test", "globalSetup.ts")],
      testTimeout: 90_000,
      hookTimeout: 120_000,
    }),
  ]
}
