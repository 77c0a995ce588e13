/** The measures on the real server. Each round starts both contestants afresh, and they take turns at each task. */
import { setTimeout } from "node:timers/promises"
import * as E2e from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import { timed, timedText } from "./client.ts"
import { type LongSession, storeLongSession } from "./longSession.ts"
import { chunk, Pause } from "./pace.ts"
import { rotated, type Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"
import { cpuMillis } from "./usage.ts"

const names = ["ours", "stock"] as const

interface Home {
  readonly name: (typeof names)[number]
  readonly sandbox: E2e.Sandbox
  readonly long: LongSession
}

interface Contestant extends Home {
  readonly client: Agent
}

type Task = (contestant: Contestant, note: (measure: string, value: number) => void) => Promise<void>

/** The tasks of a round, in their order. Each can be run by itself. */
export const taskNames = ["turn", "cancel", "crowd", "load"] as const
export type TaskName = (typeof taskNames)[number]

type Repeated = readonly [times: number, task: Task]

function tasksOn(model: E2e.ScriptedModel, sizes: Sizes, chosen: ReadonlyArray<TaskName>): Array<Repeated> {
  const short = model.script(() => chunk).marker
  const streamed = model.script(() => Array.from({ length: 20 }, () => [chunk, { hold: new Pause() }]).flat()).marker
  const endless = model.script(() => [chunk, { hold: new E2e.Latch() }]).marker

  const turn: Task = async ({ client }, note) => {
    const id = await client.newSession()
    // A session's first turn also asks for a title.
    await client.prompt(id, short)
    for (let repeat = 0; repeat < 3; repeat++) {
      note("turn", await timedText(client.text, chunk.length, () => client.prompt(id, short)))
    }
  }

  const cancel: Task = async ({ client }, note) => {
    const id = await client.newSession()
    const streaming = client.text.reach(client.text.count + 1)
    const answer = client.prompt(id, endless)
    await streaming
    note("cancel", await timed(() => (client.cancel(id), answer)))
  }

  const crowd: Task = async ({ client }, note) => {
    const ids = await Promise.all(Array.from({ length: sizes.crowd }, () => client.newSession()))
    const before = cpuMillis(client.process)
    const all = () => Promise.all(ids.map((id) => client.prompt(id, streamed)))
    await timedText(client.text, ids.length * 20 * chunk.length, all)
    note("crowdCpu", cpuMillis(client.process) - before)
  }

  const load: Task = async ({ client, long }, note) =>
    note("load", await timedText(client.text, long.characters, () => client.load(long.id)))

  const { repeats } = sizes
  const warmUp: Repeated = [Math.ceil(repeats / 3), (contestant) => turn(contestant, () => {})]
  const tasks: Record<TaskName, Repeated> = {
    turn: [repeats, turn],
    cancel: [repeats, cancel],
    crowd: [1, crowd],
    load: [1, load],
  }
  return chosen.length === 0 ? [] : [warmUp, ...chosen.map((name) => tasks[name])]
}

async function start(home: Home, samples: Samples, stack: AsyncDisposableStack): Promise<Contestant> {
  const { name, sandbox } = home
  const spawned = performance.now()
  const launch = name === "ours" ? E2e.ephemeralAgent(sandbox) : E2e.stockAgent(sandbox)
  const client = stack.use(new Agent(launch))
  await client.initialize()
  await client.newSession()
  samples.add("session", name, performance.now() - spawned)
  // A new server goes on working for a moment, which would count against the next contestant.
  await setTimeout(1000)
  return { ...home, client }
}

/** Start-up is measured whichever tasks are chosen. */
export async function measureLive(
  model: E2e.ScriptedModel,
  sizes: Sizes,
  samples: Samples,
  chosen: ReadonlyArray<TaskName>,
): Promise<void> {
  await using sandboxes = new AsyncDisposableStack()
  // The long session must be no reason to compact.
  const models = { m: { limit: { context: 10_000_000, output: 8000 } } }
  const storedTurns = chosen.includes("load") ? sizes.storedTurns : 1
  const homes: Array<Home> = []
  for (const name of names) {
    const sandbox = sandboxes.use(await E2e.createSandbox({ model, models }))
    homes.push({ name, sandbox, long: await storeLongSession(sandbox, model, storedTurns) })
  }
  const tasks = tasksOn(model, sizes, chosen)

  for (let round = 0; round < sizes.rounds; round++) {
    console.error(`Real server: round ${round + 1} of ${sizes.rounds}`)
    await using running = new AsyncDisposableStack()
    const contestants: Array<Contestant> = []
    for (const home of rotated(homes, round)) contestants.push(await start(home, samples, running))
    for (const [times, task] of tasks) {
      for (let time = 0; time < times; time++) {
        for (const contestant of rotated(contestants, time)) {
          await task(contestant, (measure, value) => samples.add(measure, contestant.name, value))
        }
      }
    }
  }
}
