/** What `acp-lifetime wrap` adds to the time of each real agent. */
import { type AgentName, prepareAgent, startModel, wrapped } from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import { timedText } from "./client.ts"
import { rotated, type Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"

const reply = "Done."
/** The first turns of a session also make its title, and compile the agent's code. */
const warmUpTurns = 3

async function measureAgent(name: AgentName, sizes: Sizes, samples: Samples): Promise<void> {
  await using model = await startModel()
  await using alone = await prepareAgent(name, model)
  await using behind = await prepareAgent(name, model)
  const launches = [
    { series: "alone", launch: alone.launch },
    { series: "wrapped", launch: wrapped(behind.launch) },
  ]
  const { marker } = model.script(() => reply)

  // In round 0 each agent sets up its home, and nothing is counted.
  for (let round = 0; round <= sizes.rounds; round++) {
    await using stack = new AsyncDisposableStack()
    const add = (measure: string, series: string, millis: number): void => {
      if (round > 0) samples.add(`${measure} ${name}`, series, millis)
    }
    const contestants = []
    for (const { series, launch } of rotated(launches, round)) {
      const spawned = performance.now()
      const agent = stack.use(new Agent(launch))
      await agent.initialize()
      const sessionId = await agent.createSession()
      add("wrapSession", series, performance.now() - spawned)
      const turn = (): Promise<number> => timedText(agent.text, reply.length, () => agent.prompt(sessionId, marker))
      for (let index = 0; index < warmUpTurns; index++) await turn()
      contestants.push({ series, turn })
    }
    for (let index = 0; round > 0 && index < sizes.wrapped.turns; index++) {
      for (const { series, turn } of rotated(contestants, index)) add("wrapTurn", series, await turn())
    }
  }
}

export async function measureWrap(_: unknown, sizes: Sizes, samples: Samples): Promise<void> {
  for (const name of sizes.wrapped.agents) await measureAgent(name, sizes, samples)
}
