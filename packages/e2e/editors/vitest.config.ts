import { defineConfig } from "vitest/config"

/** The tests in real editors. They are slow and need more than npm, so `npm test` leaves them out. */
export default defineConfig({
  test: {
    root: import.meta.dirname,
    fileParallelism: false,
    testTimeout: 600_000,
    hookTimeout: 900_000,
    expect: { poll: { timeout: 90_000, interval: 250 } },
  },
})
