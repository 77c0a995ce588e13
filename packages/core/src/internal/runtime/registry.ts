/**
 * The runtimes of this process. A runtime starts with its session's first attachment. It ends once it has no attachment
 * and no work. A session's start, its end and its cuts take one lock, so that no two of them overlap.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { BackendError } from "../../Backend.ts"
import * as Presence from "../../Presence.ts"
import type { Extent } from "../../SessionEvents.ts"
import { type Busy, Refused } from "../../Turn.ts"
import { makeRoster, type Roster } from "../agents/roster.ts"
import { cyclesFor } from "../consumers/lastTurns.ts"
import type { Mailbox, Recipient } from "../consumers/mailbox.ts"
import { asOwner } from "../journal/ownership.ts"
import { readRecorded } from "../journal/recovery.ts"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import { stopsAreAnswered } from "../machine/state.ts"
import type {
  Attachment,
  Observation,
  ObserveOptions,
  Observer,
  AttachOptions,
  Recorded,
  Status,
} from "../sessionApi.ts"
import type { Annotation } from "../annotations/annotation.ts"
import { readAnnotationLog } from "../annotations/annotationLog.ts"
import { makeAttachment } from "./fromConsumers/attachment.ts"
import { type Cut, cutAlone, cutBehindGate } from "../history/gate.ts"
import { Registration } from "./fromConsumers/observers.ts"
import { gatherServices, type Requirements, servicesByAgent, type SharedServices } from "./services.ts"
import { type ServingRuntime, startRuntime } from "./start.ts"
import { attendedOrDone, disconnect, hasBackgroundWork, hasWork } from "./remainingWork.ts"

/** The runtimes, as `Sessions` and `History` use them. */
export interface Registry {
  readonly attach: <R = never>(
    sessionId: string,
    options?: AttachOptions<R>,
  ) => Effect.Effect<Attachment, BackendError | Refused, R | Scope.Scope>
  readonly list: Effect.Effect<ReadonlyArray<Status>>
  /** It is undefined if the session has no runtime. */
  readonly status: (sessionId: string) => Effect.Effect<Status | undefined>
  readonly observe: (observer: Observer, options?: ObserveOptions) => Effect.Effect<Observation, never, Scope.Scope>
  /** Runs `cut` behind the session's gate, whether or not the session has a runtime. No turn starts meanwhile. */
  readonly exclusive: <A, E, R>(sessionId: string, cut: Cut<A, E, R>) => Effect.Effect<A, E | Busy, R>
  /** What the journal knows of the session's turns, oldest first. */
  readonly recorded: (sessionId: string) => Effect.Effect<ReadonlyArray<Recorded>>
  /** The session's annotations, oldest first. */
  readonly annotations: (sessionId: string) => Effect.Effect<ReadonlyArray<Annotation>>
  readonly services: SharedServices
  readonly agents: Roster
}

/** The key under which the `Sessions` service holds its registry. Only core can name it. */
export const registryKey: unique symbol = Symbol.for("acp-lifetime/Sessions/registry")

interface Registered extends ServingRuntime {
  readonly close: Effect.Effect<void>
}

/**
 * Users need the list of sessions most when the backend hangs, so listing waits no longer than this for the backend.
 */
const statusDeadline = "1250 millis"

const statusOf = Effect.fnUntraced(function* ({ runtime }: Registered): Effect.fn.Return<Status> {
  const working = hasWork(runtime) || (yield* hasBackgroundWork(runtime, statusDeadline))
  const { info, state, audience, requests, attachments } = runtime
  const work = { working: working ?? true, isWorkUnknown: working === undefined }
  const { agent } = runtime.services
  return { info, agent, state, queue: audience.queue, requests: requests.all, attachments: attachments.size, ...work }
})

