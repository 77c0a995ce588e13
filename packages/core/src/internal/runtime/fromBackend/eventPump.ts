/** A runtime's one subscription to its session's events. A subscription that dies of a defect is replaced. */
import { atOnceThenDoubling, Backoff } from "@acp-lifetime/shared/backoff"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { type BackendError, BackendTools } from "../../../Backend.ts"
import type { Failure, SessionEvent } from "../../../SessionEvent.ts"
import type { Extent, Item, Listener, Subscription } from "../../../SessionEvents.ts"
import { failureOf, withoutDefects } from "../../calls.ts"
import type { Queued } from "../../machine/state.ts"
import { reportDefect } from "../machineDriver.ts"
import { EventReader } from "./eventReader.ts"
import { withToolViews } from "./toolViews.ts"
import type { Runtime } from "../runtime.ts"
import type { Services } from "../services.ts"

/** A subscription that can be ended before its scope closes. */
export interface Subscribed extends Subscription {
  readonly close: Effect.Effect<void>
}

/** Subscribes until `close`, or until the scope closes. */
export const subscribe = Effect.fnUntraced(function* (
  { events, context }: Services,
  sessionId: string,
  options: Extent & { readonly only?: string },
): Effect.fn.Return<Subscribed, BackendError, Scope.Scope> {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const close = Scope.close(scope, Exit.void)
  return yield* Effect.suspend(() => events.subscribe(sessionId, options)).pipe(
    Effect.map((subscription) => ({
      ...withToolViews(Context.getOrUndefined(context, BackendTools), subscription),
      close,
    })),
    Scope.provide(scope),
    withoutDefects,
    Effect.onError(() => close),
  )
})

/** Reads the events of one step or input for a slow consumer. It retries during a short outage, and gives no events after a long one. */
export const readBack = (
  services: Services,
  sessionId: string,
  only: string,
): Effect.Effect<ReadonlyArray<SessionEvent>> =>
  subscribe(services, sessionId, { history: true, only }).pipe(
    Effect.map(({ replayed }) => replayed.events),
    Effect.scoped,
    Effect.retry({
      schedule: Schedule.spaced("1 second"),
      times: Math.ceil(Duration.toSeconds(Duration.fromInputUnsafe(services.limits.outageDeadline))),
      // Every other error is retried, because a read does no harm and the consumer would otherwise lose the text.
      while: ({ reason }) => reason !== "not-found",
    }),
    Effect.catch(({ message }) =>
      Effect.as(Effect.logWarning(`A slow consumer has missed some output. ${message}`), []),
    ),
  )

/** Listens to one subscription until it dies, closes it, and gives the failure to show to users. */
type Listening = Effect.Effect<Failure>

/** Passes the session's events to the runtime's `EventReader`, from `begin` until the runtime ends. */
export class EventPump {
  readonly #runtime: Runtime
  #replay: Subscription["replay"]

  constructor(runtime: Runtime, { replay }: Subscription) {
    this.#runtime = runtime
    this.#replay = replay
  }

  /** Asks for a `Replayed`, and returns once the runtime has read it. */
  requestReplay(extent: Extent): Effect.Effect<void, BackendError> {
    return Effect.suspend(() => this.#replay(extent))
  }

  /** Tells the machine how the session was found and which turns the runtime inherits, and starts to listen. */
  begin(first: Subscribed): void {
    const runtime = this.#runtime
    const queue = runtime.pending.all.map((submission) => runtime.queueEntryOf(submission))
    runtime.fork(Scope.provide(this.#listenForEver(this.#open(first, queue)), runtime.scope))
  }

  /** Reads a subscription's first replay. The result does not refer to that replay, which may be large. */
  #open({ snapshot, replayed, listen, close }: Subscribed, queue: ReadonlyArray<Queued>): Listening {
    const { machine, audience } = this.#runtime
    const reader = new EventReader(this.#runtime)
    reader.open(snapshot, replayed.events, queue)
    const read = (item: Item): void => {
      if (item._tag === "Resynced") audience.mayHaveMissedCut = true
      reader.read(item)
    }
    const listener: Listener = (items) => machine.withRepliesHeld(() => items.forEach(read))
    return Effect.suspend(() => listen(listener)).pipe(Effect.catchCause(reportDefect), Effect.tap(close))
  }

  #listenForEver(first: Listening): Effect.Effect<never, never, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      let listening = first
      const backoff = new Backoff(atOnceThenDoubling("100 millis", "2 seconds"))
      for (;;) {
        const failure = yield* listening
        yield* backoff.sleep
        listening = yield* this.#subscribeAgain(failure)
      }
    })
  }

  /** Fails the running turn only once there is a new subscription, so that the next prompt misses no event. */
  #subscribeAgain(failure: Failure): Effect.Effect<Listening, never, Scope.Scope> {
    const { machine, services, info } = this.#runtime
    return subscribe(services, info.id, { history: false }).pipe(
      Effect.tapError((error) =>
        Effect.sync(() => machine.dispatch({ _tag: "Unavailable", failure: failureOf(error) })),
      ),
      Effect.retry(Schedule.spaced("1 second")),
      Effect.orDie,
      Effect.map((subscribed) => {
        this.#replay = subscribed.replay
        this.#runtime.audience.mayHaveMissedCut = true
        machine.dispatch({ _tag: "Unavailable", failure })
        return this.#open(subscribed, [])
      }),
    )
  }
}
