import { defineConfig } from "vitest/config"
import { alias } from "../../../vitest.workspace.ts"

/** The tests of the page, in the real Chromium against the built host and the real OpenCode. */
export default defineConfig({
  resolve: { alias },
  test: {
    root: import.meta.dirname,
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 25 } },
  },
})
