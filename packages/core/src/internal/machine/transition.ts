/**
 * The turn machine: the rules of a session's turns, as a pure function. A transition first records what has happened,
 * and then does whatever has become possible. The rules themselves are in `turn`, `stop`, `queue` and `stream`.
 */
import { wakePrefix } from "../turnIds.ts"
import { type Draft, dropQueued, endTurn, release, updateInputs, updateTurn } from "./draft.ts"
import type { Action, Input, InputOf } from "./protocol.ts"
import * as Queue from "./queue.ts"
import { cycleRuns, failed, owesStop, type State, stopped, takesSteers, turnOf } from "./state.ts"
import * as Stop from "./stop.ts"
import * as Stream from "./stream.ts"
import { advanceTurn, executorMovedOn, sendFailed, startTurn } from "./turn.ts"

function disconnected(draft: Draft, { turnContinues }: InputOf<"Disconnected">): void {
  const { activity } = draft
  draft.disconnected = true
  dropQueued(draft, stopped("disconnect"))
  if (activity._tag === "Running" && !turnContinues) endTurn(draft, activity.turn, stopped("disconnect"))
}

function barrierFailed(draft: Draft, { failure }: InputOf<"BarrierFailed">): void {
  if (draft.barrier !== "asked") return
  draft.barrier = "none"
  // While a cycle runs nothing is lost: a new barrier is asked for when that cycle ends.
  if (cycleRuns(draft)) return
  if (draft.activity._tag === "Idle") return dropQueued(draft, failed(failure), (queued) => queued === draft.queue[0])
  Stop.abandon(draft, turnOf(draft)?.verdict ?? failed(failure))
}

function strandedWithdrawn(draft: Draft, { earlierOutcome }: InputOf<"StrandedWithdrawn">): void {
  // A cycle may have read the inputs just before they were withdrawn, and only a new barrier would show that.
  draft.barrier = "none"
  updateInputs(draft, () => ({ withdrawal: "done" }))
  updateTurn(draft, ({ inHistory, verdict }) => ({ verdict: inHistory ? verdict : (earlierOutcome ?? verdict) }))
}

function record(draft: Draft, input: Input): void {
  switch (input._tag) {
    case "Enqueue":
      draft.queue = [...draft.queue, input.queued]
      return
    case "Replace":
      draft.queue = draft.queue.map((queued) => (queued.id === input.queued.id ? input.queued : queued))
      return
    case "Move":
      return Queue.move(draft, input)
    case "Steer":
      if (!takesSteers(draft)) return release(draft, [input.inputId])
      return updateInputs(draft, ({ unsent }) => ({ unsent: [...unsent, input.inputId] }))
    case "Stop":
      return Stop.stop(draft, input)
    case "CancelRequest":
      return Stop.cancelRequest(draft, input.id)
    case "NotStored":
      return dropQueued(draft, failed(input.failure), ({ id }) => id === input.id)
    case "CutOver":
      return Queue.cutOver(draft, input)
    case "Disconnected":
      return disconnected(draft, input)
    case "Attached":
      draft.disconnected = false
      return

    case "Opened":
      return Stream.opened(draft, input)
    case "Admitted":
      return Stream.admitted(draft, input)
    case "Delivered":
      return Stream.delivered(draft, input)
    case "Withdrawn":
      return Stream.withdrawn(draft, input)
    case "CycleStarted":
      return Stream.cycleStarted(draft, input)
    case "Worked":
      return Stream.worked(draft)
    case "CycleEnded":
      return Stream.cycleEnded(draft, input)
    case "Resynced":
      return Stream.resynced(draft, input)
    case "Unavailable":
      dropQueued(draft, failed(input.failure))
      return Stop.abandon(draft, failed(input.failure))

    case "Sent":
      updateInputs(draft, () => ({ sending: undefined }))
      return Stop.haltAgain(draft)
    case "SendFailed":
      sendFailed(draft, input)
      return input.uncertain ? Stop.haltAgain(draft) : undefined
    case "StrandedWithdrawn":
      return strandedWithdrawn(draft, input)
    case "ExecutorReturned":
    case "ExecutorFinished":
      return executorMovedOn(draft, input)
    case "BarrierReached":
      if (draft.barrier === "asked") draft.barrier = input.mark
      return
    case "BarrierFailed":
      return barrierFailed(draft, input)
    case "Signalled":
      return Stop.signalled(draft, input)
    case "Halted":
      return Stop.halted(draft, input)
    case "DeadlinePassed":
      if (draft.activity._tag === "Stopping") Stop.giveUp(draft, draft.activity)
      return
    case "CleanedUp":
      return Queue.cleanedUp(draft, input)
    case "CleanupFailed":
      return Queue.cleanupFailed(draft, input)
    case "CleanupIsDue":
      draft.cleanupIsDue ||= owesStop(draft)
      return
  }
}

function advance(draft: Draft): void {
  if (draft.activity._tag === "Running") advanceTurn(draft, draft.activity.turn)
  else if (draft.activity._tag === "Stopping") Stop.advanceStop(draft, draft.activity)
  if (draft.activity._tag === "Idle" && draft.cycle === "working" && !draft.disconnected) {
    startTurn(draft, `${wakePrefix}${draft.latestStart}.${++draft.wakeCount}`, { kind: "wake" }, true)
  }
  Queue.refuseCutsBehindTurns(draft)
  if (draft.activity._tag === "Idle" && draft.gate._tag === "Open" && draft.signalsUnderWay === 0) {
    Queue.advanceQueue(draft)
  }
}

/** Gives the state after `input`, and the actions that the runtime must perform, in order. */
export function transition(state: State, input: Input): readonly [State, ReadonlyArray<Action>] {
  const draft: Draft = { ...state, actions: [] }
  record(draft, input)
  advance(draft)
  const { actions, ...next } = draft
  return [next, actions]
}
