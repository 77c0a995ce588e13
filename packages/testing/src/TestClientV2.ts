/**
 * An ACP v2 client in memory, which is to v2 what `TestClient` is to v1. It checks the agent as it goes:
 *
 * - Every frame matches the SDK's v2 schema, and has no key or variant that the schema lacks.
 * - Every request is answered, once, and a prompt's message is echoed under the id in its answer.
 * - Work ends in `idle` with a reason, after its tool calls, terminals and requests. Only a stop makes it `cancelled`.
 * - Background work is announced before it is listed, and a terminal has exited before it leaves the list.
 * - A resume sends its replay, `replay_complete` and the state, in that order, before its answer.
 * - Nothing is sent for a session or a subagent before the client knows it, or after it is closed.
 *
 * A broken rule is a defect of every wait, and of closing the scope. So a test that leaves work running ends with
 * `disconnect`.
 *
 * @example
 * ```ts
 * import { Lifetime } from "acp-lifetime"
 * import { AcpTranslation } from "acp-lifetime/acp"
 * import { ScriptedBackend, TestClientV2 } from "acp-lifetime/testing"
 * import { Effect, Layer } from "effect"
 *
 * const agent = Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(Layer.provideMerge(ScriptedBackend.layer()))
 *
 * const test = Effect.gen(function* () {
 *   const client = yield* TestClientV2.make()
 *   const sessionId = yield* client.newSession()
 *   const { messageId } = yield* client.prompt(sessionId, "Hello")
 *   const { stopReason } = yield* client.idleAfter(sessionId, messageId)
 *   return [stopReason, client.text(sessionId)]
 * }).pipe(Effect.scoped, Effect.provide(agent))
 * ```
 *
 * @experimental v2 is a preview, and this module changes with it.
 */
import { AcpAgent } from "@acp-lifetime/acp"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { makeConnection } from "./internal/client/connection.ts"
import { blocksOf, hasUpdate, isIdleAfter, updatesOf } from "./internal/client/messages.ts"
import type { RpcError } from "./internal/client/rpcError.ts"
import type { Call, Connection } from "./internal/client/types.ts"
import { Checker } from "./internal/client/v2/checker.ts"
import type { ChatMessage, Terminal, Update, UpdateKind } from "./internal/client/v2/view.ts"

export type { ChatMessage, Terminal, Update, UpdateKind }

/**
 * A string stands for one text block.
 *
 * @experimental
 */
export type Prompt = string | ReadonlyArray<V2.ContentBlock>

/**
 * A v2 connection that has been initialized, with shorthands for the usual methods.
 *
 * @experimental
 */
export interface TestClientV2 extends Connection {
  readonly initialized: V2.InitializeResponse
  /** Returns the session's id. The default `cwd` is `/project`. */
  readonly newSession: (params?: Partial<V2.NewSessionRequest>) => Effect.Effect<string, RpcError>
  /** Give it `replayFrom: { type: "start" }` for the history. */
  readonly resumeSession: (
    sessionId: string,
    params?: Partial<V2.ResumeSessionRequest>,
  ) => Effect.Effect<V2.ResumeSessionResponse, RpcError>
  /** Sends a prompt, without waiting for its answer. */
  readonly submit: (
    sessionId: string,
    prompt: Prompt,
    idempotencyKey?: string,
  ) => Effect.Effect<Call<V2.PromptResponse>>
  /** `submit`, then the response, which comes when the message has entered the conversation. */
  readonly prompt: (
    sessionId: string,
    prompt: Prompt,
    idempotencyKey?: string,
  ) => Effect.Effect<V2.PromptResponse, RpcError>
  /** Waits for the first `idle` after the echo of this user message. */
  readonly idleAfter: (sessionId: string, messageId: string) => Effect.Effect<V2.IdleStateUpdate>
  /** Sends `session/cancel`. */
  readonly cancel: (sessionId: string) => Effect.Effect<void>
  /** A session's updates so far, optionally of one kind. */
  readonly updates: <Kind extends UpdateKind = UpdateKind>(sessionId: string, kind?: Kind) => Array<Update<Kind>>
  /** A session's messages as the client holds them now, in the order in which they began. */
  readonly messages: (sessionId: string) => ReadonlyArray<ChatMessage>
  /** All the text of the agent's messages. */
  readonly text: (sessionId: string) => string
  readonly terminal: (sessionId: string, terminalId: string) => Terminal | undefined
  /** The latest `state_update`. A new session has had none, and is idle. */
  readonly state: (sessionId: string) => Update<"state_update"> | undefined
  /** A session's first update of this kind that matches, past or future. */
  readonly waitForUpdate: <Kind extends UpdateKind>(
    sessionId: string,
    kind: Kind,
    matches?: (update: Update<Kind>) => unknown,
  ) => Effect.Effect<Update<Kind>>
  /** Waits until `condition` holds, which is tried now and after each frame. */
  readonly until: (condition: () => unknown) => Effect.Effect<void>
}

