/**
 * The rules for facts from the event stream. They track each input and the running cycle, and stop work that is fenced.
 */
import { type Draft, noteLeftIntake, goOnWithout, updateInputs, updateTurn } from "./draft.ts"
import { limitIn, limitReached } from "./pause.ts"
import type { FactOf } from "./protocol.ts"
import { startQueued } from "./queue.ts"
import { failed, failureBeingPassedOver, owesStop, turnOf } from "./state.ts"
import { cancelRequest, haltAgain, stopAgain } from "./stop.ts"
import { unreadPromptOf } from "./turn.ts"

/** Takes over what an earlier host left: a running cycle, inputs in the intake, a staged rollback, an unconfirmed stop. */
export function opened(draft: Draft, fact: FactOf<"Opened">): void {
  draft.latestStart = fact.latestStart
  draft.cycle = fact.cycle
  draft.queue = [...draft.queue, ...fact.queue]
  draft.latestTurnIsForeign = fact.cycleIsForeign
  draft.isPaused = fact.isPaused === true
  draft.cleanup = { ...draft.cleanup, withdraw: fact.leftInIntake, clearStage: fact.staged }
  if (fact.stopIsUnconfirmed && fact.stopsBackground) {
    draft.cleanup = { ...draft.cleanup, interrupt: "cycle and background" }
    draft.cleanupIsDue = true
  }
  const [first, ...rest] = draft.queue
  if (first?._tag === "Command" && first.isRunning) {
    draft.queue = rest
    startQueued(draft, first)
    if (fact.stopIsUnconfirmed && first.begunBy === "this host") cancelRequest(draft, first.id)
    return
  }
  // A cycle that was started for one of those inputs must be seen to end before that input is sent again.
  draft.streamMayLag ||= fact.leftInIntake.length > 0
  if (!fact.stopIsUnconfirmed) return
  draft.resumptionIsFenced = true
  draft.stoppedInputs = fact.leftInIntake
  draft.cleanupIsDue = true
  if (fact.cycle === "none") return
  draft.cycle = "overdue"
  draft.streamMayLag = true
  if (!fact.stopsBackground) draft.cleanup = { ...draft.cleanup, interrupt: "cycle" }
}

/** An input has entered the intake. */
export function admitted(draft: Draft, { inputId, origin, turnId, sender }: FactOf<"Admitted">): void {
  // A fence lasts until the user's next message, through whichever host it comes.
  if (sender === "another host") draft.commandIsFenced = draft.resumptionIsFenced = false
  const turn = turnOf(draft)
  if (!turn) return
  const { purpose } = turn
  if (purpose.kind === "prompt" && unreadPromptOf(turn) === inputId) {
    updateTurn(draft, () => ({ purpose: { ...purpose, phase: "in-intake" } }))
  }
  updateInputs(draft, ({ unseen }) => ({ unseen: unseen.filter((id) => id !== inputId) }))
  if (turn.inputs.unread.includes(inputId)) return
  // A wake may be the turn of another host. A stop must then withdraw that host's steers too.
  const belongsToTurn =
    turnId === undefined
      ? purpose.kind === "command" && origin !== "background"
      : turnId === turn.id || purpose.kind === "wake"
  if (!belongsToTurn) return
  updateInputs(draft, ({ fromBackend }) => ({ fromBackend: [...fromBackend, inputId] }))
  haltAgain(draft)
}

/** Whether a message that was delivered outside any turn continues work that the user has stopped. */
function runsIntoFence(draft: Draft, { origin, sender }: FactOf<"Delivered">): boolean {
  if (sender === "another host" || (origin !== "user" && origin !== "synthetic")) return false
  // Until the stop has been announced, it is not known whether a message with no sender is from a command that ignores it.
  const mayBeOwn = sender === "this host" || (sender === "unknown" && draft.announcementsUnderWay > 0)
  return draft.commandIsFenced || (draft.resumptionIsFenced && (origin === "synthetic" || mayBeOwn))
}

/** The codes of a cycle that ended because the backend, or a process that it runs, died. */
const deaths = new Set(["unavailable", "agent-unavailable"])

/**
 * Fails a turn that goes on after the backend died under it. The model may have lost the prompt, so a later cycle that
 * completes does not complete the turn. A command's executor is given each cycle's outcome, and decides for itself.
 */
function keepDeath(draft: Draft): void {
  const failure = failureBeingPassedOver(draft)
  if (!failure || !deaths.has(failure.code) || turnOf(draft)?.purpose.kind === "command") return
  const message = `The reply broke off, so the work may be unfinished. ${failure.message}`
  updateTurn(draft, () => ({ verdict: failed({ code: "broke-off", message }) }))
}

