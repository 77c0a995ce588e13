/** A runtime's one subscription to its session's events. It is read without pause, and replaced if it dies. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { BackendError } from "../../Backend.ts"
import type { SessionEvent } from "../../SessionEvent.ts"
import type { Item, Replayed, Subscription } from "../../SessionEvents.ts"
import { failureOf, withoutDefects } from "../calls.ts"
import { type Read, subscriberOf } from "../events/subscription.ts"
import { reportDefect } from "./machineDriver.ts"
import { EventReader } from "./readEvents.ts"
import type { Runtime } from "./runtime.ts"
import type { Services } from "./services.ts"

/** A subscription whose first batch has been taken. */
export interface Subscribed {
  readonly subscription: Subscription
  readonly replayed: Replayed
  /** The items that came in the first batch after `replayed`. */
  readonly rest: ReadonlyArray<Item>
  /** Passes on each later batch. It dies if the stream ends, which it never should. */
  readonly readWith: (read: Read) => Effect.Effect<never>
  readonly close: Effect.Effect<void>
}

const pulling =
  (next: Effect.Effect<ReadonlyArray<Item>>): Subscribed["readWith"] =>
  (read) =>
    Effect.forever(Effect.map(next, read), { disableYield: true })

/** Subscribes until `close`, or until the scope closes. */
export const subscribe = Effect.fnUntraced(function* (
  { events }: Services,
  sessionId: string,
  history: boolean,
  only?: string,
): Effect.fn.Return<Subscribed, BackendError, Scope.Scope> {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const close = Scope.close(scope, Exit.void)
  return yield* Effect.gen(function* () {
    const subscription = yield* events.subscribe(sessionId, { history, ...(only !== undefined && { only }) })
    const subscriber = subscriberOf.get(subscription.events)
    const next = subscriber?.next ?? Effect.orDie(yield* Stream.toPull(subscription.events))
    const [replayed, ...rest] = yield* next
    if (replayed._tag !== "Replayed") return yield* Effect.die(new Error("A subscription must begin with Replayed."))
    return { subscription, replayed, rest, readWith: subscriber?.readWith.bind(subscriber) ?? pulling(next), close }
  }).pipe(
    Scope.provide(scope),
    withoutDefects,
    Effect.onError(() => close),
  )
})

/** Reads a step or an input as consumers would be sent it. It waits out a short outage, and gives no events after a long one. */
export const readBack = (
  services: Services,
  sessionId: string,
  only: string,
): Effect.Effect<ReadonlyArray<SessionEvent>> =>
  subscribe(services, sessionId, true, only).pipe(
    Effect.map(({ replayed }) => replayed.events),
    Effect.scoped,
    Effect.retry({
      schedule: Schedule.spaced("1 second"),
      times: Math.ceil(Duration.toSeconds(Duration.fromInputUnsafe(services.limits.outageDeadline))),
      // Reading again does no harm, and the text is lost to this consumer otherwise.
      while: ({ reason }) => reason !== "not-found",
    }),
    Effect.catch(({ message }) =>
      Effect.as(Effect.logWarning(`A slow consumer has missed some output. ${message}`), []),
    ),
  )

/** The pause before a subscription that has died is replaced, in milliseconds. The first is replaced at once. */
const pauseAfter = (deaths: number): number => Math.min(100 * deaths, 2000)

/** Hands the session's events to the runtime, from `begin` until the runtime ends. */
export class EventPump {
  readonly #runtime: Runtime
  #subscription: Subscription

  constructor(runtime: Runtime, subscription: Subscription) {
    this.#runtime = runtime
    this.#subscription = subscription
  }

  /** Asks for a `Replayed`, and returns once the runtime has read it. */
  requestReplay(history: boolean): Effect.Effect<void, BackendError> {
    return Effect.suspend(() => {
      const { replay, replayUnderWay } = this.#subscription
      return history ? replay : (replayUnderWay ?? replay)
    })
  }

  /** Tells the machine how the session was found, with the submissions that the runtime starts with, and reads on. */
  begin(first: Subscribed): void {
    const runtime = this.#runtime
    const queue = Array.from(runtime.submissions.values(), (submission) => runtime.queueEntryOf(submission))
    const reader = new EventReader(runtime)
    reader.open(first.subscription.snapshot, first.replayed.events, queue)
    runtime.fork(Scope.provide(this.#readForEver(reader, first), runtime.scope))
  }

  /** It takes no reference to the first replay, which may be large, so that the replay can be collected. */
  #readForEver(
    firstReader: EventReader,
    { rest, readWith, close }: Subscribed,
  ): Effect.Effect<never, never, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const { machine, services, info } = this.#runtime
      let [reader, current] = [firstReader, { rest, readWith, close }]
      const read = (items: ReadonlyArray<Item>): void =>
        machine.withRepliesHeld(() => items.forEach((item) => reader.read(item)))
      for (let deaths = 0; ; deaths++) {
        const failure = yield* Effect.sync(() => read(current.rest)).pipe(
          Effect.andThen(current.readWith(read)),
          Effect.catchCause(reportDefect),
        )
        yield* current.close
        if (deaths > 0) yield* Effect.sleep(pauseAfter(deaths))
        // The turn fails only once there is a new subscription, so that a prompt which follows it misses no event.
        const { subscription, replayed, ...again } = yield* subscribe(services, info.id, false).pipe(
          Effect.tapError((error) =>
            Effect.sync(() => machine.dispatch({ _tag: "Unavailable", failure: failureOf(error) })),
          ),
          Effect.retry(Schedule.spaced("1 second")),
          Effect.orDie,
        )
        this.#subscription = subscription
        current = again
        reader = new EventReader(this.#runtime)
        machine.dispatch({ _tag: "Unavailable", failure })
        reader.open(subscription.snapshot, replayed.events, [])
      }
    })
  }
}
