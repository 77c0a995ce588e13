/** A user's client, in either version of ACP. Each checks every frame against its version's rules. */
import type { AcpAgent } from "@acp-lifetime/acp"
import { TestClient, TestClientV2 } from "@acp-lifetime/testing"
import { Effect, type Scope } from "effect"

export type Version = 1 | 2

/** How the work for a prompt has ended, as its client was told. */
export interface Ending {
  /** The position of the frame that says so. */
  readonly frame: number
  /** A stop reason, or `error: ` and a message. */
  readonly reason: string
}

/** A prompt that has been sent. */
export interface Sent {
  readonly call: TestClient.Call<unknown>
  readonly ending: () => Ending | undefined
  /** In v2, the id with which the prompt has been answered. */
  readonly messageId: () => string | undefined
}

export interface Editor extends TestClient.Connection, Pick<TestClient.TestClient, "text" | "cancel"> {
  readonly version: Version
  readonly newSession: () => Effect.Effect<string, TestClient.RpcError>
  /** Opens a session with its history. */
  readonly load: (sessionId: string) => Effect.Effect<TestClient.Call<unknown>>
  /** Only v2 has a use for the key. */
  readonly send: (sessionId: string, text: string, idempotencyKey?: string) => Effect.Effect<Sent>
}

interface Options {
  readonly subagents?: boolean
  readonly shared?: boolean
}

const elicitation = { form: {} }
const cwd = "/project"

const answerTo = ({ frames }: TestClient.Connection, call: TestClient.Call<unknown>): number =>
  call.answered() ? frames.findIndex(({ from, id, method }) => from === "agent" && !method && id === call.id) : -1

/** Frames are only added, so an ending that has been found stays. */
const once = (find: () => Ending | undefined): Sent["ending"] => {
  let found: Ending | undefined
  return () => (found ??= find())
}

const connectV1 = Effect.fnUntraced(function* ({ subagents }: Options) {
  const capabilities = { elicitation, ...(subagents && { subagents: {} }) }
  const client = yield* TestClient.make({ background: true, capabilities })
  const ending = (call: TestClient.Call<unknown>): Ending | undefined => {
    const frame = answerTo(client, call)
    if (frame < 0) return undefined
    const { result, error } = client.frames[frame]!
    return { frame, reason: error ? `error: ${error.message}` : Object(result).stopReason }
  }
  return {
    ...client,
    version: 1,
    load: (sessionId) => client.start("session/load", { sessionId, cwd, mcpServers: [] }),
    send: (sessionId, text) =>
      Effect.map(client.submit(sessionId, text), (call) => ({
        call,
        ending: once(() => ending(call)),
        messageId: () => undefined,
      })),
  } satisfies Editor
})

const connectV2 = Effect.fnUntraced(function* ({ shared }: Options) {
  const client = yield* TestClientV2.make({ capabilities: { elicitation }, shared })
  const messageIdOf = (call: TestClient.Call<unknown>): string | undefined =>
    Object(client.frames[answerTo(client, call)]?.result).messageId

  /** A prompt that is refused ends with its answer, and any other with the first `idle` after its echo. */
  const ending = (sessionId: string, call: TestClient.Call<unknown>): Ending | undefined => {
    const answer = answerTo(client, call)
    if (answer < 0) return undefined
    const { error } = client.frames[answer]!
    if (error) return { frame: answer, reason: error.code === -32800 ? "cancelled" : `error: ${error.message}` }
    const updates = client.frames.map(({ params }) =>
      Object(Object(params).sessionId === sessionId && Object(params).update),
    )
    const messageId = messageIdOf(call)
    const echo = updates.findIndex(
      (update) => update.sessionUpdate === "user_message" && update.messageId === messageId,
    )
    const frame = echo < 0 ? -1 : updates.findIndex(({ state }, index) => index > echo && state === "idle")
    if (frame < 0) return undefined
    const { stopReason, error: failure } = updates[frame]
    return { frame, reason: failure ? `error: ${failure.message}` : stopReason }
  }
  return {
    ...client,
    version: 2,
    load: (sessionId) => client.start("session/resume", { sessionId, cwd, replayFrom: { type: "start" } }),
    send: (sessionId, text, key) =>
      Effect.map(client.submit(sessionId, text, key), (call) => ({
        call,
        ending: once(() => ending(sessionId, call)),
        messageId: () => messageIdOf(call),
      })),
  } satisfies Editor
})

export const connectEditor = (
  version: Version,
  options: Options = {},
): Effect.Effect<Editor, never, AcpAgent.Requirements | Scope.Scope> =>
  version === 1 ? connectV1(options) : connectV2(options)
