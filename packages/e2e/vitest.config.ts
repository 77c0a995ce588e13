import { defineProject } from "vitest/config"

export default defineProject({
  test: { globalSetup: ["./test/global-setup.ts"], testTimeout: 90_000, hookTimeout: 120_000 },
})