/** A cycle has read an input. */
export function delivered(draft: Draft, fact: FactOf<"Delivered">): void {
  const { inputId, origin, sender } = fact
  if (origin !== "control") keepDeath(draft)
  const turn = turnOf(draft)
  const isOfTurn =
    turn !== undefined && (turn.inputs.unread.includes(inputId) || turn.inputs.fromBackend.includes(inputId))
  if (isOfTurn && !turn.inHistory && (origin === "user" || origin === "synthetic")) {
    updateTurn(draft, () => ({ inHistory: true }))
    draft.actions.push({ _tag: "EnteredHistory", id: turn.id, inputId })
  }
  if (turn && unreadPromptOf(turn) === inputId) {
    updateTurn(draft, () => ({
      purpose: { kind: "prompt", inputId, phase: "read" },
      verdict: undefined,
      continuation: "none",
    }))
  }
  const isOfStoppedTurn = sender !== "another host" && draft.stoppedInputs.includes(inputId)
  draft.stoppedInputs = draft.stoppedInputs.filter((id) => id !== inputId)
  noteLeftIntake(draft, [inputId])
  if (draft.cycle === "empty" && origin !== "control") draft.cycle = "working"
  if (sender === "another host" && (!turn || turn.purpose.kind === "wake")) draft.latestTurnIsForeign = true

  // The cycle holds the stopped work, even if it read a report or another host's prompt first and so began a wake.
  if (isOfStoppedTurn && draft.activity._tag !== "Stopping") return stopAgain(draft)
  if (draft.activity._tag !== "Idle") return
  if (runsIntoFence(draft, fact)) return stopAgain(draft)
  if (origin === "user" && draft.cycle === "working") {
    // A user has started new work elsewhere. An earlier stop that is repeated now would hit that work.
    draft.resumptionIsFenced = false
    draft.cleanup = { ...draft.cleanup, announce: undefined, interrupt: "nothing" }
  }
}

/** An input has left the intake unread. */
export function withdrawn(draft: Draft, { inputId }: FactOf<"Withdrawn">): void {
  const turn = turnOf(draft)
  // An input that is sent again, as after a restart, may overtake the news that its earlier copy was withdrawn.
  if (turn?.inputs.unseen.includes(inputId)) return
  if (turn?.inputs.unread.includes(inputId)) goOnWithout(draft, [inputId])
  // If this turn did not withdraw its own prompt, then another client did.
  if (turn && unreadPromptOf(turn) === inputId && turn.inputs.withdrawal === "none") {
    updateTurn(draft, () => ({ latestCycle: { _tag: "Interrupted", reason: "user" } }))
  }
  noteLeftIntake(draft, [inputId])
}

/** The backend has started a cycle. */
export function cycleStarted(draft: Draft, { at }: FactOf<"CycleStarted">): void {
  draft.latestStart = Math.max(draft.latestStart, at)
  if (draft.cycle !== "working") draft.cycle = "empty"
  haltAgain(draft)
}

/**
 * The cycle has produced output. A cycle that produces output without having read an input is resuming earlier work.
 */
export function worked(draft: Draft): void {
  if (draft.cycle !== "empty") return
  keepDeath(draft)
  draft.cycle = "working"
  if (draft.resumptionIsFenced && draft.activity._tag === "Idle") stopAgain(draft)
}

/** The backend's cycle is over. */
export function cycleEnded(draft: Draft, { outcome }: FactOf<"CycleEnded">): void {
  const limit = limitIn(outcome)
  if (limit) limitReached(draft, limit)
  const counts = draft.cycle === "working" || outcome._tag !== "Completed"
  updateTurn(draft, ({ latestCycle }) => ({ latestCycle: counts ? outcome : (latestCycle ?? outcome) }))
  updateInputs(draft, ({ unread }) => ({ mayBeStranded: unread.length > 0 }))
  const backendDied = outcome._tag === "Failed" && outcome.failure.code === "unavailable"
  draft.cycle = backendDied ? "backend-died" : "none"
  if (backendDied && draft.activity._tag === "Stopping") draft.resumptionIsFenced = true
}

/** The stream is back after a gap, so a stop that could not reach the backend is repeated now. */
export function resynced(draft: Draft, { started }: FactOf<"Resynced">): void {
  draft.latestStart = Math.max(draft.latestStart, started)
  draft.cleanupIsDue ||= owesStop(draft)
  updateInputs(draft, ({ unread }) => ({ mayBeStranded: unread.length > 0 }))
}
