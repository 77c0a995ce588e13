/** Our agent and stock's, each in a home of its own whose project has been used. */
import { startServer } from "@acp-lifetime/e2e"
import type { Agent } from "./agent.ts"
import type { Bench, Fixture } from "./bench.ts"
import type { Home } from "./home.ts"
import { importerOn, type LongSession } from "./longSession.ts"
import { chunk } from "./pace.ts"
import { rotated } from "./samples.ts"
import { timedText } from "./timing.ts"

export interface Contestant {
  readonly name: "ours" | "stock"
  readonly home: Home
  /** A stored session of the usual size, and one of ten times that size. */
  readonly sessions: { readonly small: LongSession; readonly large: LongSession }
  /** Starts an agent as an editor does. */
  readonly start: () => Promise<Agent>
  /** The processes that serve these agents, without the OpenCode servers that they have started. */
  readonly processesOf: (agents: ReadonlyArray<Agent>) => Array<number>
}

/** Storing the sessions also spares each later server the creation of its database. */
const contestant =
  (name: Contestant["name"]): Fixture<Contestant> =>
  async (bench, stack) => {
    const home = stack.use(await bench.newHome())
    await using server = await startServer(home.sandbox)
    const store = await importerOn(server, home.sandbox, bench.model)
    return {
      name,
      home,
      sessions: { small: await store(bench.sizes.storedTurns / 10), large: await store(bench.sizes.storedTurns) },
      start: () => (name === "ours" ? home.editor() : home.stockEditor()),
      processesOf: (agents) => [...agents.map(({ pid }) => pid), ...(name === "ours" ? [home.hostPid] : [])],
    }
  }

export const [ours, stock] = [contestant("ours"), contestant("stock")]

export const both = (bench: Bench): Promise<Array<Contestant>> => Promise.all([bench.stored(ours), bench.stored(stock)])

/** Runs a turn whose reply is one chunk, and gives its time. */
export function shortTurn({ model }: Bench, agent: Agent, sessionId: string): Promise<number> {
  const { marker } = model.script([chunk])
  return timedText(agent.text, chunk.length, () => agent.prompt(sessionId, marker))
}

/** Our contestant, after one thread has been used and its editor has quit. That leaves the host running. */
export const used: Fixture<Contestant> = async (bench, stack) => {
  const contestant = await bench.stored(ours)
  stack.defer(() => contestant.home.shutDown())
  {
    await using agent = await contestant.start()
    await shortTurn(bench, agent, await agent.newSession())
  }
  await bench.settle()
  return contestant
}

/** Lets the players take turns, with a different one first in each round. */
export async function inRotation<A>(
  players: ReadonlyArray<A>,
  rounds: number,
  play: (player: A) => Promise<void>,
): Promise<void> {
  for (let round = 0; round < rounds; round++) for (const player of rotated(players, round)) await play(player)
}
