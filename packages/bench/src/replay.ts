/** The library's own cost, which a real server hides: recorded events from a loopback source, through the built command. */
import { join } from "node:path"
import * as E2e from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import { timed } from "./client.ts"
import { type Frame, record, type Recording, type Shape } from "./recording.ts"
import { rotated, type Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"
import { type Source, startSource } from "./source.ts"
import { cpuMillis } from "./usage.ts"

interface Setup {
  readonly sandbox: E2e.Sandbox
  readonly server: E2e.OpenCodeServer
  readonly recording: Recording
}

interface Rig extends AsyncDisposable {
  readonly agent: Agent
  readonly source: Source
}

async function rigOf({ sandbox, server }: Setup, kind: "ours" | "bare"): Promise<Rig> {
  const stack = new AsyncDisposableStack()
  const source = stack.use(await startSource(server.url))
  const launch = E2e.lifetimeAgent(sandbox, { server: source })
  const probe = ["--expose-gc", "--import", join(import.meta.dirname, "heap.ts")]
  const args = kind === "ours" ? [...probe, ...launch.args] : [join(import.meta.dirname, "bare.ts"), source.url]
  const agent = stack.use(new Agent({ ...launch, args }))
  await (kind === "ours" ? agent.initialize() : source.subscribed)
  return { agent, source, [Symbol.asyncDispose]: () => stack.disposeAsync() }
}

/** Sends a prompt, and returns the frames of its turn without playing them. */
async function begin({ recording }: Setup, { agent, source }: Rig, id: string, shape: Shape) {
  const prompt = source.prompt(id)
  const answer = agent.prompt(id, "Replayed")
  return { answer, frames: recording(id, await prompt, shape) }
}

/** Plays the turns side by side, and returns the microseconds of CPU for each text event in their second half. */
async function cpuPerEvent({ agent, source }: Rig, turns: ReadonlyArray<ReadonlyArray<Frame>>): Promise<number> {
  const frames = (turns[0] ?? []).flatMap((_, index) => turns.flatMap((turn) => turn[index] ?? []))
  const end = frames.findLastIndex(({ characters }) => characters > 0) + 1
  const middle = Math.floor((frames.findIndex(({ characters }) => characters > 0) + end) / 2)
  await source.play(frames.slice(0, middle), agent.text)
  const before = cpuMillis(agent.process)
  await source.play(frames.slice(middle, end), agent.text)
  const spent = cpuMillis(agent.process) - before
  await source.play(frames.slice(end), agent.text)
  return (spent * 1000) / (end - middle)
}

async function ourCpu(setup: Setup, sessions: number, events: number): Promise<number> {
  await using rig = await rigOf(setup, "ours")
  const turns = []
  for (let count = 0; count < sessions; count++) {
    turns.push(await begin(setup, rig, await rig.agent.newSession(), { chunks: (2 * events) / sessions, output: 10 }))
  }
  const cpu = await cpuPerEvent(
    rig,
    turns.map(({ frames }) => frames),
  )
  await Promise.all(turns.map(({ answer }) => answer))
  return cpu
}

async function bareCpu(setup: Setup, events: number): Promise<number> {
  await using rig = await rigOf(setup, "bare")
  const shape = { chunks: (2 * events) / 10, output: 10 }
  const turn = (_: unknown, index: number) =>
    setup.recording(`ses_${String(index).repeat(26)}`, { id: "msg_replayed", text: "Replayed" }, shape)
  return await cpuPerEvent(rig, Array.from({ length: 10 }, turn))
}

/** Times one amount of work and ten times as much in one session, and weighs the heap after each. */
async function growth(setup: Setup, what: keyof Sizes["growth"], size: number, samples: Samples): Promise<void> {
  await using rig = await rigOf(setup, "ours")
  const id = await rig.agent.newSession()
  const run = async (amount: number): Promise<number> => {
    const { turns, ...shape } = { turns: 1, chunks: 10, output: 10, [what]: amount }
    let millis = 0
    for (let turn = 0; turn < turns; turn++) {
      const { answer, frames } = await begin(setup, rig, id, shape)
      millis += await timed(() => Promise.all([answer, rig.source.play(frames, rig.agent.text)]))
    }
    return millis
  }
  for (let warmUp = 0; warmUp < 3; warmUp++) await run(size)
  for (const [series, amount] of Object.entries({ small: size, large: 10 * size })) {
    samples.add(`${what}Time`, series, await run(amount))
    samples.add(`${what}Heap`, series, await rig.agent.heapMegabytes())
  }
}

export async function measureReplay(model: E2e.ScriptedModel, sizes: Sizes, samples: Samples): Promise<void> {
  await using sandbox = await E2e.createSandbox({ model })
  await using server = await E2e.startServer(sandbox)
  const setup: Setup = { sandbox, server, recording: await record(server, sandbox, model) }
  const series = Object.entries({
    bare: () => bareCpu(setup, sizes.events),
    few: () => ourCpu(setup, 10, sizes.events),
    many: () => ourCpu(setup, sizes.manySessions, sizes.events),
  })
  const rounds = Math.ceil(sizes.rounds / 2)
  for (let round = 0; round < rounds; round++) {
    console.error(`Replay: round ${round + 1} of ${rounds}`)
    for (const [name, measure] of rotated(series, round)) samples.add("event", name, await measure())
    for (const what of ["turns", "chunks", "output"] as const) await growth(setup, what, sizes.growth[what], samples)
  }
}
