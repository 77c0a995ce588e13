/**
 * The runtimes of this process. A runtime starts with its session's first attachment. It ends once it has no attachment
 * and no work. A session's start, its end and its cuts take one lock, so that no two of them overlap.
 */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { BackendError } from "../../Backend.ts"
import { type Busy, Refused } from "../../Turn.ts"
import type { Mailbox } from "../consumers/mailbox.ts"
import { readRecorded } from "../journal/recovery.ts"
import { makeKeyedLock } from "../keyedLock.ts"
import { stopsAreAnswered } from "../machine/state.ts"
import type { Attachment, Observation, ObserveOptions, Observer, OpenOptions, Recorded, Status } from "../sessionApi.ts"
import { makeAttachment } from "./attachment.ts"
import { type Cut, cutAlone, cutBehindGate } from "./gate.ts"
import { Registration } from "./observers.ts"
import { gatherServices, type Requirements } from "./services.ts"
import { type ServingRuntime, startRuntime } from "./start.ts"
import { attendedOrDone, disconnect, hasBackgroundWork, hasWork } from "./unattended.ts"

type Attach = (
  sessionId: string,
  options?: OpenOptions,
) => Effect.Effect<Attachment, BackendError | Refused, Scope.Scope>

/** What `Turns` and `Sessions` are both made from, so that they share one runtime for each session. */
export class Registry extends Context.Service<
  Registry,
  {
    readonly open: Attach
    readonly attach: Attach
    readonly list: Effect.Effect<ReadonlyArray<Status>>
    readonly observe: (observer: Observer, options?: ObserveOptions) => Effect.Effect<Observation, never, Scope.Scope>
    readonly exclusive: <A, E, R>(sessionId: string, cut: Cut<A, E, R>) => Effect.Effect<A, E | Busy, R>
    readonly recorded: (sessionId: string) => Effect.Effect<ReadonlyArray<Recorded>>
  }
>()("acp-lifetime/internal/Registry") {}

/** `Turns.open` attaches `alone`, and `Sessions.attach` attaches `shared`. */
type Access = "alone" | "shared"

interface Registered extends ServingRuntime {
  readonly close: Effect.Effect<void>
  /** How the present attachments were made. */
  access: Access
}

const builtInOpens = new WeakSet<object>()

/** Whether this is the library's own `Turns.open`, and not a host's replacement or decoration of it. */
export const isBuiltInOpen = (open: object): boolean => builtInOpens.has(open)

const statusOf = Effect.fnUntraced(function* ({ runtime }: Registered): Effect.fn.Return<Status> {
  const working = hasWork(runtime) || (yield* hasBackgroundWork(runtime))
  const { info, state, publishedQueue: queue, requests, attachments } = runtime
  return { info, state, queue, requests: requests.all, attachments: attachments.size, working }
})

