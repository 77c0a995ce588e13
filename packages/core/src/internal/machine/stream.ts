/** What the machine makes of the event stream: where each input is, what the cycle does, and what runs into a fence. */
import { type Draft, forget, release, updateInputs, updateTurn } from "./draft.ts"
import type { InputOf } from "./protocol.ts"
import { startQueued } from "./queue.ts"
import { owesStop, turnOf } from "./state.ts"
import { beginStop, cancelRequest, haltAgain } from "./stop.ts"
import { unreadPromptOf } from "./turn.ts"

/** Takes over what an earlier host left: a running cycle, inputs in the inbox, a staged rollback, an unconfirmed stop. */
export function opened(draft: Draft, input: InputOf<"Opened">): void {
  draft.latestStart = input.latestStart
  draft.cycle = input.cycle
  draft.queue = [...draft.queue, ...input.queue]
  draft.latestTurnIsForeign = input.cycleIsForeign
  draft.cleanup = { ...draft.cleanup, withdraw: input.leftInInbox, clearStage: input.staged }
  const [first, ...rest] = draft.queue
  if (first?._tag === "Command" && first.isRunning) {
    draft.queue = rest
    startQueued(draft, first)
    if (input.stopIsUnconfirmed && first.begunBy === "this host") cancelRequest(draft, first.id)
    return
  }
  // A cycle that was started for one of those inputs must be seen to end before that input is sent again.
  draft.streamMayLag ||= input.leftInInbox.length > 0
  if (!input.stopIsUnconfirmed) return
  draft.resumptionIsFenced = true
  draft.cleanupIsDue = true
  if (input.cycle === "none") return
  draft.cycle = "abandoned"
  draft.streamMayLag = true
  draft.cleanup = { ...draft.cleanup, interrupt: "cycle" }
}

/** An input has entered the inbox. */
export function admitted(draft: Draft, { inputId, origin, turnId, sender }: InputOf<"Admitted">): void {
  // A fence lasts until the user's next message, through whichever host it comes.
  if (sender === "another host") draft.commandIsFenced = draft.resumptionIsFenced = false
  const turn = turnOf(draft)
  if (!turn) return
  const { purpose } = turn
  if (purpose.kind === "prompt" && unreadPromptOf(turn) === inputId) {
    updateTurn(draft, () => ({ purpose: { ...purpose, phase: "in-inbox" } }))
  }
  updateInputs(draft, ({ unseen }) => ({ unseen: unseen.filter((id) => id !== inputId) }))
  if (turn.inputs.unread.includes(inputId)) return
  // A wake may be the turn of another host, whose steers a stop must then take with it.
  const belongsToTurn =
    turnId === undefined
      ? purpose.kind === "command" && origin !== "background"
      : turnId === turn.id || purpose.kind === "wake"
  if (!belongsToTurn) return
  updateInputs(draft, ({ fromBackend }) => ({ fromBackend: [...fromBackend, inputId] }))
  haltAgain(draft)
}

/** Whether a message that was delivered outside any turn continues work that the user has stopped. */
function runsIntoFence(draft: Draft, { origin, sender }: InputOf<"Delivered">): boolean {
  if (origin !== "user" && origin !== "synthetic") return false
  // Until the stop has been signalled, it is not known whether a message with no sender is from a command that ignores it.
  const mayBeOwn = sender === "this host" || (sender === "unknown" && draft.signalsUnderWay > 0)
  return draft.commandIsFenced || (draft.resumptionIsFenced && (origin === "synthetic" || mayBeOwn))
}

/** A cycle has read an input. */
export function delivered(draft: Draft, input: InputOf<"Delivered">): void {
  const { inputId, origin, sender } = input
  const turn = turnOf(draft)
  const isOfTurn =
    turn !== undefined && (turn.inputs.unread.includes(inputId) || turn.inputs.fromBackend.includes(inputId))
  if (isOfTurn && !turn.inHistory && (origin === "user" || origin === "synthetic")) {
    updateTurn(draft, () => ({ inHistory: true }))
    draft.actions.push({ _tag: "EnteredHistory", id: turn.id, inputId })
  }
  if (turn && unreadPromptOf(turn) === inputId) {
    updateTurn(draft, () => ({ purpose: { kind: "prompt", inputId, phase: "read" }, verdict: undefined }))
  }
  forget(draft, [inputId])
  if (draft.cycle === "empty" && origin !== "control") draft.cycle = "working"
  if (sender === "another host" && (!turn || turn.purpose.kind === "wake")) draft.latestTurnIsForeign = true

  if (draft.activity._tag !== "Idle") return
  if (runsIntoFence(draft, input)) return beginStop(draft, "cancel")
  if (origin === "user" && draft.cycle === "working") {
    // A user has started new work elsewhere. An earlier stop that is repeated now would hit that work.
    draft.resumptionIsFenced = false
    draft.cleanup = { ...draft.cleanup, announce: undefined, interrupt: "nothing" }
  }
}

/** An input has left the inbox unread. */
export function withdrawn(draft: Draft, { inputId }: InputOf<"Withdrawn">): void {
  const turn = turnOf(draft)
  // An input that is sent again, as after a restart, may overtake the news that its earlier copy was withdrawn.
  if (turn?.inputs.unseen.includes(inputId)) return
  if (turn?.inputs.unread.includes(inputId)) release(draft, [inputId])
  // If this turn did not withdraw its own prompt, then another client did.
  if (turn && unreadPromptOf(turn) === inputId && turn.inputs.withdrawal === "none") {
    updateTurn(draft, () => ({ latestCycle: { _tag: "Interrupted", reason: "user" } }))
  }
  forget(draft, [inputId])
}

/** The backend has started a cycle. */
export function cycleStarted(draft: Draft, { at }: InputOf<"CycleStarted">): void {
  draft.latestStart = Math.max(draft.latestStart, at)
  if (draft.cycle !== "working") draft.cycle = "empty"
  haltAgain(draft)
}

/** The cycle has produced output. One that does so without having read an input is resuming earlier work. */
export function worked(draft: Draft): void {
  if (draft.cycle !== "empty") return
  draft.cycle = "working"
  if (draft.resumptionIsFenced && draft.activity._tag === "Idle") beginStop(draft, "cancel")
}

/** The backend's cycle is over. */
export function cycleEnded(draft: Draft, { outcome }: InputOf<"CycleEnded">): void {
  const counts = draft.cycle === "working" || outcome._tag !== "Completed"
  updateTurn(draft, ({ latestCycle }) => ({ latestCycle: counts ? outcome : (latestCycle ?? outcome) }))
  updateInputs(draft, ({ unread }) => ({ mayBeStranded: unread.length > 0 }))
  const wasCutOff = outcome._tag === "Failed" && outcome.failure.code === "unavailable"
  draft.cycle = wasCutOff ? "cut-off" : "none"
  if (wasCutOff && draft.activity._tag === "Stopping") draft.resumptionIsFenced = true
}

/** The stream is back after a gap, so a stop that could not reach the backend is repeated now. */
export function resynced(draft: Draft, { started }: InputOf<"Resynced">): void {
  draft.latestStart = Math.max(draft.latestStart, started)
  draft.cleanupIsDue ||= owesStop(draft)
  updateInputs(draft, ({ unread }) => ({ mayBeStranded: unread.length > 0 }))
}
