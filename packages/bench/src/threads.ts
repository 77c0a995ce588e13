/** The measures that begin when an editor spawns its agent. */
import type { Agent } from "./agent.ts"
import type { Bench, Measure } from "./bench.ts"
import { both, type Contestant, inRotation, shortTurn, stock, used } from "./contestants.ts"
import { halfOfRounds } from "./sizes.ts"
import { timed, timedText } from "./timing.ts"
import { pssMegabytes, sum, withDescendants } from "./usage.ts"

const onUsedProject = (bench: Bench): Promise<Array<Contestant>> =>
  Promise.all([bench.running(used), bench.stored(stock)])

/** The time from the spawn of an agent until the end of its work. The agent then ends. */
async function fromSpawn(
  bench: Bench,
  { start }: Contestant,
  work: (agent: Agent) => Promise<unknown>,
): Promise<number> {
  await using stack = new AsyncDisposableStack()
  const millis = await timed(async () => work(stack.use(await start())))
  await bench.settle()
  return millis
}

export const first: Measure = async (bench) =>
  inRotation(await both(bench), bench.sizes.rounds, async (contestant) => {
    bench.samples.add("first", contestant.name, await fromSpawn(bench, contestant, (agent) => agent.newSession()))
    await contestant.home.shutDown()
  })

export const thread: Measure = async (bench) =>
  inRotation(await onUsedProject(bench), bench.sizes.rounds, async (contestant) => {
    const millis = await fromSpawn(bench, contestant, async (agent) =>
      shortTurn(bench, agent, await agent.newSession()),
    )
    bench.samples.add("thread", contestant.name, millis)
  })

export const load: Measure = async (bench) =>
  inRotation(await onUsedProject(bench), bench.sizes.rounds, async (contestant) => {
    const { id, characters } = contestant.sessions.large
    await using stack = new AsyncDisposableStack()
    const millis = await timed(async () => {
      const agent = stack.use(await contestant.start())
      // The host must not have the session open in the next round.
      stack.defer(() => agent.closeSession(id))
      await timedText(agent.text, characters, () => agent.load(id))
    })
    bench.samples.add("load", contestant.name, millis)
    await stack.disposeAsync()
    await bench.settle()
  })

/** Only one contestant runs at a time, or the two would share the pages of OpenCode's program. */
export const memory: Measure = async (bench) =>
  inRotation(await both(bench), Math.ceil(halfOfRounds(bench.sizes) / 2), async (contestant) => {
    await using stack = new AsyncDisposableStack()
    stack.defer(() => contestant.home.shutDown())
    const agents: Array<Agent> = []
    while (agents.length < bench.sizes.threads) {
      const agent = stack.use(await contestant.start())
      await shortTurn(bench, agent, await agent.newSession())
      agents.push(agent)
    }
    await bench.settle()
    const processes = withDescendants(contestant.processesOf(agents))
    if (processes.length <= contestant.processesOf(agents).length) throw new Error("No OpenCode server was found.")
    bench.samples.add("memory", contestant.name, sum(processes.map(pssMegabytes)))
  })