const make = Effect.gen(function* () {
  const services = yield* gatherServices
  const locked = yield* makeKeyedLock
  const layerScope = yield* Scope.fork(yield* Effect.scope, "parallel")
  const entries = new Map<string, Registered>()
  const registrations = new Set<Registration>()
  let starting = 0

  /** Starts a runtime, or refuses at once if there are too many. */
  const start = Effect.fnUntraced(function* (sessionId: string, history: boolean, access: Access) {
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
    const [started, begin] = yield* startRuntime(services, sessionId, history).pipe(
      Scope.provide(scope),
      Effect.interruptible,
      Effect.onError(() => close),
      Effect.ensuring(Effect.sync(() => (starting -= 1))),
    )
    const entry: Registered = { ...started, close, access }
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

  const detach = Effect.fnUntraced(function* (entry: Registered, mailbox: Mailbox) {
    const { runtime } = entry
    runtime.audience.remove(mailbox)
    runtime.attachments.delete(mailbox)
    // The consumer that has gone may have been the only one that could answer a request.
    if (runtime.attachments.size > 0) return void runtime.fork(runtime.dismissUnanswerable)
    if (entry.access === "alone" || services.whenUnattended === "disconnect") disconnect(runtime)
    yield* runtime.machine.until(stopsAreAnswered)
    const ending = yield* Effect.forkIn(endWhenDone(entry), layerScope, { startImmediately: true })
    if (runtime.machine.state.disconnected && !hasWork(runtime)) yield* Fiber.await(ending)
  })

  /**
   * Adds a consumer to the session's runtime, which it starts if there is none. This runs under the lock. The effect that
   * it gives waits for the first `Replayed`, and is run outside the lock.
   */
  const join = Effect.fnUntraced(function* (sessionId: string, options: OpenOptions, access: Access) {
    const history = options.history ?? false
    const existing = entries.get(sessionId)
    if (existing && existing.runtime.attachments.size > 0 && (access === "alone" || existing.access === "alone")) {
      return yield* new Refused({
        reason: "already-open",
        message: `Session ${sessionId} is already open. Close it first.`,
      })
    }
    const { entry, begin } = existing ? { entry: existing, begin: undefined } : yield* start(sessionId, history, access)
    const { runtime } = entry
    const mailbox = entry.makeMailbox()
    const detached = yield* Deferred.make<void>()
    entry.access = access
    runtime.attachments.add(mailbox)
    const { onUpdate = () => Effect.void } = options
    yield* mailbox.deliverTo({ onUpdate, context: services.context, scope: yield* Effect.scope })
    yield* Effect.addFinalizer(() => Effect.andThen(detach(entry, mailbox), Deferred.succeed(detached, undefined)))
    const attachment = makeAttachment(entry, { mailbox, detached: access === "alone" ? detached : undefined })
    const replayed = (request: Effect.Effect<void, BackendError>) =>
      runtime.audience.replayTo(mailbox, { history, joining: true }, request)

    if (!begin) {
      runtime.attached()
      return Effect.as(Effect.flatten(replayed(entry.requestReplay(history))), attachment)
    }
    const observers = Array.from(registrations, (registration) => registration.addTo(entry))
    const handled = yield* replayed(Effect.sync(begin))
    // The observers are set up outside the lock, because they may cut the history or read it.
    const observing = yield* Effect.forkIn(Effect.all(observers, { discard: true }), runtime.scope)
    return Effect.as(Effect.andThen(observers.length > 0 ? Fiber.await(observing) : Effect.void, handled), attachment)
  }, Effect.uninterruptible)

  const attachAs =
    (access: Access): Attach =>
    (sessionId, options = {}) =>
      Effect.flatMap(Effect.flatMap(Effect.scope, Scope.fork), (scope) =>
        locked(sessionId, Scope.provide(join(sessionId, options, access), scope)).pipe(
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
        entries.has(sessionId) ? Effect.succeedNone : Effect.asSome(cutAlone(services.journal, sessionId, cut)),
      )
      return Effect.flatMap(locked(sessionId, alone), (result) =>
        result._tag === "Some" ? Effect.succeed(result.value) : exclusive(sessionId, cut),
      )
    })

  const open = attachAs("alone")
  builtInOpens.add(open)
  return Registry.of({
    open,
    attach: attachAs("shared"),
    exclusive,
    list: Effect.suspend(() => Effect.forEach([...entries.values()], statusOf, { concurrency: 8 })),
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
    recorded: (sessionId) =>
      Effect.suspend(() => {
        const runtime = entries.get(sessionId)?.runtime
        if (runtime) return Effect.succeed(runtime.recorded)
        return Effect.catch(readRecorded(services.journal, sessionId), ({ message }) =>
          Effect.as(Effect.logWarning(message), []),
        )
      }),
  })
})

/** Layers are shared by reference, so all the layers of one build that use this one get the same registry. */
export const layer: Layer.Layer<Registry, never, Requirements> = Layer.effect(Registry, make)
