/** Carries out the machine's actions for a pause, and lets an executor wait for its end. */
import { describeLongRetry } from "@acp-lifetime/shared/describePause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Content from "../../../Content.ts"
import type { Failure, Of } from "../../../SessionEvent.ts"
import * as WallClock from "../../../WallClock.ts"
import { continuation } from "../../continuation.ts"
import { waitsAtLimit } from "../../machine/pause.ts"
import type { Fact } from "../../machine/protocol.ts"
import { isHeld } from "../../machine/state.ts"
import type { Runtime } from "../runtime.ts"
import { longestWait } from "../state/limitPause.ts"
import type { RunningTurn } from "../state/runningTurn.ts"
import { Submission } from "../state/submission.ts"

const now = ({ services }: Runtime): number => Context.get(services.context, Clock.Clock).currentTimeMillisUnsafe()

/** Starts the timer that ends the current pause, unless that waits for the user. */
export function startPauseTimer(runtime: Runtime): void {
  const { machine, pause } = runtime
  const until = pause.current?.until
  if (until === undefined) return machine.cancel("pause")
  const resume: Fact = { _tag: "Resume" }
  // The clock may have been set back since the record was written.
  const run = Effect.map(WallClock.sleep(Math.min(until - now(runtime), longestWait)), () => {
    pause.countAttempt()
    return resume
  })
  machine.start({ run, ifItDies: () => resume }, "pause")
}

/** Queues the round that takes up a goal of the backend's again, unless the turn that was cut short will do that. */
function queueGoalRound(runtime: Runtime, { resume: command }: NonNullable<Failure["haltedGoal"]>): void {
  const { state } = runtime.machine
  if (state.disconnected || (!command && isHeld(state)) || runtime.queued.some(({ request }) => request.round)) return
  const request = {
    ...(command ? { content: [], command } : { content: continuation }),
    round: { of: "goal", number: 1 },
  } as const
  runtime.enqueue(new Submission(crypto.randomUUID(), request, { _tag: "Submitted", parentSpan: undefined }))
}

/** Tells the machine, just before it hears of a limit, if the running turn has been left to run since it began. */
export function noteIfLeftToRun(runtime: Runtime): void {
  const { turn, supervisors, machine } = runtime
  if (turn && supervisors.isLeftToRun(turn.id)) machine.dispatch({ _tag: "LeftToRun" }, () => runtime.turn === turn)
}

/** Performs `Pause`. A plain prompt that was sent to try at once fails, so that its user does not wait for hours. */
export function beginPause(runtime: Runtime, failure: Failure): void {
  const { pause, machine } = runtime
  for (const id of pause.takeAwaited()) machine.dispatch({ _tag: "StillAtLimit", id, failure })
  if (failure.haltedGoal) queueGoalRound(runtime, failure.haltedGoal)
  pause.begin(failure, now(runtime))
  startPauseTimer(runtime)
}

/** A backend may wait for many minutes before its own next attempt. That is no pause, but the user must know why nothing happens. */
export function remarkOnRetry(runtime: Runtime, retry: Of<"RetryScheduled">): void {
  const text = describeLongRetry(retry, now(runtime))
  if (text) runtime.audience.publish({ _tag: "Remark", sessionId: runtime.info.id, text })
}

/** Performs `EndPause`. */
export function endPause(runtime: Runtime): void {
  runtime.machine.cancel("pause")
  runtime.pause.end()
  runtime.showPause()
}

/** Performs `Continue`. A prompt that the model never read is sent as it was. */
export function continueTurn(runtime: Runtime, turn: RunningTurn): void {
  const { services, info, machine } = runtime
  const inputId = services.backend.inputId(info.id, crypto.randomUUID())
  const unread = turn.kind === "prompt" && !turn.inHistory ? turn.submission?.request.content : undefined
  const content = unread === undefined ? continuation : Content.from(unread)
  turn.addMessage(inputId, content, turn.kind === "command" ? "executor" : "user")
  machine.dispatch({ _tag: "Continued", inputId }, () => runtime.turn === turn)
}

/** Pauses the running turn at the limit that its child has met, and returns at the reset. It gives false if the turn does not wait. */
export const waitOutChildLimit = Effect.fnUntraced(function* (
  runtime: Runtime,
  turn: RunningTurn,
  { haltedGoal: _, ...failure }: Failure,
): Effect.fn.Return<boolean> {
  const { machine } = runtime
  noteIfLeftToRun(runtime)
  if (!waitsAtLimit(machine.state)) return false
  yield* machine.until(({ cycle }) => cycle !== "working" || runtime.turn !== turn || turn.isStopped)
  machine.dispatch({ _tag: "ChildAtLimit", failure }, () => runtime.turn === turn)
  return yield* waitOutPause(runtime)
})

/** Waits while a pause holds the running turn, and returns whether one did. */
export const waitOutPause = Effect.fnUntraced(function* ({ machine }: Runtime): Effect.fn.Return<boolean> {
  yield* machine.until(() => true)
  if (!isHeld(machine.state)) return false
  yield* machine.until((state) => !isHeld(state))
  return true
})
