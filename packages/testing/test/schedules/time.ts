/** `TestClock`, moved from one timer to the next, and only when nothing else can run. Times are therefore exact. */
import { setImmediate as nextTurn } from "node:timers/promises"
import { Clock, Context, Duration, Effect, Scheduler } from "effect"
import { TestClock } from "effect/testing"

/** Longer than any chain of deadlines, and than all the work that a schedule can ask for. */
export const patience = 600_000

export interface Time {
  /** Run the agent with these. */
  readonly services: Context.Context<never>
  readonly now: () => number
  /** Runs everything that does not wait for the clock. */
  readonly settle: Effect.Effect<void>
  /** `done` is asked whenever all has settled, and ends the wait early. */
  readonly pass: (millis: number, done: () => boolean) => Effect.Effect<void>
}

export const makeTime = Effect.gen(function* () {
  const clock = yield* TestClock.make()
  yield* clock.adjust(0)
  const now = (): number => clock.currentTimeMillisUnsafe()
  const timers = new Set<{ readonly at: number }>()
  let tasks = 0

  const scheduler = new Scheduler.MixedScheduler("async", (run) => {
    let waiting = true
    const over = (): void => {
      if (waiting) tasks--
      waiting = false
    }
    tasks++
    setImmediate(() => {
      if (!waiting) return
      over()
      run()
    })
    return over
  })

  const sleep = (duration: Duration.Duration): Effect.Effect<void> =>
    Effect.suspend(() => {
      const timer = { at: now() + Duration.toMillis(duration) }
      timers.add(timer)
      return Effect.ensuring(
        clock.sleep(duration),
        Effect.sync(() => timers.delete(timer)),
      )
    })

  const settle = Effect.promise(async () => {
    do await nextTurn()
    while (tasks > 0)
  })

  const pass = Effect.fnUntraced(function* (millis: number, done: () => boolean) {
    const until = now() + millis
    yield* settle
    while (!done() && now() < until) {
      yield* clock.setTime(Math.min(until, ...Array.from(timers, ({ at }) => at)))
      yield* settle
    }
  })

  const services = Context.make(Clock.Clock, { ...clock, sleep }).pipe(Context.add(Scheduler.Scheduler, scheduler))
  return { services, now, settle, pass } satisfies Time
})
