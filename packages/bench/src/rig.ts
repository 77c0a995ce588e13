/** An agent on the replay source, and the way to begin a turn on it. */
import * as E2e from "@acp-lifetime/e2e"
import type { Agent } from "./agent.ts"
import type { Fixture } from "./bench.ts"
import { type Home, probe } from "./home.ts"
import { record, type Recording, type Shape } from "./recording.ts"
import { type Source, startSource } from "./source.ts"

export interface Setup {
  readonly home: Home
  readonly server: E2e.OpenCodeServer
  readonly recording: Recording
}

export interface Rig {
  readonly agent: Agent
  readonly source: Source
}

export const setupOf: Fixture<Setup> = async (bench, stack) => {
  const home = stack.use(await bench.newHome())
  const server = stack.use(await E2e.startServer(home.sandbox))
  return { home, server, recording: await record(server, home.sandbox, bench.model) }
}

/** Starts the built command without a host, and with the probe that weighs its heap. */
export async function rigOf({ home, server, recording }: Setup): Promise<Rig & AsyncDisposable> {
  await using stack = new AsyncDisposableStack()
  const source = stack.use(await startSource(server.url, recording))
  const args = ["opencode", "--ephemeral", "--server", source.url]
  const agent = stack.use(await home.editor(args, ["--expose-gc", probe("heap")]))
  const running = stack.move()
  return { agent, source, [Symbol.asyncDispose]: () => running.disposeAsync() }
}

/** Sends a prompt, and returns the frames of its turn without playing them. */
export async function begin({ recording }: Setup, { agent, source }: Rig, id: string, shape: Shape) {
  const prompt = source.prompt(id)
  const answer = agent.prompt(id, "Replayed")
  const ended = answer.then(() => Promise.reject(new Error("The turn ended before its prompt arrived.")))
  return { answer, frames: recording.turn(id, await Promise.race([prompt, ended]), shape) }
}
