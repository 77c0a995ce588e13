/** Cancel of a command between two cycles, until its executor's signal aborts. */
import { once } from "node:events"
import { Agent as HttpAgent, type IncomingMessage, request } from "node:http"
import { type AddressInfo, createServer, type Socket } from "node:net"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { setTimeout } from "node:timers/promises"
import * as E2e from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import { timed } from "./client.ts"
import { chunk } from "./pace.ts"
import type { Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"

/** Both sides are timed from a quiet server, as it is in a gap. */
const settle = (): Promise<void> => setTimeout(50)

/** The cheapest call that reaches a plugin, on a connection that is open already. */
async function callPlugin(server: E2e.OpenCodeServer, sandbox: E2e.Sandbox, agent: HttpAgent): Promise<void> {
  const query = new URLSearchParams({ "location[directory]": sandbox.project })
  const options = {
    agent,
    method: "POST",
    auth: `opencode:${sandbox.password}`,
    headers: { "content-type": "application/json" },
  }
  const call = request(`${server.url}/api/rpc/acp-lifetime/hello?${query.toString()}`, options).end('{"input":{}}')
  const [response] = (await once(call, "response")) as [IncomingMessage]
  const body = await text(response)
  if (response.statusCode !== 200) throw new Error(`The plugin did not answer: ${body}`)
}

export async function measureGap(model: E2e.ScriptedModel, sizes: Sizes, samples: Samples): Promise<void> {
  await using listener = createServer().listen(0, "127.0.0.1")
  await once(listener, "listening")
  const connected = once(listener, "connection") as Promise<[Socket]>
  const options = { port: (listener.address() as AddressInfo).port }
  const companion = join(E2e.builtCommand, "..", "..", "companion")
  const plugins = [companion, { package: join(import.meta.dirname, "gap-plugin"), options }]
  await using sandbox = await E2e.createSandbox({ model, plugins })
  await using server = await E2e.startServer(sandbox)
  await using agent = new Agent(E2e.lifetimeAgent(sandbox, { server }))
  await agent.initialize()
  const id = await agent.newSession()
  const [plugin] = await connected
  const connections = new HttpAgent({ keepAlive: true })
  const { marker } = model.script(() => chunk)

  for (let repeat = -sizes.repeats; repeat < sizes.rounds * sizes.repeats; repeat++) {
    const answer = agent.prompt(id, `/gap ${marker}`)
    await once(plugin, "data")
    await settle()
    const cancel = await timed(() => (agent.cancel(id), once(plugin, "data")))
    await answer
    await settle()
    const roundTrip = await timed(() => callPlugin(server, sandbox, connections))
    // The first few warm up.
    if (repeat < 0) continue
    samples.add("gap", "ours", cancel)
    samples.add("gap", "roundTrip", roundTrip)
  }
  connections.destroy()
  plugin.destroy()
}
