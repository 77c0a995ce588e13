/** Lets a plugin do all that it can at one time of the test's clock, before that clock moves on. */
import * as Scheduler from "effect/Scheduler"

/** After this many tasks in a row the event loop gets a turn, so that a loop with no pause cannot hang the test. */
const longestRun = 500

/**
 * `TestClock.adjust` gives woken fibers one turn of the event loop, which is too little for a whole cycle. This
 * scheduler runs its tasks as microtasks, so they all fit into that turn.
 */
export const makeScheduler = (): Scheduler.Scheduler => {
  let run = 0
  return new Scheduler.MixedScheduler("async", (task) => {
    let cancelled = false
    const start = (): void => {
      if (!cancelled) task()
    }
    if (run++ === 0) setImmediate(() => (run = 0))
    if (run < longestRun) queueMicrotask(start)
    else setImmediate(start)
    return () => {
      cancelled = true
    }
  })
}
