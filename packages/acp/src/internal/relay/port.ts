/**
 * What a backend that speaks ACP itself offers beside the port, so that a client and the agent lose nothing of each other.
 * `AcpBackend` provides it, and `AcpAgent` uses it if it is there.
 */
import type { Backend } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { AgentRefused } from "../connection/errors.ts"
import type { Fields } from "@acp-lifetime/shared/json"

type Call<A, R = never> = Effect.Effect<A, AgentRefused | Backend.BackendError, R>

/** The `method` of a `Relayed` event that holds the `result` or the `error` with which the agent has answered a prompt. */
export const answerMethod = "session/prompt"

/** The `method` of a `Relayed` event that marks a place among the updates. It is answered with `Relay.reached`. */
export const markerMethod = "_acp-lifetime/marker"

/** One client, as the agent's messages reach it. */
export interface Client {
  readonly capabilities: () => Acp.ClientCapabilities
  /** Whether the client's version of ACP allows it to be sent this method. */
  readonly takes: (method: string) => boolean
  /** `signal` withdraws the request. The promise still waits for the client's answer, or for the end of the connection. */
  readonly request: (method: string, params: unknown, signal: AbortSignal) => Promise<unknown>
  readonly notify: (method: string, params: unknown) => void
}

/** What an agent is, and what it can do by itself. */
export interface Abilities {
  readonly name: string | undefined
  readonly version: string | undefined
  /** It takes a steer while it works. Another agent is sent the steer once it has answered, within the same turn. */
  readonly steers: boolean
  /** It can open a stored session. After a crash, the model of another agent is retold the conversation as text. */
  readonly reopens: boolean
  /** It can copy a whole session. */
  readonly forks: boolean
  /** It can fork at a turn, and so also roll back. */
  readonly cuts: boolean
}

/** The relay as one client uses it. `opening` is the parameters of a request that opens a session, without its id. */
export interface ClientRelay {
  /** Starts the agent if need be. An agent that is in use already has heard of another client, and is not asked again. */
  readonly initialize: (params: Fields) => Call<void>
  /** The agent's answer to `initialize`, and what follows from it. Both are empty until there is one. */
  readonly introduction: () => Fields
  readonly abilities: () => Abilities
  readonly create: (opening: Fields) => Call<Backend.SessionInfo>
  /** Sees to it that the backend has a session, which so far only the agent may have. */
  readonly find: (sessionId: string, opening: Fields) => Call<void>
  /**
   * Makes this client one of the session's until the scope closes, and gives the agent's answer to its opening. Call it
   * once attached. With `replace`, the session is given this client's MCP servers and directories in place of earlier ones.
   */
  readonly join: (
    sessionId: string,
    opening: Fields,
    options: { readonly replace: boolean },
  ) => Call<Fields, Scope.Scope>
  /** The agent's latest `available_commands_update`. A `CatalogChanged` tells of the next. */
  readonly commands: (sessionId: string) => Fields
  readonly hasOwnGoal: (sessionId?: string) => boolean
  readonly list: (params: Fields) => Call<Fields>
  /** Passes on a request or a notification with which the library has nothing to do. */
  readonly request: (method: string, params: unknown) => Call<unknown>
  readonly notify: (method: string, params: unknown) => void
  readonly reached: (marker: unknown) => void
}

/** Connects a client until the scope closes. */
export class Relay extends Context.Service<
  Relay,
  { readonly connect: (client: Client) => Effect.Effect<ClientRelay, never, Scope.Scope> }
>()("acp-lifetime/Relay") {}
