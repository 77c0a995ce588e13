/** An agent on the replay source, and the way to begin a turn on it. */
import { join } from "node:path"
import * as E2e from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import type { Recording, Shape } from "./recording.ts"
import { type Source, startSource } from "./source.ts"

export interface Setup {
  readonly sandbox: E2e.Sandbox
  readonly server: E2e.OpenCodeServer
  readonly recording: Recording
}

export interface Rig extends AsyncDisposable {
  readonly agent: Agent
  readonly source: Source
}

/** Starts the built command, with the probe that weighs its heap. */
export async function rigOf({ sandbox, server, recording }: Setup): Promise<Rig> {
  const stack = new AsyncDisposableStack()
  const source = stack.use(await startSource(server.url, recording))
  const launch = E2e.ephemeralAgent(sandbox, { server: source })
  const probe = ["--expose-gc", "--import", join(import.meta.dirname, "heap.ts")]
  const agent = stack.use(new Agent({ ...launch, args: [...probe, ...launch.args] }))
  await agent.initialize()
  return { agent, source, [Symbol.asyncDispose]: () => stack.disposeAsync() }
}

/** Sends a prompt, and returns the frames of its turn without playing them. */
export async function begin({ recording }: Setup, { agent, source }: Rig, id: string, shape: Shape) {
  const prompt = source.prompt(id)
  const answer = agent.prompt(id, "Replayed")
  return { answer, frames: recording.turn(id, await prompt, shape) }
}
