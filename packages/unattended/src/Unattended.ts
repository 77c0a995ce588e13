/**
 * All that lets a user walk away from a session: loops, budgets, goals, jobs, and the commands that reach them from any editor.
 *
 * These Layers use only public services, so a Layer of yours can do the same. It follows sessions with `Sessions.observe`, and
 * uses an observed session's `beginWork` to stay at work between turns and its `supervise` to refuse turns or count model calls.
 * `History.onFork` gives a fork its own records, and `WallClock.sleep` waits for a time that includes a suspend.
 *
 * @example
 * ```ts
 * import { Lifetime, Unattended } from "acp-lifetime"
 * import { Layer } from "effect"
 *
 * // This still needs a backend.
 * const services = Unattended.layer().pipe(Layer.provideMerge(Lifetime.layer))
 * ```
 */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Budgets from "./Budgets.ts"
import type { CommandExecutor } from "@acp-lifetime/core/CommandExecutor"
import * as Goals from "./Goals.ts"
import type { History } from "@acp-lifetime/core/History"
import type { InterruptionIntent } from "@acp-lifetime/core/InterruptionIntent"
import { Journal, type JournalError } from "@acp-lifetime/core/Journal"
import { cancelStoredJob } from "./internal/jobs/stored.ts"
import { StoredGoal } from "./internal/libraryGoal.ts"
import * as Jobs from "./Jobs.ts"
import * as Loops from "./Loops.ts"
import * as SessionCommands from "./SessionCommands.ts"
import type { Sessions } from "@acp-lifetime/core/Sessions"

/** The settings of the layers that have any. */
export interface Options<R = never> {
  readonly budgets?: Budgets.Options | undefined
  readonly goals?: Goals.Options<R> | undefined
  readonly jobs?: Jobs.Options<Exclude<R, Scope.Scope>> | undefined
}

/** `Loops`, `Budgets`, `Goals`, `Jobs` and `SessionCommands` together. */
export const layer = <R = never>(
  options: Options<R> = {},
): Layer.Layer<
  Loops.Loops | Budgets.Budgets | Goals.Goals | Jobs.Jobs,
  never,
  Sessions | History | Journal | CommandExecutor | InterruptionIntent | Exclude<R, Scope.Scope>
> =>
  SessionCommands.layer.pipe(
    Layer.provideMerge(Jobs.layer(options.jobs)),
    Layer.provideMerge(Goals.layer(options.goals)),
    Layer.provideMerge(Budgets.layer(options.budgets)),
    Layer.provideMerge(Loops.layer),
  )

/** Does to the journal of a session that has no runtime what a stop would do: it ends the loops and the job, and pauses the goal. */
export const stopStored = Effect.fnUntraced(function* (
  sessionId: string,
): Effect.fn.Return<void, JournalError, Journal> {
  const journal = yield* Journal
  yield* journal.write(sessionId, "loops", undefined)
  yield* cancelStoredJob(sessionId)
  const stored = yield* journal.read(sessionId, "goal")
  if (Schema.is(StoredGoal)(stored) && stored.goal.status === "active") {
    yield* journal.write(sessionId, "goal", { ...stored, goal: { ...stored.goal, status: "paused" } })
  }
})
