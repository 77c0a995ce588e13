/** Editors kill their agent, so what speeds up its next start has to be on the disk by then. */
import { readdir } from "node:fs/promises"
import { join } from "node:path"
import { expect, it } from "vitest"
import { wrapped } from "../../src/index.ts"
import { startWorld } from "./support.ts"

it("has stored Node's compile cache by the time it answers initialize", async () => {
  const world = await startWorld()
  const cache = join(world.root, "compile-cache")
  const launch = wrapped(world.launchOf(world.agent.command()), ["--ephemeral"])
  // The scripted agent inherits the variable, but writes its own cache only when it exits.
  await world.editorOn({ ...launch, env: { ...launch.env, NODE_COMPILE_CACHE: cache } }).initialize()
  const entries = await readdir(cache, { recursive: true, withFileTypes: true })
  expect(entries.filter((entry) => entry.isFile()).length).toBeGreaterThan(0)
})
