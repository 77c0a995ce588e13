/**
 * Waits and measurements that count the time during which the machine was asleep. A timer stands still during a suspend,
 * so `Effect.sleep("8 hours")` on a laptop can last for days. Use this module for a wait that a person reads off a clock.
 * Keep `Effect.timeout` for a deadline on another process, which was asleep for just as long.
 *
 * @example
 * ```ts
 * import { WallClock } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const remind = Effect.andThen(WallClock.sleep("8 hours"), Effect.log("Time for the report"))
 * ```
 */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"

/** How often a wait looks at the time of day, which bounds how late it ends after a suspend. */
const checkEveryMillis = 30_000

/**
 * Starts a stopwatch, and returns the function that reads it in milliseconds. The reading includes any suspend, and does
 * not go down when the time of day is set back.
 */
export const stopwatch: Effect.Effect<() => number> = Clock.clockWith((clock) =>
  Effect.sync(() => {
    const startedAt = clock.currentTimeMillisUnsafe()
    const startedAtMonotonic = clock.monotonicTimeNanosUnsafe()
    return () =>
      Math.max(
        clock.currentTimeMillisUnsafe() - startedAt,
        Number(clock.monotonicTimeNanosUnsafe() - startedAtMonotonic) / 1e6,
      )
  }),
)

/** Waits for the duration. If that runs out while the machine sleeps, the wait ends within 30 seconds of waking. */
export const sleep = Effect.fnUntraced(function* (duration: Duration.Input): Effect.fn.Return<void> {
  const total = Duration.toMillis(duration)
  const elapsed = yield* stopwatch
  for (let left = total; left > 0; left = total - elapsed()) {
    yield* Effect.sleep(Math.min(Math.ceil(left), checkEveryMillis))
  }
})
