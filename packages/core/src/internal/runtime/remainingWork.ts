/** What a runtime does without an attachment, and when it has nothing left to do. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { within } from "../calls.ts"
import { cycleRuns, owesStop, stopsAreAnswered } from "../machine/state.ts"
import type { Runtime } from "./runtime.ts"

/** How often a runtime that waits for background work alone asks the backend whether there still is any. */
const backgroundCheck = "30 seconds"

/** Ends the turn and the queue, unless the turn is a command that asked to go on without a client. */
export function disconnect({ machine, turn }: Runtime): void {
  const turnContinues = turn?.executor?._tag === "Host" && turn.executor.command.onDisconnect === "continue"
  machine.dispatch({ _tag: "Disconnected", turnContinues })
}

/** Whether the runtime still has work to do. After a disconnect, only the work that this runtime began counts. */
export function hasWork({ machine: { state }, requests, isKeptAlive }: Runtime): boolean {
  const isBusy = state.activity._tag !== "Idle" || state.gate._tag !== "Open" || state.queue.length > 0
  if (isBusy || !stopsAreAnswered(state) || owesStop(state)) return true
  return !state.disconnected && (cycleRuns(state) || !requests.isEmpty || isKeptAlive)
}

/**
 * Whether a subagent or a shell has yet to report back to a session whose work goes on without a client. It gives
 * `undefined` if the backend does not say by the deadline.
 */
export const hasBackgroundWork = (
  { services, info, machine }: Runtime,
  deadline: Duration.Input,
): Effect.Effect<boolean | undefined> =>
  Effect.suspend(() => {
    const { history, whenUnattended } = services
    if (!history || whenUnattended === "disconnect" || machine.state.disconnected) return Effect.succeed(false)
    return history.activity(info.id).pipe(
      within(deadline, "say what is running"),
      Effect.match({
        onSuccess: ({ running, background }) => running || background,
        onFailure: ({ reason }) => (reason === "not-found" ? false : undefined),
      }),
    )
  })

/**
 * Waits until the runtime has nothing left to do, in the background or otherwise, or until `isOver` is true. With
 * `needsClue`, the backend is asked about the background only if something in the session points to such work.
 */
export const untilAtRest = Effect.fnUntraced(function* (
  runtime: Runtime,
  { isOver = () => false, needsClue = false }: { readonly isOver?: () => boolean; readonly needsClue?: boolean },
): Effect.fn.Return<void> {
  const { machine, services } = runtime
  while (true) {
    yield* machine.until(() => isOver() || !hasWork(runtime))
    const ask = hasBackgroundWork(runtime, services.limits.callDeadline)
    if (isOver() || !(yield* needsClue ? runtime.backgroundClues.check(ask) : ask)) return
    yield* Effect.timeoutOption(
      machine.until(() => isOver() || hasWork(runtime)),
      backgroundCheck,
    )
  }
})

/** Waits until the runtime has an attachment again, or has nothing left to do. */
export const attendedOrDone = (runtime: Runtime): Effect.Effect<void> =>
  untilAtRest(runtime, { isOver: () => runtime.attachments.size > 0 })
