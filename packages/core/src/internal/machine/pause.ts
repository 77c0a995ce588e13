/**
 * The rules of a pause. A cycle that ends at a usage limit pauses the session, so that no turn leaves the queue. If the
 * user has left the running turn to run, that turn stays open, and gets one more message when the pause ends. Any other
 * turn fails. The runtime decides how long a pause lasts.
 */
import type { Failure } from "../../SessionEvent.ts"
import type { Outcome } from "../../Turn.ts"
import { type Draft, goOnWithout, updateTurn } from "./draft.ts"
import type { FactOf } from "./protocol.ts"
import { isHeld, type State, turnOf } from "./state.ts"
import { executorIsBusy } from "./turn.ts"

/** The failure of work that has ended at a provider's quota or rate limit. */
export const limitIn = (outcome: Outcome | undefined): Failure | undefined =>
  outcome?._tag === "Failed" && outcome.failure.code === "usage-limit" ? outcome.failure : undefined

/** Whether the running turn would wait at a usage limit. A turn with a queue behind it is the first of that queue. */
export const waitsAtLimit = ({ activity, queue }: State): boolean =>
  activity._tag === "Running" &&
  activity.turn.purpose.kind !== "wake" &&
  (activity.turn.isLeftToRun || queue.some(({ _tag }) => _tag !== "Cut"))

/** Whether the session is paused, and no turn in it depends on the backend now. */
export const isAtRest = (state: State): boolean => state.isPaused && (state.activity._tag === "Idle" || isHeld(state))

/** Makes the running turn wait at a usage limit. */
export const leftToRun = (draft: Draft): void => updateTurn(draft, () => ({ isLeftToRun: true }))

/** Pauses the session, unless the work that met the limit had been stopped. */
export function limitReached(draft: Draft, failure: Failure): void {
  if (draft.activity._tag === "Stopping" || draft.cycle === "overdue" || draft.cycle === "overdue-interrupted") return
  if (waitsAtLimit(draft)) updateTurn(draft, () => ({ isLeftToRun: true, continuation: "owes" }))
  draft.isPaused = true
  draft.actions.push({ _tag: "Pause", failure })
}

/** The turn waits at the limit of its child as it would at its own. While the session's own cycle works, nothing pauses. */
export function childAtLimit(draft: Draft, { failure }: FactOf<"ChildAtLimit">): void {
  if (waitsAtLimit(draft) && !isHeld(draft) && draft.cycle !== "working") limitReached(draft, failure)
}

/** Ends the pause, if there is one. An executor that is still running goes on with its turn by itself. */
export function endPause(draft: Draft): void {
  if (!draft.isPaused) return
  draft.isPaused = false
  const turn = turnOf(draft)
  if (turn && executorIsBusy(turn)) updateTurn(draft, () => ({ continuation: "none" }))
  draft.actions.push({ _tag: "EndPause" })
}

/** Adds the message that continues the turn. For a prompt it takes the place of the prompt's own message. */
export function continued(draft: Draft, { inputId }: FactOf<"Continued">): void {
  const { activity } = draft
  if (activity._tag !== "Running" || activity.turn.continuation !== "asked") return goOnWithout(draft, [inputId])
  updateTurn(draft, ({ purpose, inputs }) => ({
    purpose: purpose.kind === "prompt" ? { kind: "prompt", inputId, phase: "unseen" } : purpose,
    inputs: { ...inputs, unsent: [inputId, ...inputs.unsent] },
    latestCycle: undefined,
    continuation: "none",
  }))
}
