/** Follows the docs' installs. They take as long as npm does, so they are a check of their own beside `npm test`. */
import { defineConfig } from "vitest/config"
import { root } from "./entries.ts"

export default defineConfig({ root, test: { include: ["packages/e2e/test/documented-installs.check.ts"] } })
