/** An agent on the replay source, and the ways to play turns through it. */
import { join } from "node:path"
import * as E2e from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import type { Frame, Recording, Shape } from "./recording.ts"
import { type Source, startSource } from "./source.ts"
import { cpuMillis } from "./usage.ts"

export interface Setup {
  readonly sandbox: E2e.Sandbox
  readonly server: E2e.OpenCodeServer
  readonly recording: Recording
}

export interface Rig extends AsyncDisposable {
  readonly agent: Agent
  readonly source: Source
}

/** `ours` is the built command. The other two are the programs of those names. */
export async function rigOf({ sandbox, server, recording }: Setup, kind: "ours" | "unlimited" | "bare"): Promise<Rig> {
  const stack = new AsyncDisposableStack()
  const source = stack.use(await startSource(server.url, recording))
  const launch = E2e.lifetimeAgent(sandbox, { server: source })
  const probe = ["--expose-gc", "--import", join(import.meta.dirname, "heap.ts")]
  const program = kind === "ours" ? launch.args : [join(import.meta.dirname, `${kind}.ts`), source.url]
  const args = kind === "bare" ? program : [...probe, ...program]
  const agent = stack.use(new Agent({ ...launch, args }))
  await (kind === "bare" ? source.subscribed : agent.initialize())
  return { agent, source, [Symbol.asyncDispose]: () => stack.disposeAsync() }
}

/** Sends a prompt, and returns the frames of its turn without playing them. */
export async function begin({ recording }: Setup, { agent, source }: Rig, id: string, shape: Shape) {
  const prompt = source.prompt(id)
  const answer = agent.prompt(id, "Replayed")
  return { answer, frames: recording.turn(id, await prompt, shape) }
}

/** Plays the turns side by side, and returns the microseconds of CPU for each text event in their second half. */
export async function cpuPerEvent({ agent, source }: Rig, turns: ReadonlyArray<ReadonlyArray<Frame>>): Promise<number> {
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

/** Streams one turn in each session, and returns `cpuPerEvent` over this many events. */
export async function cpuOfTurns(
  setup: Setup,
  rig: Rig,
  sessionIds: ReadonlyArray<string>,
  events: number,
): Promise<number> {
  const turns = []
  for (const id of sessionIds)
    turns.push(await begin(setup, rig, id, { chunks: (2 * events) / sessionIds.length, output: 10 }))
  const cpu = await cpuPerEvent(
    rig,
    turns.map(({ frames }) => frames),
  )
  await Promise.all(turns.map(({ answer }) => answer))
  return cpu
}
