/** Catching up after the event stream was cut, while three of many sessions were at work. */
import { setTimeout } from "node:timers/promises"
import * as E2e from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import { timedText } from "./client.ts"
import { chunk } from "./pace.ts"
import type { Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"

const working = 3

/** The number of requests so far, once a second has passed without one. */
async function requestsAtRest(proxy: E2e.FaultProxy): Promise<number> {
  const count = proxy.requests.entries.length
  await setTimeout(1000)
  return count === proxy.requests.entries.length ? count : requestsAtRest(proxy)
}

export async function measureCatchUp(model: E2e.ScriptedModel, sizes: Sizes, samples: Samples): Promise<void> {
  await using sandbox = await E2e.createSandbox({ model })
  await using server = await E2e.startServer(sandbox)
  await using proxy = await E2e.startProxy(server)
  await using agent = new Agent(E2e.lifetimeAgent(sandbox, { server: proxy }))
  await agent.initialize()
  const short = model.script(() => chunk).marker
  const open: Array<string> = []

  /** The latest sessions begin a reply, which they finish while the stream is silent. Then the stream is cut. */
  const cutOnce = async (series: string): Promise<void> => {
    const hold = new E2e.Latch()
    const { marker } = model.script(() => [chunk, { hold }, chunk])
    const ids = open.slice(-working)
    const begun = agent.text.reach(agent.text.count + working * chunk.length)
    const answers = Promise.all(ids.map((id) => agent.prompt(id, marker)))
    await begun
    void proxy.silence(() => true)
    hold.open()
    for (const id of ids) await server.api("POST", `/api/experimental/session/${id}/wait`)
    const before = await requestsAtRest(proxy)
    samples.add(
      "catchUpTime",
      series,
      await timedText(agent.text, working * chunk.length, () => (proxy.cut(), answers)),
    )
    samples.add("catchUpRequests", series, (await requestsAtRest(proxy)) - before)
  }

  for (const [series, count] of Object.entries(sizes.openAtCut)) {
    for (const id of await agent.newSessions(count - open.length)) {
      await agent.prompt(id, short)
      open.push(id)
    }
    for (let round = 0; round < Math.ceil(sizes.rounds / 2); round++) await cutOnce(series)
  }
}
