/** The services that a connection works with, and what it knows of its client. */
import { Backend, CommandExecutor, History, Limits, Sessions } from "@acp-lifetime/core"
import { Goals } from "@acp-lifetime/unattended"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import type { Requirements } from "./agentOptions.ts"
import type { Outbox } from "./outbox.ts"
import type { SessionSource } from "../../SessionSource.ts"
import { AcpTranslation } from "../../AcpTranslation.ts"

/** The library's services. A service that may be `undefined` is optional for a backend. */
export interface PortServices {
  readonly backend: Backend.Backend["Service"]
  readonly create: Sessions.Sessions["Service"]["create"]
  /** Attaches to a session, which other connections may share. */
  readonly attach: Sessions.Sessions["Service"]["attach"]
  readonly parentOf: Sessions.Sessions["Service"]["parentOf"]
  readonly executor: CommandExecutor.CommandExecutor["Service"]
  readonly translation: AcpTranslation["Service"]
  readonly limits: Limits.Settings
  /** Absent unless the backend can fork and roll back. */
  readonly history: History.History["Service"] | undefined
  readonly goals: Goals.Goals["Service"] | undefined
  readonly sessions: Backend.BackendSessions["Service"] | undefined
  readonly workspace: Backend.BackendWorkspace["Service"] | undefined
  readonly options: Backend.BackendOptions["Service"] | undefined
  readonly usage: Backend.BackendUsage["Service"] | undefined
  readonly tools: Backend.BackendTools["Service"] | undefined
  /** Starts a fiber on these services, outside the span of any request. */
  readonly runFork: (work: Effect.Effect<void>) => Fiber.Fiber<void>
  /** Puts the deadline on a backend call. */
  readonly call: <A>(call: Effect.Effect<A, Backend.BackendError>) => Effect.Effect<A, Backend.BackendError>
}

/** The services of one connection, with the source of its sessions. */
export interface Services extends PortServices {
  readonly source: SessionSource
}

/** The SDK's connection, as far as it is the same in both protocol versions. */
export interface Connection extends Pick<Acp.AgentConnection, "signal" | "closed" | "close"> {
  readonly client: {
    notify(method: string, params: unknown): Promise<void>
    request<Response>(method: string, params: unknown, options: Acp.SendRequestOptions): Promise<Response>
  }
}

/** The client at the other end of the connection. */
export interface Peer {
  readonly connection: () => Connection
  readonly capabilities: () => Acp.ClientCapabilities
  readonly clientInfo: () => Acp.Implementation | undefined
  readonly outbox: Outbox
  /** Starts, at once, work that the client asked for and that must be done even if it then goes away. */
  readonly runPastDisconnect: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
}

/** One client's view of one session. Its scope lasts for as long as the client has that session open. */
export interface View {
  readonly scope: Scope.Scope
  /** Waits until the client knows the session. */
  readonly ready: Effect.Effect<void>
  /** Starts, at once, work that ends with the scope. */
  readonly fork: (work: Effect.Effect<void>) => Fiber.Fiber<void>
  /** Sends an update that is no part of the conversation, in the form of the client's version. */
  readonly sendUpdate: (update: Acp.SessionUpdate) => Effect.Effect<void>
}

/** Whether a session can be cut before a turn. A source may be able to copy only a whole one. */
export const canCut = ({ history, source }: Services): boolean => !!history && source.abilities().cuts

/** A service that the context may lack. */
export const optional = <I, S>(key: Context.Key<I, S>): Effect.Effect<S | undefined> =>
  Effect.map(Effect.serviceOption(key), Option.getOrUndefined)

const timedOut = (): Effect.Effect<never, Backend.BackendError> =>
  Effect.fail(
    new Backend.BackendError({ reason: "uncertain", message: "The backend did not answer in time. Try again." }),
  )

/** Takes the services from the context. */
export const gather: Effect.Effect<PortServices, never, Requirements> = Effect.gen(function* () {
  const limits = yield* Limits.Limits
  const { create, attach, parentOf } = yield* Sessions.Sessions
  return {
    backend: yield* Backend.Backend,
    create,
    attach,
    parentOf,
    executor: yield* CommandExecutor.CommandExecutor,
    translation: yield* AcpTranslation,
    limits,
    history: (yield* optional(Backend.BackendHistory)) && (yield* optional(History.History)),
    goals: yield* optional(Goals.Goals),
    sessions: yield* optional(Backend.BackendSessions),
    workspace: yield* optional(Backend.BackendWorkspace),
    options: yield* optional(Backend.BackendOptions),
    usage: yield* optional(Backend.BackendUsage),
    tools: yield* optional(Backend.BackendTools),
    runFork: Effect.runForkWith(yield* Effect.context()),
    call: (call) => Effect.timeoutOrElse(call, { duration: limits.callDeadline, orElse: timedOut }),
  }
})