/**
 * What the client tells the agent about itself, and how strictly it checks.
 *
 * @experimental
 */
export interface Options {
  readonly capabilities?: V2.ClientCapabilities | undefined
  /** Set it if others may stop a session's work, or keep it going after this client's close. */
  readonly shared?: boolean | undefined
}

const cwd = "/project"

/**
 * Connects to any agent that `serve` runs on the stream, and initializes. It dies if the agent answers with v1.
 *
 * @experimental
 */
export const connect: <R>(
  serve: (stream: Acp.Stream) => Effect.Effect<unknown, unknown, R>,
  options?: Options,
) => Effect.Effect<TestClientV2, never, R | Scope.Scope> = Effect.fnUntraced(function* <R>(
  serve: (stream: Acp.Stream) => Effect.Effect<unknown, unknown, R>,
  { capabilities = {}, shared = false }: Options = {},
): Effect.fn.Return<TestClientV2, never, R | Scope.Scope> {
  const checker = new Checker(shared)
  const connection = yield* makeConnection(serve, checker, true)
  const { frames, request, start, waitFor } = connection
  const info = { name: "test-client", version: "1.0.0" }
  const initialize = request<V2.InitializeResponse>("initialize", { protocolVersion: 2, info, capabilities })

  const submit: TestClientV2["submit"] = (sessionId, prompt, idempotencyKey) =>
    start("session/prompt", { sessionId, prompt: blocksOf(prompt), idempotencyKey })
  const messages: TestClientV2["messages"] = (sessionId) => [...(checker.views.get(sessionId)?.messages.values() ?? [])]
  const waitForUpdate: TestClientV2["waitForUpdate"] = (sessionId, kind, matches) =>
    waitFor(hasUpdate(sessionId, kind, matches)).pipe(
      Effect.map(({ params }) => (params as V2.UpdateSessionNotification).update as Update<typeof kind>),
    )

  const initialized = yield* Effect.orDie(initialize)
  if (initialized.protocolVersion !== 2) {
    return yield* Effect.die(new Error(`The agent answered with version ${initialized.protocolVersion} of ACP, not 2.`))
  }

  return {
    ...connection,
    initialized,
    newSession: (params) =>
      Effect.map(request<V2.NewSessionResponse>("session/new", { cwd, ...params }), (it) => it.sessionId),
    resumeSession: (sessionId, params) => request("session/resume", { sessionId, cwd, ...params }),
    submit,
    prompt: (...args) => Effect.flatMap(submit(...args), (call) => call.response),
    idleAfter: (sessionId, messageId) =>
      Effect.suspend(() => waitFor(isIdleAfter(sessionId, messageId))).pipe(
        Effect.map(({ params }) => (params as V2.UpdateSessionNotification).update as V2.IdleStateUpdate),
      ),
    cancel: (sessionId) => connection.notify("session/cancel", { sessionId }),
    updates: (sessionId, kind) => updatesOf(frames, sessionId, kind),
    messages,
    text: (sessionId) =>
      messages(sessionId)
        .map(({ role, text }) => (role === "agent" ? text : ""))
        .join(""),
    terminal: (sessionId, terminalId) => checker.views.get(sessionId)?.terminal(terminalId),
    state: (sessionId) => checker.views.get(sessionId)?.state,
    waitForUpdate,
    until: (condition) => Effect.asVoid(waitFor(condition)),
  }
})

/**
 * `connect`, to an `AcpAgent` on the services at hand.
 *
 * @experimental
 */
export const make = (options?: Options): Effect.Effect<TestClientV2, never, AcpAgent.Requirements | Scope.Scope> =>
  connect((stream) => AcpAgent.serve(stream), options)
