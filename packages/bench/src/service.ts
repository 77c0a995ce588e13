/** Start-up against a background service that is already running. */
import { execFile } from "node:child_process"
import { once } from "node:events"
import { type AddressInfo, createServer } from "node:net"
import { promisify } from "node:util"
import { createSandbox, lifetimeAgent, type ScriptedModel } from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import type { Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"

async function freePort(): Promise<number> {
  await using server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  return (server.address() as AddressInfo).port
}

export async function measureService(model: ScriptedModel, sizes: Sizes, samples: Samples): Promise<void> {
  await using sandbox = await createSandbox({ model })
  const service = (...args: Array<string>): Promise<unknown> =>
    promisify(execFile)(sandbox.binary, ["service", ...args], { cwd: sandbox.project, env: sandbox.env })
  // The default port may belong to the developer's own service.
  await service("set", "port", String(await freePort()))
  await using cleanup = new AsyncDisposableStack()
  cleanup.defer(async () => {
    await service("stop")
  })

  for (let round = 0; round <= sizes.rounds; round++) {
    const spawned = performance.now()
    await using agent = new Agent(lifetimeAgent(sandbox, { args: ["--service"] }))
    await agent.initialize()
    await agent.newSession()
    // The first agent starts the service.
    if (round > 0) samples.add("service", "ours", performance.now() - spawned)
  }
}
