/**
 * Where a connection's sessions come from. Each connection chooses its source once: the `Provider` in the context if
 * there is one, and otherwise the default source, which works on the backend's port. A backend that speaks ACP itself
 * provides a source so that it can answer in its own words. `acp-lifetime/acp` does not publish this module.
 */
import type { Backend, Content, SessionEvent, Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { AgentError } from "./internal/connection/errors.ts"
import type { Workspace } from "./internal/connection/workspace.ts"
import type { Block } from "./internal/translation/content.ts"
import type { NativeFrames } from "./internal/translation/types.ts"

export { ProtocolError } from "./internal/connection/errors.ts"
export { RequestId } from "./internal/connection/requestId.ts"
export type { AgentError, NativeFrames, Workspace }

/** An operation whose failure the client is sent as a JSON-RPC error. */
export type Call<A, R = never> = Effect.Effect<A, AgentError, R>

/** A request of the client's, in the form of v1. `signal` aborts when the client withdraws the request. */
export interface Request {
  readonly method: string
  readonly params: unknown
  readonly signal: AbortSignal
}

/** The source of one connection. A parameter named `own` is what the library would answer by itself. */
export interface SessionSource {
  /** Prepares the source for a client. The members that describe the source are valid once this has succeeded. */
  readonly initialize: (request: Omit<Acp.InitializeRequest, "protocolVersion">) => Call<void>
  /** Gives the answer to `initialize` in v1. */
  readonly introduce: (own: Acp.InitializeResponse) => Acp.InitializeResponse
  readonly info: () => Acp.Implementation | undefined
  /** Whether the source has a capability, which is named by its path in v1's `agentCapabilities`. */
  readonly supports: (...path: ReadonlyArray<string>) => boolean
  /** Whether a backend that has a history can copy a whole session, and whether it can cut one before a turn. */
  readonly abilities: () => { readonly forks: boolean; readonly cuts: boolean }

  readonly authMethods: () => ReadonlyArray<Acp.AuthMethod>
  readonly logIn: (request: Acp.AuthenticateRequest) => Call<Acp.AuthenticateResponse>
  readonly logOut: Call<void>

  /** Refuses directories or MCP servers that the source cannot take. It runs before `create`, `find` and `join`. */
  readonly check: (workspace: Workspace) => Call<void>
  readonly create: (workspace: Workspace) => Call<Backend.SessionInfo>
  /** Makes a stored session available to the backend's port, before the connection attaches to it or forks it. */
  readonly find: (sessionId: string, workspace: Workspace) => Call<void>
  /**
   * Adds the client to a session that the connection has attached to, until the scope closes. It returns further fields
   * for the client's answer. With `replaceServers`, the workspace's MCP servers replace the session's earlier ones.
   */
  readonly join: (
    session: Backend.SessionInfo,
    workspace: Workspace,
    options: { readonly replaceServers: boolean },
  ) => Call<object, Scope.Scope>
  readonly list: (request: Acp.ListSessionsRequest) => Call<Acp.ListSessionsResponse>

  /** Reads the content of a v1 request that has a `prompt`. `request` is the whole request, with its `_meta`. */
  readonly contentOf: (blocks: ReadonlyArray<Block>, request: unknown) => Call<ReadonlyArray<Content.Content>>
  /** Gives the answer to the v1 prompt of a turn that has ended. */
  readonly answerTo: (sessionId: string, result: Turn.Result, own: Call<Acp.PromptResponse>) => Call<Acp.PromptResponse>
  /** True if the model forgets a prompt that it has refused, which ACP's stop reason `refusal` promises. */
  readonly forgetsRefusedPrompts: boolean
  /**
   * Makes outputs from the backend's own ACP frames. If this is `undefined`, the translation ignores `Relayed` events
   * and `native` fields.
   */
  readonly nativeFrames: NativeFrames | undefined
  /** Is called for each live `Relayed` event, once the client has been sent all the updates before that event. */
  readonly onRelayed: (event: SessionEvent.Of<"Relayed">) => void

  /** The services from which the library lists a session's options, and reports its usage. */
  readonly options: Backend.BackendOptions["Service"] | undefined
  readonly usage: Backend.BackendUsage["Service"] | undefined
  /** Answers a v1 request that changes a session's mode or one of its options. */
  readonly changeSetting: <A>(request: Request, own: Call<A>) => Call<A>
  /** Answers `_session/goal`. */
  readonly controlGoal: (params: unknown, own: Call<unknown>) => Call<unknown>
  /** Answers a v1 request that the library does not know. */
  readonly request: (request: Request) => Call<unknown>
  /** Takes a v1 notification that the library does not know. */
  readonly notify: (method: string, params: unknown) => void
}

/** The client of a connection, as a source reaches it. */
export interface Client {
  readonly version: 1 | 2
  /** The client's capabilities, in the form of v1. */
  readonly capabilities: () => Acp.ClientCapabilities
  /** `signal` withdraws the request. The promise still waits for the client's answer, or for the end of the connection. */
  readonly request: (method: string, params: unknown, signal: AbortSignal) => Promise<unknown>
  readonly notify: (method: string, params: unknown) => void
}

/** Makes the source of each connection, in place of `defaultSource`. The scope closes when the connection ends. */
export class Provider extends Context.Service<
  Provider,
  {
    readonly connect: (client: Client, defaultSource: SessionSource) => Effect.Effect<SessionSource, never, Scope.Scope>
  }
>()("acp-lifetime/SessionSource/Provider") {}