/** Makes a registry with no runtimes. When the scope closes, they all end. */
export const makeRegistry: Effect.Effect<Registry, never, Requirements | Scope.Scope> = Effect.gen(function* () {
  const services = yield* gatherServices
  const entries = new Map<string, Registered>()
  // The agents are made before the scope of the runtimes, so that they end after the runtimes.
  const agents = yield* makeRoster(services.journal, (sessionId) => entries.has(sessionId))
  const servicesOn = servicesByAgent(services)
  const locked = yield* makeKeyedLock
  const layerScope = yield* Scope.fork(yield* Effect.scope, "parallel")
  const registrations = new Set<Registration>()
  let starting = 0

  /** Starts a runtime, or refuses at once if there are too many. */
  const start = Effect.fnUntraced(function* (sessionId: string, extent: Extent) {
    const limit = services.limits.sessions
    if (entries.size + starting >= limit) {
      return yield* new Refused({
        reason: "too-many-sessions",
        message: `${limit} sessions are open. Close some first.`,
      })
    }
    starting += 1
    const scope = yield* Scope.fork(layerScope)
    const close = Scope.close(scope, Exit.void)
    const [started, begin] = yield* agents.forSession(sessionId).pipe(
      Effect.flatMap((agent) => startRuntime(servicesOn(agent), sessionId, extent)),
      Scope.provide(scope),
      Effect.interruptible,
      Effect.onError(() => close),
      Effect.ensuring(Effect.sync(() => (starting -= 1))),
    )
    const entry: Registered = { ...started, close }
    entries.set(sessionId, entry)
    return { entry, begin }
  })

  /** Ends a runtime as soon as it has nothing left to do, unless a consumer attaches first. */
  const endWhenDone = Effect.fnUntraced(function* (entry: Registered) {
    const { runtime } = entry
    const end = Effect.suspend(() => {
      if (entries.get(runtime.info.id) !== entry || runtime.attachments.size > 0 || hasWork(runtime)) return Effect.void
      entries.delete(runtime.info.id)
      return entry.close
    })
    while (entries.get(runtime.info.id) === entry && runtime.attachments.size === 0) {
      yield* attendedOrDone(runtime)
      yield* locked(runtime.info.id, end)
    }
  })

  /** A runtime that another process has overtaken has accepted no work since, and can store none. A consumer that joins gets a new one. */
  const endIfOutdated = Effect.fnUntraced(function* (sessionId: string) {
    const entry = entries.get(sessionId)
    if (!entry || !(yield* entry.isOutdated)) return
    entries.delete(sessionId)
    yield* entry.close
  })

  const detach = Effect.fnUntraced(function* (entry: Registered, mailbox: Mailbox) {
    const { runtime } = entry
    runtime.detach(mailbox)
    // The consumer that has gone may have been the only one that could answer a request.
    if (runtime.attachments.size > 0) return void runtime.fork(runtime.dismissUnanswerable)
    if (services.whenUnattended === "disconnect") disconnect(runtime)
    yield* runtime.machine.until(stopsAreAnswered)
    const ending = yield* Effect.forkIn(endWhenDone(entry), layerScope, { startImmediately: true })
    if (runtime.machine.state.disconnected && !hasWork(runtime)) yield* Fiber.await(ending)
  })

  /**
   * Adds a consumer to the session's runtime, which it starts if there is none. This runs under the lock. The effect that
   * it gives waits for the first `Replayed`, and is run outside the lock.
   */
  const join = Effect.fnUntraced(function* <R>(sessionId: string, options: AttachOptions<R>) {
    const { history = false } = options
    const wanted = { history, lastTurns: history ? options.lastTurns : undefined }
    yield* endIfOutdated(sessionId)
    const existing = entries.get(sessionId)
    const { entry, begin } = existing
      ? { entry: existing, begin: undefined }
      : yield* start(sessionId, cyclesFor(wanted))
    const { runtime } = entry
    const mailbox = entry.makeMailbox(undefined, wanted.lastTurns)
    runtime.attach(mailbox, yield* Presence.Current)
    const { onUpdate = () => Effect.void } = options
    yield* mailbox.deliverTo({
      // The mailbox runs it in the caller's context, which has the services `R`.
      onUpdate: onUpdate as Recipient["onUpdate"],
      context: yield* Effect.context<R>(),
      scope: yield* Effect.scope,
    })
    yield* Effect.addFinalizer(() => detach(entry, mailbox))
    const attachment = makeAttachment(entry, { mailbox, lastTurns: wanted.lastTurns })
    const replayed = (first?: Effect.Effect<void>) =>
      runtime.audience.replayTo(mailbox, { ...wanted, joining: true }, entry.requestReplay, first)

    if (!begin) {
      runtime.reconnect()
      return Effect.as(Effect.flatten(replayed()), attachment)
    }
    const observers = Array.from(registrations, (registration) => registration.addTo(entry))
    const handled = yield* replayed(Effect.sync(begin))
    // The observers are set up outside the lock, because they may cut the history or read it.
    const observing = yield* Effect.forkIn(Effect.all(observers, { discard: true }), runtime.scope)
    return Effect.as(Effect.andThen(observers.length > 0 ? Fiber.await(observing) : Effect.void, handled), attachment)
  }, Effect.uninterruptible)

  const attach: Registry["attach"] = (sessionId, options = {}) =>
    Effect.flatMap(Effect.flatMap(Effect.scope, Scope.fork), (scope) =>
      locked(sessionId, Scope.provide(join(sessionId, options), scope)).pipe(
        Effect.flatten,
        // An attachment that fails must leave nothing in the caller's scope.
        Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
      ),
    )

  const exclusive = <A, E, R>(sessionId: string, cut: Cut<A, E, R>): Effect.Effect<A, E | Busy, R> =>
    Effect.suspend(() => {
      const runtime = entries.get(sessionId)?.runtime
      if (runtime) return cutBehindGate(runtime, (gate) => locked(sessionId, cut(gate)))
      // A runtime may start while this waits for the lock, and the cut must then go through its gate.
      const alone = Effect.suspend(() =>
        entries.has(sessionId)
          ? Effect.succeedNone
          : Effect.asSome(asOwner(services.journal, sessionId, cutAlone(services.journal, sessionId, cut))),
      )
      return Effect.flatMap(locked(sessionId, alone), (result) =>
        result._tag === "Some" ? Effect.succeed(result.value) : exclusive(sessionId, cut),
      )
    })

  return {
    services,
    agents,
    attach,
    exclusive,
    list: Effect.suspend(() => Effect.forEach([...entries.values()], statusOf, { concurrency: "unbounded" })),
    status: (sessionId) =>
      Effect.suspend(() => {
        const entry = entries.get(sessionId)
        return entry ? statusOf(entry) : Effect.undefined
      }),
    observe: Effect.fnUntraced(function* (observer, options = {}) {
      const registration = new Registration(observer, options, yield* Effect.context())
      registrations.add(registration)
      yield* Effect.addFinalizer(() => registration.end)
      yield* Effect.addFinalizer(() => Effect.sync(() => registrations.delete(registration)))
      yield* Effect.all(
        Array.from(entries.values(), (entry) => registration.addTo(entry)),
        { discard: true },
      )
      const include: Observation["include"] = (sessionId) =>
        Effect.suspend(() => {
          const entry = entries.get(sessionId)
          return entry ? registration.include(entry) : Effect.void
        })
      return { include }
    }),
    annotations: Effect.fnUntraced(function* (sessionId) {
      return (entries.get(sessionId)?.runtime.annotator.log ?? (yield* readAnnotationLog(services.journal, sessionId)))
        .all
    }),
    recorded: (sessionId) =>
      Effect.suspend(() => {
        const runtime = entries.get(sessionId)?.runtime
        if (runtime) return Effect.succeed(runtime.recorded)
        return Effect.catch(readRecorded(services.journal, sessionId), ({ message }) =>
          Effect.as(Effect.logWarning(message), []),
        )
      }),
  } satisfies Registry
})
