import { defineConfig } from "vitest/config"

/** The tests of `acp-lifetime wrap` on real agents. They would take `npm test` past its time, so CI runs them apart. */
export default defineConfig({
  test: {
    root: import.meta.dirname,
    globalSetup: ["./install.ts"],
    maxWorkers: 2,
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 25 } },
  },
})
