/**
 * The turn machine: the rules of a session's turns, as a pure function. A transition first records what has happened,
 * and then does whatever has become possible. The rules themselves are in `turn`, `stop`, `queue`, `pause` and `stream`.
 */
import { wakePrefix } from "../turnIds.ts"
import { type Draft, dropQueued, endTurn, goOnWithout, updateInputs, updateTurn } from "./draft.ts"
import * as Pause from "./pause.ts"
import type { Action, Fact, FactOf } from "./protocol.ts"
import * as Queue from "./queue.ts"
import { cycleRuns, failed, owesStop, type State, stopped, takesSteers, turnOf } from "./state.ts"
import * as Stop from "./stop.ts"
import * as Stream from "./stream.ts"
import { advanceTurn, executorMovedOn, sendFailed, startTurn } from "./turn.ts"

function disconnected(draft: Draft, { turnContinues }: FactOf<"Disconnected">): void {
  const { activity } = draft
  draft.disconnected = true
  dropQueued(draft, stopped("disconnect"))
  if (activity._tag === "Running" && !turnContinues) endTurn(draft, activity.turn, stopped("disconnect"))
}

function barrierFailed(draft: Draft, { failure }: FactOf<"BarrierFailed">): void {
  if (draft.barrier !== "asked") return
  draft.barrier = "none"
  // While a cycle runs, a failed barrier does no harm, because a new barrier is requested when that cycle ends.
  if (cycleRuns(draft)) return
  if (draft.activity._tag === "Idle") return dropQueued(draft, failed(failure), (queued) => queued === draft.queue[0])
  Stop.backendIsLost(draft, turnOf(draft)?.verdict ?? failed(failure))
}

function strandedWithdrawn(draft: Draft, { earlierOutcome }: FactOf<"StrandedWithdrawn">): void {
  // A cycle may have read the inputs just before they were withdrawn, and only a new barrier would show that.
  draft.barrier = "none"
  updateInputs(draft, () => ({ withdrawal: "done" }))
  updateTurn(draft, ({ inHistory, verdict }) => ({ verdict: inHistory ? verdict : (earlierOutcome ?? verdict) }))
}

function record(draft: Draft, fact: Fact): void {
  switch (fact._tag) {
    case "Enqueue":
      draft.queue = [...draft.queue, fact.queued]
      return
    case "Replace":
      draft.queue = draft.queue.map((queued) => (queued.id === fact.queued.id ? fact.queued : queued))
      return
    case "Move":
      return Queue.move(draft, fact)
    case "AddInput":
      if (!takesSteers(draft)) return goOnWithout(draft, [fact.inputId])
      return updateInputs(draft, ({ unsent }) => ({ unsent: [...unsent, fact.inputId] }))
    case "Stop":
      return Stop.stop(draft, fact)
    case "CancelRequest":
      return Stop.cancelRequest(draft, fact.id)
    case "NotStored":
    case "StillAtLimit":
      return dropQueued(draft, failed(fact.failure), ({ id }) => id === fact.id)
    case "LeftToRun":
      return Pause.leftToRun(draft)
    case "ChildAtLimit":
      return Pause.childAtLimit(draft, fact)
    case "Resume":
      return Pause.endPause(draft)
    case "CutOver":
      return Queue.cutOver(draft, fact)
    case "Disconnected":
      return disconnected(draft, fact)
    case "Attached":
      draft.disconnected = false
      return

    case "Opened":
      return Stream.opened(draft, fact)
    case "Admitted":
      return Stream.admitted(draft, fact)
    case "Delivered":
      return Stream.delivered(draft, fact)
    case "Withdrawn":
      return Stream.withdrawn(draft, fact)
    case "CycleStarted":
      return Stream.cycleStarted(draft, fact)
    case "Worked":
      return Stream.worked(draft)
    case "CycleEnded":
      return Stream.cycleEnded(draft, fact)
    case "Resynced":
      return Stream.resynced(draft, fact)
    case "Unavailable":
      // Paused work needs no backend yet, and that may be back by the reset.
      if (Pause.isAtRest(draft)) return
      dropQueued(draft, failed(fact.failure))
      return Stop.backendIsLost(draft, failed(fact.failure))

    case "Sent":
      updateInputs(draft, () => ({ sending: undefined }))
      return Stop.haltAgain(draft)
    case "Continued":
      return Pause.continued(draft, fact)
    case "SendFailed":
      sendFailed(draft, fact)
      return fact.uncertain ? Stop.haltAgain(draft) : undefined
    case "StrandedWithdrawn":
      return strandedWithdrawn(draft, fact)
    case "ExecutorReturned":
    case "ExecutorFinished":
      return executorMovedOn(draft, fact)
    case "BarrierReached":
      if (draft.barrier === "asked") draft.barrier = fact.mark
      return
    case "BarrierFailed":
      return barrierFailed(draft, fact)
    case "Announced":
      return Stop.announced(draft, fact)
    case "Halted":
      return Stop.halted(draft, fact)
    case "DeadlinePassed":
      if (draft.activity._tag === "Stopping") Stop.leaveStopToCleanup(draft, draft.activity)
      return
    case "CleanedUp":
      return Queue.cleanedUp(draft, fact)
    case "CleanupFailed":
      return Queue.cleanupFailed(draft, fact)
    case "CleanupIsDue":
      draft.cleanupIsDue ||= owesStop(draft)
      return
  }
}

function advance(draft: Draft): void {
  // Work that the backend has begun by itself tries the provider anyway, and its end shows whether the limit still holds.
  if (draft.cycle === "working") Pause.endPause(draft)
  if (draft.activity._tag === "Running") advanceTurn(draft, draft.activity.turn)
  else if (draft.activity._tag === "Stopping") Stop.advanceStop(draft, draft.activity)
  if (draft.activity._tag === "Idle" && draft.cycle === "working" && !draft.disconnected) {
    startTurn(draft, `${wakePrefix}${draft.latestStart}.${++draft.wakeCount}`, { kind: "wake" }, true)
  }
  if (Stop.wakeHoldsUpStop(draft)) {
    Stop.stopAgain(draft)
    return advance(draft)
  }
  Queue.refuseCutsBehindTurns(draft)
  if (draft.activity._tag === "Idle" && draft.gate._tag === "Open" && draft.announcementsUnderWay === 0) {
    Queue.advanceQueue(draft)
  }
}

/** Gives the state after `fact`, and the actions that the runtime must perform, in order. */
export function transition(state: State, fact: Fact): readonly [State, ReadonlyArray<Action>] {
  const draft: Draft = { ...state, actions: [] }
  record(draft, fact)
  advance(draft)
  const { actions, ...next } = draft
  return [next, actions]
}
