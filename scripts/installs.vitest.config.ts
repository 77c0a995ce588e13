/** Installs the package as users do. That takes as long as npm does, so it is a check of its own beside `npm test`. */
import { defineConfig } from "vitest/config"
import { root } from "./entries.ts"

export default defineConfig({
  root,
  test: { include: ["packages/e2e/test/*.check.ts"], testTimeout: 90_000, hookTimeout: 120_000 },
})
