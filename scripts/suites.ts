/**
 * Divides the test files among the npm scripts. `suiteOf` gives each file one suite, so no file is run twice or left out.
 * The suite `quick` is `npm test`, and every other suite is `npm run test:NAME`. Run by itself, this file prints the
 * names of those other scripts, for `.ci/run`.
 */
import { posix } from "node:path"

/** The acceptance cases on the real OpenCode: a command of many cycles and its stops, and steering, fork and rollback. */
const acceptance = ["e2e/test/lifetime/{commands,goal,interruption}.test.ts", "e2e/test/steering.test.ts"]

/** The patterns are relative to `packages/`. A file that matches none of them is in `quick`. */
const slowSuites = {
  stress: ["core/test/search/**", "testing/test/schedules/**", "acp/test/memory.test.ts"],
  opencode: ["{opencode,plugin,examples,bench}/test/**"],
  command: ["e2e/test/**"],
}

export const suites: ReadonlyArray<string> = ["quick", ...Object.keys(slowSuites)]

/** The suite of a test file, whose path is relative to `packages/` and has forward slashes. */
export function suiteOf(file: string): string {
  const matches = (patterns: ReadonlyArray<string>): boolean => patterns.some((each) => posix.matchesGlob(file, each))
  if (matches(acceptance)) return "quick"
  return Object.entries(slowSuites).find(([, patterns]) => matches(patterns))?.[0] ?? "quick"
}

if (import.meta.main) for (const name of Object.keys(slowSuites)) console.log(`test:${name}`)
