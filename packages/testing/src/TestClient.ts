/**
 * An ACP client in memory. It uses no timer, so it works under `TestClock`, and it checks the agent as it goes:
 *
 * - Every request is answered, once.
 * - A prompt is answered after its updates, with its tool calls closed and its requests answered or withdrawn.
 * - A prompt is answered `cancelled` only if the client stopped it, or answered a request, after sending it.
 * - Nothing is sent for a session before the client has its id, or after it is closed.
 * - No frame reaches the 32 MiB at which the SDK's clients hang up.
 *
 * A broken rule is a defect of every wait, and of closing the scope. Closing it also runs `verify`, so a test that
 * leaves a prompt open ends with `disconnect`.
 *
 * @example
 * ```ts
 * import { Lifetime } from "acp-lifetime"
 * import { AcpTranslation } from "acp-lifetime/acp"
 * import { ScriptedBackend, TestClient } from "acp-lifetime/testing"
 * import { Effect, Layer } from "effect"
 *
 * const agent = Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(Layer.provideMerge(ScriptedBackend.layer()))
 *
 * const test = Effect.gen(function* () {
 *   const client = yield* TestClient.make()
 *   const sessionId = yield* client.newSession()
 *   const { stopReason } = yield* client.prompt(sessionId, "Hello")
 *   return [stopReason, client.text(sessionId)]
 * }).pipe(Effect.scoped, Effect.provide(agent))
 * ```
 */
import { AcpAgent } from "@acp-lifetime/acp"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Checker } from "./internal/client/checker.ts"
import { makeConnection } from "./internal/client/connection.ts"
import { blocksOf, completesText, hasUpdate, textOf, updatesOf } from "./internal/client/messages.ts"
import { RpcError } from "./internal/client/rpcError.ts"
import type { Ask, Call, Connection, Frame, Message } from "./internal/client/types.ts"

export type { Ask, Call, Connection, Frame, Message }

export { RpcError }

/** The name of a kind of `session/update`. */
export type UpdateKind = Acp.SessionUpdate["sessionUpdate"]
/** The `session/update` of this kind. */
export type Update<Kind extends UpdateKind> = Extract<Acp.SessionUpdate, { readonly sessionUpdate: Kind }>
/** A string stands for one text block. */
export type Prompt = string | ReadonlyArray<Acp.ContentBlock>

/** A connection that has been initialized, with shorthands for the usual methods. */
export interface TestClient extends Connection {
  readonly initialized: Acp.InitializeResponse
  /** Returns the session's id. The default `cwd` is `/project`. */
  readonly newSession: (params?: Partial<Acp.NewSessionRequest>) => Effect.Effect<string, RpcError>
  readonly loadSession: (
    sessionId: string,
    params?: Partial<Acp.LoadSessionRequest>,
  ) => Effect.Effect<Acp.LoadSessionResponse, RpcError>
  /** Sends a prompt, without waiting for its answer. */
  readonly submit: (sessionId: string, prompt: Prompt) => Effect.Effect<Call<Acp.PromptResponse>>
  /** `submit`, then the response. */
  readonly prompt: (sessionId: string, prompt: Prompt) => Effect.Effect<Acp.PromptResponse, RpcError>
  /** Sends `session/cancel`. */
  readonly cancel: (sessionId: string) => Effect.Effect<void>
  /** A session's updates so far, optionally of one kind. */
  readonly updates: <Kind extends UpdateKind = UpdateKind>(sessionId: string, kind?: Kind) => Array<Update<Kind>>
  /** All the text of the agent's messages so far. */
  readonly text: (sessionId: string) => string
  /** A session's first update of this kind that matches, past or future. */
  readonly waitForUpdate: <Kind extends UpdateKind>(
    sessionId: string,
    kind: Kind,
    matches?: (update: Update<Kind>) => unknown,
  ) => Effect.Effect<Update<Kind>>
  /** Waits until `text` holds this string, however it was split into chunks. */
  readonly waitForText: (sessionId: string, text: string) => Effect.Effect<void>
}

/** What the client tells the agent about itself, and how strictly it checks. */
export interface Options {
  readonly capabilities?: Acp.ClientCapabilities | undefined
  /** The name and version that the client gives, by which an agent may know an editor. */
  readonly clientInfo?: Acp.Implementation | undefined
  /**
   * Set it if sessions do things that this client did not ask for: wakes, subagents in the background, a turn that was
   * running before the load, a stop from elsewhere. Updates may then come at any time, a prompt may be `cancelled` for
   * no visible reason, and what is open is checked only by `verify`.
   */
  readonly background?: boolean | undefined
  /** Set it to also check each of the agent's frames against the SDK's JSON schema. */
  readonly checkSchema?: boolean | undefined
}

const workspace = { cwd: "/project", mcpServers: [] }

/** Connects to any agent that `serve` runs on the stream, and initializes. `serve` lasts as long as the connection. */
export const connect: <R>(
  serve: (stream: Acp.Stream) => Effect.Effect<unknown, unknown, R>,
  options?: Options,
) => Effect.Effect<TestClient, never, R | Scope.Scope> = Effect.fnUntraced(function* <R>(
  serve: (stream: Acp.Stream) => Effect.Effect<unknown, unknown, R>,
  { capabilities: clientCapabilities = {}, clientInfo, background = false, checkSchema = false }: Options = {},
): Effect.fn.Return<TestClient, never, R | Scope.Scope> {
  const connection = yield* makeConnection(serve, new Checker(background), checkSchema)
  const { frames, request, start, waitFor } = connection
  const initialize = request<Acp.InitializeResponse>("initialize", {
    protocolVersion: 1,
    clientCapabilities,
    clientInfo,
  })

  const submit: TestClient["submit"] = (sessionId, prompt) =>
    start("session/prompt", { sessionId, prompt: blocksOf(prompt) })
  const waitForUpdate: TestClient["waitForUpdate"] = (sessionId, kind, matches) =>
    waitFor(hasUpdate(sessionId, kind, matches)).pipe(
      Effect.map(({ params }) => (params as Acp.SessionNotification).update as Update<typeof kind>),
    )

  return {
    ...connection,
    initialized: yield* Effect.orDie(initialize),
    newSession: (params) =>
      Effect.map(request<Acp.NewSessionResponse>("session/new", { ...workspace, ...params }), (it) => it.sessionId),
    loadSession: (sessionId, params) => request("session/load", { sessionId, ...workspace, ...params }),
    submit,
    prompt: (sessionId, prompt) => Effect.flatMap(submit(sessionId, prompt), (call) => call.response),
    cancel: (sessionId) => connection.notify("session/cancel", { sessionId }),
    updates: (sessionId, kind) => updatesOf(frames, sessionId, kind),
    text: (sessionId) => textOf(frames, sessionId),
    waitForUpdate,
    waitForText: (sessionId, text) => Effect.suspend(() => Effect.asVoid(waitFor(completesText(sessionId, text)))),
  }
})

/** `connect`, to an `AcpAgent` on the services at hand. */
export const make = (options?: Options): Effect.Effect<TestClient, never, AcpAgent.Requirements | Scope.Scope> =>
  connect((stream) => AcpAgent.serve(stream), options)
