/** A new thread on a background host that is already running. */
import { setTimeout } from "node:timers/promises"
import * as E2e from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import { chunk } from "./pace.ts"
import type { Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"

export async function measureHost(model: E2e.ScriptedModel, sizes: Sizes, samples: Samples): Promise<void> {
  await using sandbox = await E2e.createSandbox({ model })
  const launch = E2e.lifetimeAgent(sandbox)
  await using running = new AsyncDisposableStack()

  // The first bridge starts the host. A new server goes on working for a moment, which would count against the next.
  const first = running.use(new Agent(launch))
  await first.initialize()
  await first.prompt(await first.newSession(), model.script([chunk]).marker)
  await setTimeout(1000)

  for (let round = 0; round < sizes.rounds; round++) {
    const spawned = performance.now()
    await using bridge = new Agent(launch)
    await bridge.initialize()
    await bridge.newSession()
    samples.add("hostSession", "ours", performance.now() - spawned)
  }
}
