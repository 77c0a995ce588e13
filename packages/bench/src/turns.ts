/** The measures of turns in agents that have started and warmed up. */
import { Latch } from "@acp-lifetime/e2e"
import type { Agent } from "./agent.ts"
import type { Fixture, Measure } from "./bench.ts"
import { type Contestant, inRotation, shortTurn, stock, used } from "./contestants.ts"
import { chunk, Pause } from "./pace.ts"
import { halfOfRounds } from "./sizes.ts"
import { timed, timedText } from "./timing.ts"
import { cpuMillis, sum, withDescendants } from "./usage.ts"

const started: Fixture<Array<Contestant & { readonly agent: Agent }>> = async (bench, stack) => {
  const players = []
  for (const contestant of await Promise.all([bench.running(used), bench.stored(stock)])) {
    const agent = stack.use(await contestant.start())
    const id = await agent.newSession()
    for (let turn = 0; turn < 2 * bench.sizes.repeats; turn++) await shortTurn(bench, agent, id)
    players.push({ ...contestant, agent })
  }
  await bench.settle()
  return players
}

export const turn: Measure = async (bench) =>
  inRotation(await bench.running(started), bench.sizes.rounds * bench.sizes.repeats, async ({ name, agent }) => {
    const id = await agent.newSession()
    // A session's first turn also asks for a title.
    await shortTurn(bench, agent, id)
    for (let repeat = 0; repeat < 3; repeat++) bench.samples.add("turn", name, await shortTurn(bench, agent, id))
  })

export const cancel: Measure = async (bench) =>
  inRotation(await bench.running(started), bench.sizes.rounds * bench.sizes.repeats, async ({ name, agent }) => {
    const id = await agent.newSession()
    const script = bench.model.script([[chunk, { hold: new Latch() }]])
    const streaming = agent.text.reach(agent.text.count + 1)
    const answer = agent.prompt(id, script.marker, "cancelled")
    await Promise.race([streaming, answer])
    bench.samples.add("cancel", name, await timed(() => (agent.cancel(id), answer)))
    // The reply never ends by itself, so this fails unless the model's request was really cut off.
    await timed(async () => (await script.request()).outcome)
  })

const crowdChunks = 20

export const crowd: Measure = async (bench) => {
  const { model, sizes, samples } = bench
  const reply = () => Array.from({ length: crowdChunks }, () => [chunk, { hold: new Pause() }]).flat()
  const { marker } = model.script(reply)
  await inRotation(await bench.running(started), halfOfRounds(sizes), async ({ name, agent, processesOf }) => {
    const ids = await Promise.all(Array.from({ length: sizes.crowd }, () => agent.newSession()))
    const own = processesOf([agent])
    const meters = Object.entries({ crowd: own, crowdWithServer: withDescendants(own) }).map(([measure, pids]) => {
      const before = sum(pids.map(cpuMillis))
      return () => samples.add(measure, name, sum(pids.map(cpuMillis)) - before)
    })
    const all = () => Promise.all(ids.map((id) => agent.prompt(id, marker)))
    await timedText(agent.text, ids.length * crowdChunks * chunk.length, all)
    for (const read of meters) read()
    await Promise.all(ids.map((id) => agent.closeSession(id)))
  })
}
