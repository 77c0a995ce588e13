/** The working copy of the state during a transition, and the small changes to it that several rules share. */
import type { Outcome } from "../../Turn.ts"
import type { Action } from "./protocol.ts"
import { cycleRuns, idle, type Inputs, type Queued, type State, type Turn } from "./state.ts"

/** A copy of the state for the rules to change, with the actions that they have asked for so far. */
export type Draft = { -readonly [K in keyof State]: State[K] } & { readonly actions: Array<Action> }

/** Changes the running or stopping turn, if there is one. */
export function updateTurn(draft: Draft, change: (turn: Turn) => Partial<Turn>): void {
  const { activity } = draft
  if (activity._tag === "Idle" || !activity.turn) return
  draft.activity = { ...activity, turn: { ...activity.turn, ...change(activity.turn) } }
}

/** Changes the inputs of the running or stopping turn, if there is one. */
export function updateInputs(draft: Draft, change: (inputs: Inputs) => Partial<Inputs>): void {
  updateTurn(draft, ({ inputs }) => ({ inputs: { ...inputs, ...change(inputs) } }))
}

/** Tells whoever waits for these inputs that the turn goes on without them. */
export function goOnWithout(draft: Draft, inputIds: ReadonlyArray<string>): void {
  for (const inputId of inputIds) draft.actions.push({ _tag: "Release", inputId })
}

/** Notes that these inputs are no longer in the backend's intake. */
export function noteLeftIntake(draft: Draft, inputIds: ReadonlyArray<string>): void {
  const others = (ids: ReadonlyArray<string>): ReadonlyArray<string> => ids.filter((id) => !inputIds.includes(id))
  updateInputs(draft, ({ unread, unseen, fromBackend }) => ({
    unread: others(unread),
    unseen: others(unseen),
    fromBackend: others(fromBackend),
  }))
  draft.cleanup = { ...draft.cleanup, withdraw: others(draft.cleanup.withdraw) }
}

/** Leaves these inputs for the cleanup to withdraw, so that they cannot reach the next turn. */
export function withdrawLater(draft: Draft, inputIds: ReadonlyArray<string>): void {
  if (inputIds.length === 0) return
  draft.cleanup = { ...draft.cleanup, withdraw: [...new Set([...draft.cleanup.withdraw, ...inputIds])] }
  draft.cleanupIsDue = true
}

/** Makes the session idle. */
export function becomeIdle(draft: Draft): void {
  draft.activity = idle
  draft.barrier = "none"
}

/** Answers the turn, and makes the session idle. */
export function endTurn(draft: Draft, { id, inputs }: Turn, outcome: Outcome): void {
  const isStopped = draft.activity._tag === "Stopping"
  const left = isStopped ? [...inputs.unread, ...inputs.fromBackend] : inputs.unread
  withdrawLater(draft, left)
  if (isStopped) draft.stoppedInputs = [...new Set([...draft.stoppedInputs, ...left])]
  draft.actions.push({ _tag: "End", id, outcome })
  becomeIdle(draft)
}

/** Answers the queued turns that match, and takes them out of the queue. Queued cuts are not removed. */
export function dropQueued(draft: Draft, outcome: Outcome, matches: (queued: Queued) => boolean = () => true): void {
  const dropped = draft.queue.filter((queued) => queued._tag !== "Cut" && matches(queued))
  draft.queue = draft.queue.filter((queued) => !dropped.includes(queued))
  for (const { id } of dropped) draft.actions.push({ _tag: "Drop", id, outcome })
}

/** Whether the stream has shown all that the backend did up to the barrier. It asks for a barrier if there is none. */
export function streamHasCaughtUp(draft: Draft): boolean {
  if (cycleRuns(draft)) return false
  if (draft.barrier === "none") {
    draft.barrier = "asked"
    draft.actions.push({ _tag: "Barrier" })
  }
  const hasCaughtUp = draft.barrier !== "asked" && draft.latestStart >= draft.barrier
  if (hasCaughtUp) draft.workMayBeUnseen = false
  return hasCaughtUp
}
