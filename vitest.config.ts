import { availableParallelism } from "node:os"
import { defineConfig } from "vitest/config"
import { suites } from "./scripts/suites.ts"
import { projectsOf } from "./vitest.workspace.ts"

// A test file may run an OpenCode server and an agent beside its worker, so more workers than this only add timeouts.
export const maxWorkers = Math.min(4, Math.max(2, Math.floor(availableParallelism() / 2)))

// The npm scripts choose their suite with `--mode`. Without that option, vitest runs any file that it is given.
export default defineConfig(({ mode }) => ({
  test: { projects: projectsOf(suites.includes(mode) ? mode : undefined), maxWorkers },
}))
