/** Pauses that grow while something keeps failing. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"

/** A schedule whose pause starts at `first`, and doubles until it reaches `longest`. */
export const doubling = (first: Duration.Input, longest: Duration.Input): Schedule.Schedule<Duration.Duration> =>
  Schedule.min([Schedule.exponential(first), Schedule.spaced(longest)])

/** The same as `doubling`, except that the first retry is made without a pause. */
export const atOnceThenDoubling = (first: Duration.Input, longest: Duration.Input): Schedule.Schedule<unknown> =>
  Schedule.concat(Schedule.once, doubling(first, longest))

/**
 * A position in an endless schedule. Use it where `Effect.retry` does not fit, because a success must start the schedule
 * again, or because the caller needs to know the length of a pause before it waits.
 */
export class Backoff {
  readonly #schedule: Schedule.Schedule<unknown>
  #step: Effect.Success<ReturnType<typeof Schedule.toStep<unknown, unknown, never, never>>> | undefined

  constructor(schedule: Schedule.Schedule<unknown>) {
    this.#schedule = schedule
  }

  /** Advances the schedule, and returns the length of its next pause in milliseconds. */
  readonly nextMillis: Effect.Effect<number> = Effect.gen({ self: this }, function* () {
    const step = (this.#step ??= yield* Schedule.toStep(this.#schedule))
    const now = yield* Effect.clockWith((clock) => clock.currentTimeMillis)
    const [, pause] = yield* Effect.orDie(step(now, undefined))
    return Duration.toMillis(pause)
  })

  /** Advances the schedule, and sleeps for its next pause. */
  readonly sleep: Effect.Effect<void> = Effect.flatMap(this.nextMillis, (millis) =>
    millis > 0 ? Effect.sleep(millis) : Effect.void,
  )

  /** Goes back to the schedule's first pause. */
  reset(): void {
    this.#step = undefined
  }
}
