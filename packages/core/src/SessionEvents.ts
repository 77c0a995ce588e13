/**
 * One subscription to the backend for the whole process, routed by session.
 *
 * Each event is pushed to the listeners of its session as soon as it arrives. A listener is synchronous, so it cannot fall
 * behind. After a lost connection it is sent what it missed from the backend's snapshot, so it still sees each thing
 * once and in order.
 */
import { Backoff, doubling } from "@acp-lifetime/shared/backoff"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Backend, BackendError, type Snapshot } from "./Backend.ts"
import { retried, within } from "./internal/calls.ts"
import type { Extent, Item, Listener, Replayed } from "./internal/events/items.ts"
import { type Feed, Subscriber } from "./internal/events/subscriber.ts"
import { Groups } from "@acp-lifetime/shared/groups"
import * as metrics from "./internal/metrics.ts"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import { Limits } from "./Limits.ts"
import type { CatalogChanged, SessionEvent } from "./SessionEvent.ts"

export type { Extent, Item, Listener, Replayed }

/** The events of one session and of its children at any depth. */
export interface Subscription {
  /** The session as it was on subscribing. */
  readonly snapshot: Omit<Snapshot, "events">
  /** The events up to that moment. */
  readonly replayed: Replayed
  /**
   * Calls the listener with everything that follows `replayed`, in order, until the effect is interrupted. Run it once.
   * If the listener throws, the effect dies. A decorator changes the events by wrapping the listener.
   */
  readonly listen: (listener: Listener) => Effect.Effect<never>
  /**
   * Sends the listener another `Replayed`, and returns once the listener has had it. Without `history`, the replay has only
   * the work that is still under way.
   */
  readonly replay: (options: Extent) => Effect.Effect<void, BackendError>
}

/** Follows the events of sessions. */
export class SessionEvents extends Context.Service<
  SessionEvents,
  {
    readonly subscribe: (
      sessionId: string,
      options?: {
        readonly history?: boolean | undefined
        /** With `history`, `replayed` need only have the step or the input with this id. */
        readonly only?: string | undefined
        readonly lastCycles?: Extent["lastCycles"]
      },
    ) => Effect.Effect<Subscription, BackendError, Scope.Scope>
  }
>()("acp-lifetime/SessionEvents") {}

/** How long the backend may take to name the unchanged sessions. The new stream waits meanwhile, so after this every session is read. */
const unchangedDeadline = "2 seconds"

const make = Effect.gen(function* () {
  const backend = yield* Backend
  const limits = yield* Limits
  const subscribers = new Set<Subscriber>()
  const routes = new Groups<string, Subscriber>()
  const upstream = yield* FiberHandle.make()
  const outage = yield* FiberHandle.make()
  const context = yield* Effect.context()
  /** The connection, or the attempt at one that is under way or comes next. */
  let attempt = yield* Deferred.make<void, BackendError>()
  let connected = false
  const backoff = new Backoff(doubling("50 millis", "2 seconds"))
  let lastError = new BackendError({ reason: "unavailable", message: "The connection to the backend was lost." })

  const feed: Feed = {
    snapshot: (sessionId, options) =>
      retried(Effect.suspend(() => backend.snapshot(sessionId, options))).pipe(
        within(limits.callDeadline, "read the session"),
      ),
    route: (sessionId, subscriber) => routes.add(sessionId, subscriber),
    connected: () => connected,
    capacity: { events: limits.bufferedEvents, bytes: limits.bufferedBytes },
  }

  const publish = (events: ReadonlyArray<SessionEvent | CatalogChanged>): void => {
    backoff.reset()
    for (const event of events) {
      for (const subscriber of event._tag === "CatalogChanged" ? subscribers : routes.get(event.sessionId)) {
        subscriber.offer(event)
      }
    }
  }

  const reportOutage = Effect.sync(() => {
    for (const subscriber of subscribers) subscriber.unavailable(lastError)
  }).pipe(Effect.delay(limits.outageDeadline), Effect.forever)

  /** Makes the subscribers catch up after a gap. Busy sessions are read at once, and idle ones only if they have changed. */
  const bridgeGap = Effect.gen(function* () {
    const { unchanged } = backend
    const idle: Array<readonly [Subscriber, { sessionId: string; version: string }]> = []
    // The set is copied, because a listener that hears of the gap may at once subscribe to another session.
    const present = [...subscribers]
    for (const subscriber of present) {
      const known = unchanged && subscriber.idleAt
      if (known) idle.push([subscriber, known])
      else subscriber.missed()
    }
    if (!unchanged || idle.length === 0) return
    const answers = yield* Effect.suspend(() => unchanged(idle.map(([, known]) => known))).pipe(
      within(unchangedDeadline, "name the sessions that have changed"),
      Effect.orElseSucceed(() => []),
    )
    for (const [index, [subscriber]] of idle.entries()) {
      if (answers[index]) subscriber.missedNothing()
      else subscriber.missed()
    }
  })

  const listen = Effect.gen(function* () {
    const events = yield* backend.connect.pipe(within(limits.callDeadline, "open its event stream"))
    yield* FiberHandle.clear(outage)
    connected = true
    if (subscribers.size > 0) yield* Metric.update(metrics.reconnects, 1)
    yield* bridgeGap
    yield* Deferred.succeed(attempt, undefined)
    yield* Stream.runForEachArray(events, (batch) => Effect.sync(() => publish(batch)))
  }).pipe(Effect.scoped)

  const stayConnected = listen.pipe(
    Effect.catchDefect((defect) => Effect.logError("The backend's event stream failed", defect)),
    Effect.catch((error) => Effect.logDebug("The backend's event stream is down", (lastError = error).message)),
    Effect.andThen(
      Effect.gen(function* () {
        const failed = attempt
        connected = false
        attempt = yield* Deferred.make<void, BackendError>()
        yield* Deferred.fail(failed, lastError)
        yield* FiberHandle.run(outage, reportOutage, { onlyIfMissing: true })
        yield* backoff.sleep
      }),
    ),
    Effect.forever,
    // The connection outlives the first subscriber, so it must not run in that subscriber's span.
    Effect.updateContext((_: Context.Context<never>) => context),
  )

  return SessionEvents.of({
    subscribe: Effect.fnUntraced(function* (sessionId, options) {
      const connection = attempt
      yield* FiberHandle.run(upstream, stayConnected, { onlyIfMissing: true })
      yield* Deferred.await(connection)
      const subscriber = yield* Effect.acquireRelease(
        Effect.sync(() => new Subscriber(sessionId, feed)).pipe(
          Effect.tap((it) => Effect.sync(() => subscribers.add(it))),
        ),
        (it) =>
          Effect.sync(() => {
            subscribers.delete(it)
            it.close()
          }),
      )
      const { root, replayed } = yield* subscriber.open({ ...options, history: options?.history ?? false })
      const { events: _, ...snapshot } = root
      return {
        snapshot,
        replayed,
        listen: (listener) => subscriber.listen(listener),
        replay: (options) => subscriber.replay(options),
      } satisfies Subscription
    }),
  })
})

/** The layer connects to the backend when the first session is subscribed to. */
export const layer: Layer.Layer<SessionEvents, never, Backend> = Layer.effect(SessionEvents, make).pipe(tiedTo(Backend))
