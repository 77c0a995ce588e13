/**
 * The one way to a session. One runtime owns a session's turns, queue and open requests, and any number of consumers
 * attach to it. Each gets every update in order, and each may prompt, steer, stop, edit the queue and answer.
 *
 * @example
 * ```ts
 * import { Sessions } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const ask = Effect.gen(function* () {
 *   const sessions = yield* Sessions.Sessions
 *   const { id } = yield* sessions.create({ directory: "/project" })
 *   const session = yield* sessions.attach(id, { onUpdate: (update) => Effect.log(update._tag) })
 *   return yield* session.prompt({ content: "Hello" })
 * }).pipe(Effect.scoped)
 * ```
 */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import { Backend, type BackendError, type SessionInfo } from "./Backend.ts"
import type { CommandExecutor } from "./CommandExecutor.ts"
import { updateStream } from "./internal/consumers/updateStream.ts"
import { type CapsHook, type CreateOptions, createSession } from "./internal/createSession.ts"
import { OwnSessions, type SessionAccess } from "./internal/delegation/access.ts"
import { readDelegation } from "./internal/delegation/record.ts"
import { checkCaller, checkInside } from "./internal/runtime/misplacedServices.ts"
import { makeRegistry, type Registry, registryKey } from "./internal/runtime/registry.ts"
import { WhenUnattended } from "./internal/runtime/services.ts"
import type {
  Activity,
  Attachment,
  AttachOptions,
  Commands,
  Parsed,
  Sent,
  Observation,
  Observed,
  ObserveOptions,
  Observer,
  Placement,
  Status,
  StopOptions,
  Supervisor,
} from "./internal/sessionApi.ts"
import { buildsSessions } from "./internal/wiring.ts"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import type { InterruptionIntent } from "./InterruptionIntent.ts"
import { Journal, type JournalError } from "./Journal.ts"
import type { SessionEvents } from "./SessionEvents.ts"
import type { Refused, Update } from "./Turn.ts"

export { WhenUnattended }
export type { CapsHook, Commands, CreateOptions, Parsed, Sent }
export type {
  Activity,
  Attachment,
  AttachOptions,
  Observation,
  Observed,
  ObserveOptions,
  Observer,
  Placement,
  Status,
  StopOptions,
  Supervisor,
}

/** Creates sessions, attaches to them, and lists those that have a runtime in this process. */
export class Sessions extends Context.Service<
  Sessions,
  {
    /**
     * Makes a new session. Attach to it in order to use it. An option that cannot be kept is refused as `invalid` with the
     * reason, and then no session is left behind.
     */
    readonly create: (options: CreateOptions) => Effect.Effect<SessionInfo, BackendError>
    /** Until the scope closes, `hook` applies the `caps` of `create`. `Budgets.layer` calls this. */
    readonly onCaps: (hook: CapsHook) => Effect.Effect<void, never, Scope.Scope>
    /** True if the sessions are built on `Agents.layer`, and false if they have a single backend. */
    readonly hasAgents: boolean
    /**
     * Attaches a consumer until the scope closes, and returns once `onUpdate` has handled `Replayed`. One that joins a
     * running turn finds the reply so far in that update, and is then sent `TurnStarted` and the queue. When the last
     * attachment goes, `WhenUnattended` decides what becomes of the work.
     */
    readonly attach: <R = never>(
      sessionId: string,
      options?: AttachOptions<R>,
    ) => Effect.Effect<Attachment, BackendError | Refused, R | Scope.Scope>
    /**
     * The updates that `attach` gives to `onUpdate`, with the same bound on memory. The stream is an attachment for as long
     * as it runs, and ends if the session is deleted. With `history`, a new `Replayed` follows each `Restored`. With
     * `liveOutput`, a `ToolProgress` brings the `output` of each running call, if the backend can read that.
     */
    readonly updates: (
      sessionId: string,
      options?: Pick<AttachOptions, "history" | "lastTurns"> & { readonly liveOutput?: boolean | undefined },
    ) => Stream.Stream<Update, BackendError | Refused>
    /** The sessions that have a consumer, or that are working without one. Delegated children are left out. */
    readonly list: Effect.Effect<ReadonlyArray<Status>>
    /** The session that started this one with `Turns.delegate`, if one did. Leave such children out of a list of threads. */
    readonly parentOf: (sessionId: string) => Effect.Effect<string | undefined, JournalError>
    /**
     * Until the scope closes, sets `observer` up for every runtime, present and future, that `options.when` does not
     * leave out. An observer is no client: it keeps no runtime alive, and no request waits for its answer.
     */
    readonly observe: (observer: Observer, options?: ObserveOptions) => Effect.Effect<Observation, never, Scope.Scope>
    /** This is private to the library. A decorator passes it on by spreading the service that it wraps. */
    readonly [registryKey]: Registry
  }
>()("acp-lifetime/Sessions") {}

const make = Effect.gen(function* () {
  const own = yield* Deferred.make<SessionAccess>()
  const registry = yield* Effect.provideService(makeRegistry, OwnSessions, own)
  const { services, agents } = registry
  const outer = Context.getOrUndefined(services.context, Sessions)
  if (outer && agents.single) yield* checkInside(services.context, outer[registryKey].services.context)

  // A caller that has other sessions in its context has the services of those too, which says nothing about these.
  const checkWiring = Effect.contextWith((caller: Context.Context<never>) =>
    Context.getOrUndefined(caller, Sessions)?.[registryKey] === registry
      ? checkCaller(services, agents, caller)
      : Effect.void,
  )
  const capsHooks = new Set<CapsHook>()
  const parentOf: Sessions["Service"]["parentOf"] = (sessionId) =>
    Effect.map(readDelegation(services.journal, sessionId), ({ parent }) => parent?.sessionId)
  // A backend's own subagent also has a `parentId`, and is listed if a consumer has attached to it.
  const isThread = ({ info }: Status): Effect.Effect<boolean> =>
    info.parentId === undefined
      ? Effect.succeed(true)
      : Effect.match(parentOf(info.id), { onSuccess: (parentId) => parentId === undefined, onFailure: () => true })
  const sessions: Sessions["Service"] = Sessions.of({
    create: (options) =>
      Effect.andThen(checkWiring, () => createSession(agents, services.limits, [...capsHooks].at(-1), options)),
    onCaps: (hook) =>
      Effect.acquireRelease(
        Effect.sync(() => void capsHooks.add(hook)),
        () => Effect.sync(() => capsHooks.delete(hook)),
      ),
    hasAgents: !agents.single,
    attach: (sessionId, options) => Effect.andThen(checkWiring, registry.attach(sessionId, options)),
    updates: (sessionId, { history = false, lastTurns, liveOutput = false } = {}) =>
      updateStream((options) => sessions.attach(sessionId, options), sessionId, { history, lastTurns, liveOutput }),
    list: Effect.flatMap(registry.list, (all) => Effect.filter(all, isThread)),
    parentOf,
    observe: registry.observe,
    [registryKey]: registry,
  })
  yield* Deferred.succeed(own, sessions)
  return Context.add(Context.make(Sessions, sessions), Journal, services.journal)
})

/** It also provides the journal that the sessions use, which is the one beneath this layer, or else one in memory. */
export const layer: Layer.Layer<
  Sessions | Journal,
  never,
  Backend | SessionEvents | CommandExecutor | InterruptionIntent
> = buildsSessions(
  Layer.effectContext(make).pipe(tiedTo(Backend)),
  (built) => Context.get(built, Sessions)[registryKey].services.context,
)
