/** Lets a plugin do all that it can at one time of the test's clock, before that clock moves on. */
import * as Timers from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"

/** After this many tasks in a row the event loop gets a turn, so that a loop with no pause cannot hang the test. */
const longestRun = 500
/** A plugin that is still busy after this many turns of the event loop is taken to be in a loop with no pause. */
const mostTurns = 5

export interface PluginScheduler {
  readonly scheduler: Scheduler.Scheduler
  /** Waits until the scheduler has no task left and all pending Promise callbacks have run, or for `mostTurns`. */
  readonly idle: Effect.Effect<void>
}

/**
 * `TestClock.adjust` gives woken fibers one turn of the event loop, which is too little for a whole cycle. This
 * scheduler runs its tasks as microtasks, so they all fit into that turn.
 */
export const makeScheduler = (): PluginScheduler => {
  const pending = new Set<() => void>()
  let run = 0
  const scheduler = new Scheduler.MixedScheduler("async", (task) => {
    const start = (): void => {
      if (pending.delete(start)) task()
    }
    pending.add(start)
    if (run++ === 0) setImmediate(() => (run = 0))
    if (run < longestRun) queueMicrotask(start)
    else setImmediate(start)
    return () => void pending.delete(start)
  })
  const idle = Effect.promise(async () => {
    for (let turn = 0; turn < mostTurns; turn++) {
      // Node runs every microtask before an immediate, and that includes the callbacks of a plugin's Promises.
      await Timers.setImmediate()
      if (pending.size === 0) return
    }
  })
  return { scheduler, idle }
}
