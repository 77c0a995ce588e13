import { defineProject } from "vitest/config"

export default defineProject({ test: { testTimeout: 90_000, hookTimeout: 120_000 } })
