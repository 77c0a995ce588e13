/**
 * A long-lived host: any number of ACP clients on one set of Layers, a view of the sessions that are at work, and a way
 * to wait until the host is no longer needed. By default a client's `session/close` only detaches it. On `Launches.layer`
 * each client brings a launch, and gets an agent with its own variables.
 *
 * @example
 * ```ts
 * import { Lifetime, Sessions } from "acp-lifetime"
 * import { AcpTranslation } from "acp-lifetime/acp"
 * import { Host } from "acp-lifetime/host"
 * import { Layer } from "effect"
 *
 * // Still needs a backend. With "continue", a session's work goes on when its last client has left.
 * const host = Host.layer({ info: { name: "my-host", version: "1.0.0" } }).pipe(
 *   Layer.provideMerge([Lifetime.layer, AcpTranslation.layer]),
 *   Layer.provide(Layer.succeed(Sessions.WhenUnattended, "continue")),
 * )
 * ```
 */
import { AcpAgent } from "@acp-lifetime/acp"
import * as StdioStream from "@acp-lifetime/acp/StdioStream"
import { type Backend, Sessions, type Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { Stdio } from "effect/Stdio"
import { Entry, findOrMake, Inbox } from "./Inbox.ts"
import { makeActivity } from "./internal/activity.ts"
import { type Client, serveEditor } from "./internal/routing/editor.ts"
import { makeHandover } from "./internal/routing/handover.ts"

export { Entry as Summary }
export type { Client }

/** Serves clients, and oversees their sessions. */
export class Host extends Context.Service<
  Host,
  {
    /** Serves one client until its connection closes. A host on `Launches.layer` needs `client`, and no other takes it. */
    readonly serve: (stream: Acp.Stream, client?: Client) => Effect.Effect<void>
    /** Like `serve`, for a client that sends one message per line, as over a pipe or a socket. */
    readonly serveStdio: (stdio: Stdio, client?: Client) => Effect.Effect<void>
    /** How many clients are being served. */
    readonly clients: Effect.Effect<number>
    /** The list of the `Inbox` beneath this host. Without one, the host keeps its own, in memory. */
    readonly sessions: Effect.Effect<ReadonlyArray<Entry>>
    /** Cancels a session's turn and queue, as a client's Cancel would. Stored work is ended without being started. */
    readonly cancel: (sessionId: string) => Effect.Effect<void, Backend.BackendError | Turn.Refused>
    /** Keeps the host from being idle until the scope closes. */
    readonly hold: Effect.Effect<void, never, Scope.Scope>
    /** Waits until the host has had no client and no work for this long without a break. */
    readonly awaitIdle: (duration: Duration.Input) => Effect.Effect<void>
  }
>()("acp-lifetime/Host") {}

type Requirements = AcpAgent.Requirements

const needsLaunches =
  "A client has a launch exactly if its host is built on Launches.layer, which must be provided with Layer.provideMerge."

const make = Effect.fnUntraced(function* (given: AcpAgent.Options) {
  const options: AcpAgent.Options = { onClose: "detach", ...given }
  const context = yield* Effect.context<Requirements>()
  const sessions = yield* Sessions.Sessions
  const activity = yield* makeActivity
  // A session has a runtime only while it has a client or work.
  yield* sessions.observe(() => activity.hold)
  let clients = 0

  const asClient = (serve: Effect.Effect<void, never, Requirements>): Effect.Effect<void> =>
    Effect.acquireRelease(
      Effect.sync(() => clients++),
      () => Effect.sync(() => clients--),
    ).pipe(Effect.andThen(activity.hold), Effect.andThen(Effect.provideContext(serve, context)), Effect.scoped)

  const inbox = yield* findOrMake
  const handover = yield* Effect.provideService(makeHandover, Inbox, inbox)
  const scope = yield* Effect.scope

  const serve = (stream: Acp.Stream, client: Client | undefined): Effect.Effect<void, never, Requirements> => {
    if (!handover && !client) return AcpAgent.serve(stream, options)
    if (!handover || !client) return Effect.die(new Error(needsLaunches))
    const onClose = client.options?.onClose ?? given.onClose
    const parts = { handover, context, fork: Effect.forkIn(scope) }
    return serveEditor(parts, stream, { ...client, options: { ...given, ...client.options, onClose } })
  }

  const stopLive = (sessionId: string) =>
    Effect.scoped(Effect.flatMap(sessions.attach(sessionId), ({ stop }) => stop("cancel")))

  return Host.of({
    serve: (stream, client) => asClient(serve(stream, client)),
    // `AcpAgent.serveStdio` would take over the console, though this client is not on the process's standard output.
    serveStdio: (stdio, client) =>
      StdioStream.stream.pipe(
        Effect.provideService(Stdio, stdio),
        Effect.flatMap((stream) => serve(stream, client)),
        Effect.scoped,
        asClient,
      ),
    clients: Effect.sync(() => clients),
    sessions: inbox.list,
    cancel: (sessionId) => (handover ? handover.stop(sessionId, stopLive(sessionId)) : stopLive(sessionId)),
    hold: activity.hold,
    awaitIdle: activity.awaitIdle,
  })
})

/** `options` are those of each client's `AcpAgent.serve`. */
export const layer = (options: AcpAgent.Options = {}): Layer.Layer<Host, never, Requirements> =>
  Layer.effect(Host, make(options))
