/**
 * One subscription to the backend for the whole process, routed by session.
 *
 * It never stops reading for a slow consumer. One that falls `bufferedEvents` or `bufferedBytes` behind, like all of
 * them after a lost connection, catches up from the backend's snapshot, and still sees each thing once and in order.
 */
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
import type { Item, Replayed } from "./internal/events/items.ts"
import { type Source, Subscriber, subscriberOf } from "./internal/events/subscription.ts"
import { Groups } from "@acp-lifetime/shared/groups"
import * as metrics from "./internal/metrics.ts"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import { Limits } from "./Limits.ts"
import type { CatalogChanged, SessionEvent } from "./SessionEvent.ts"

export type { Item, Replayed }

/** One consumer's view of a session's events. */
export interface Subscription {
  /** The session as it was on subscribing. */
  readonly snapshot: Omit<Snapshot, "events">
  /** All that follows for the session and its children at any depth, beginning with `Replayed`. For one consumer. */
  readonly events: Stream.Stream<Item>
  /** Puts another `Replayed`, with history, into `events`. Returns when their consumer has read past it. */
  readonly replay: Effect.Effect<void, BackendError>
  /** The same as `replay`, for what is still under way alone. */
  readonly replayUnderWay?: Effect.Effect<void, BackendError> | undefined
}

/** Follows the events of sessions. */
export class SessionEvents extends Context.Service<
  SessionEvents,
  {
    readonly subscribe: (
      sessionId: string,
      options?: {
        readonly history?: boolean | undefined
        /** With `history`, the first `Replayed` need only have the step or the input with this id. */
        readonly only?: string | undefined
      },
    ) => Effect.Effect<Subscription, BackendError, Scope.Scope>
  }
>()("acp-lifetime/SessionEvents") {}

/** The new stream is not read meanwhile, so after this long every session is read instead. */
const unchangedDeadline = "2 seconds"

const backoff = (failures: number): number => Math.min(50 * 2 ** failures, 2000)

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
  let failures = 0
  let lastError = new BackendError({ reason: "unavailable", message: "The connection to the backend was lost." })

  const source: Source = {
    snapshot: (sessionId, options) =>
      retried(Effect.suspend(() => backend.snapshot(sessionId, options))).pipe(
        within(limits.callDeadline, "read the session"),
      ),
    route: (sessionId, subscriber) => routes.add(sessionId, subscriber),
    connected: () => connected,
    capacity: { events: limits.bufferedEvents, bytes: limits.bufferedBytes },
  }

  const publish = (events: ReadonlyArray<SessionEvent | CatalogChanged>): void => {
    failures = 0
    for (const event of events) {
      for (const subscriber of event._tag === "CatalogChanged" ? subscribers : routes.get(event.sessionId)) {
        subscriber.offer(event)
      }
    }
  }

  const reportOutage = Effect.sync(() => {
    for (const subscriber of subscribers) subscriber.unavailable(lastError)
  }).pipe(Effect.delay(limits.outageDeadline), Effect.forever)

  /** Has the subscribers catch up. Those with work under way begin at once, while the backend is asked about the rest. */
  const bridgeGap = Effect.gen(function* () {
    const { unchanged } = backend
    const idle: Array<readonly [Subscriber, { sessionId: string; version: string }]> = []
    // One that is told of the gap may act at once, and subscribe to another session.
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
        yield* Effect.sleep(backoff(failures++))
      }),
    ),
    Effect.forever,
    // It outlives the first subscriber, and must not sit in that one's span.
    Effect.updateContext((_: Context.Context<never>) => context),
  )

  return SessionEvents.of({
    subscribe: Effect.fnUntraced(function* (sessionId, options) {
      const connection = attempt
      yield* FiberHandle.run(upstream, stayConnected, { onlyIfMissing: true })
      yield* Deferred.await(connection)
      const subscriber = yield* Effect.acquireRelease(
        Effect.sync(() => new Subscriber(sessionId, source)).pipe(
          Effect.tap((it) => Effect.sync(() => subscribers.add(it))),
        ),
        (it) =>
          Effect.sync(() => {
            subscribers.delete(it)
            it.close()
          }),
      )
      const { events: _, ...snapshot } = yield* subscriber.open(options?.history ?? false, options?.only)
      const events = Stream.fromPull(Effect.sync(() => subscriber.next))
      subscriberOf.set(events, subscriber)
      return {
        snapshot,
        events,
        replay: subscriber.replay({ history: true }),
        replayUnderWay: subscriber.replay({ history: false }),
      }
    }),
  })
})

/** It connects when the first session is subscribed to. */
export const layer: Layer.Layer<SessionEvents, never, Backend> = Layer.effect(SessionEvents, make).pipe(tiedTo(Backend))
