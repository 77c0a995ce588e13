import { availableParallelism } from "node:os"
import { defineConfig } from "vitest/config"
import projects from "./vitest.workspace.ts"

// A test file may run an OpenCode server and an agent beside its worker, so more workers than this only add timeouts.
const maxWorkers = Math.min(4, Math.max(2, Math.floor(availableParallelism() / 2)))

export default defineConfig({ test: { projects, maxWorkers } })
