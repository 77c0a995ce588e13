/**
 * The course of a stop. The intent is announced first. A halt then withdraws the turn's inputs and interrupts its
 * cycle, and a barrier confirms that the backend is at rest. For a command, the barrier waits until the executor has
 * returned, and the drain follows: the machine answers `Drained`, and ends the turn once the executor's scope has
 * closed. If the deadline passes first, the turn ends anyway and the cleanup repeats the stop.
 *
 * The commonest stop, that of a plain prompt in the middle of its reply, needs no barrier: see `Stopping.isOneCycle`.
 */
import type { UserIntent } from "../../InterruptionIntent.ts"
import type { Outcome } from "../../Turn.ts"
import {
  becomeIdle,
  type Draft,
  dropQueued,
  endTurn,
  noteLeftIntake,
  goOnWithout,
  streamHasCaughtUp,
  updateInputs,
} from "./draft.ts"
import { endPause } from "./pause.ts"
import type { FactOf } from "./protocol.ts"
import { cycleRuns, idle, stopped, type Stopping, turnOf } from "./state.ts"
import { executorIsBusy, finishTurn } from "./turn.ts"

/** Whether the session's only work is a cycle that has read a plain prompt, and all of that prompt's steers. */
function runsOneCycle({ activity, cycle }: Draft): boolean {
  if (activity._tag !== "Running" || cycle !== "working") return false
  const { purpose, inputs } = activity.turn
  const isIntakeEmpty = inputs.sending === undefined && inputs.unread.length + inputs.fromBackend.length === 0
  return purpose.kind === "prompt" && purpose.phase === "read" && isIntakeEmpty
}

function announce(draft: Draft, intent: UserIntent, background = false): void {
  draft.announcementsUnderWay += 1
  draft.actions.push({ _tag: "Announce", intent, interrupt: !background && runsOneCycle(draft) })
}

/** Begins to halt the backend. */
function beginStop(
  draft: Draft,
  { intent, cause, background, isAnnounced }: Pick<Stopping, "intent" | "cause" | "background" | "isAnnounced">,
): void {
  goOnWithout(draft, turnOf(draft)?.inputs.unsent ?? [])
  updateInputs(draft, () => ({ unsent: [] }))
  if (draft.cycle === "backend-died") draft.resumptionIsFenced = true
  const isOneCycle = !background && runsOneCycle(draft)
  draft.activity = {
    _tag: "Stopping",
    turn: turnOf(draft),
    intent,
    ...(cause && { cause }),
    isAnnounced,
    background,
    halt: "due",
    isOneCycle,
    expired: false,
  }
  draft.barrier = "none"
  draft.actions.push({ _tag: "StartDeadline" })
}

/** Halts work that the user has stopped before, without telling an executor or firing a hook. */
export function stopAgain(draft: Draft): void {
  beginStop(draft, { intent: "cancel", background: false, isAnnounced: false })
}

/** Repeats the halt of a stop that is under way, because something has reached the backend that it may have missed. */
export function haltAgain(draft: Draft): void {
  const { activity } = draft
  if (activity._tag !== "Stopping" || activity.halt === "outdated") return
  draft.activity = { ...activity, halt: activity.halt === "running" ? "outdated" : "due", isOneCycle: false }
}

/** The user stops the whole session: the running turn and the queue. */
export function stop(draft: Draft, { intent, cause, ...fact }: FactOf<"Stop">): void {
  const { activity } = draft
  const background = intent !== "cancel" || fact.background === true
  dropQueued(draft, stopped(intent, cause))
  endPause(draft)
  // Closing a view of another host's turn is no reason to stop that turn.
  if (intent === "close" && draft.latestTurnIsForeign) return
  if (draft.cycle === "backend-died") draft.resumptionIsFenced = true
  if (activity._tag !== "Stopping") {
    announce(draft, intent, background)
    const mayBeWorking = activity._tag === "Running" || cycleRuns(draft) || draft.workMayBeUnseen
    if (mayBeWorking || background) beginStop(draft, { intent, cause, background, isAnnounced: true })
    return
  }
  // A second Cancel of the same turn is not announced again.
  if (intent !== "cancel" || !activity.turn || !activity.isAnnounced) announce(draft, intent)
  draft.activity = { ...activity, isAnnounced: true }
  if (!background) return
  // The stop under way is widened to background work, and gets a new deadline if its first has passed.
  if (activity.expired) draft.actions.push({ _tag: "StartDeadline" })
  draft.activity = { ...draft.activity, background: true, expired: false }
  haltAgain(draft)
}

/** The user stops one turn, which may be running or queued. */
export function cancelRequest(draft: Draft, turnId: string): void {
  const { activity } = draft
  dropQueued(draft, stopped("request-cancel"), ({ id }) => id === turnId)
  if (activity._tag !== "Running" || activity.turn.id !== turnId) return
  announce(draft, "request-cancel")
  beginStop(draft, { intent: "request-cancel", background: false, isAnnounced: true })
}

/** The executors and hooks have been told of a stop, as far as they could be reached. */
export function announced(draft: Draft, { fenceCommand, undelivered, interrupted }: FactOf<"Announced">): void {
  const { activity } = draft
  if (interrupted && activity._tag === "Stopping" && activity.isOneCycle) draft.activity = { ...activity, halt: "done" }
  draft.announcementsUnderWay -= 1
  draft.commandIsFenced ||= fenceCommand
  if (!undelivered) return
  draft.cleanup = { ...draft.cleanup, announce: undelivered }
  draft.cleanupIsDue = true
}

/** The calls of a halt have returned, whether or not they worked. */
export function halted(draft: Draft, { withdrawn, interruptFailed }: FactOf<"Halted">): void {
  const { activity } = draft
  if (activity._tag !== "Stopping") return
  const outdated = activity.halt === "outdated"
  draft.activity = { ...activity, halt: outdated ? "due" : "done" }
  if (outdated || activity.expired) return
  // A barrier shows only that no cycle runs, so it cannot confirm a stop of background work.
  if (interruptFailed && activity.background) {
    draft.cleanup = { ...draft.cleanup, interrupt: "cycle and background" }
    draft.cleanupIsDue = true
  }
  // Withdrawing an input that was still on its way to the backend proves nothing.
  const sending = activity.turn?.inputs.sending
  noteLeftIntake(
    draft,
    withdrawn.filter((inputId) => inputId !== sending),
  )
}

/** Answers the stopped turn without the backend's confirmation, and leaves the rest of the stop to the cleanup. */
export function leaveStopToCleanup(draft: Draft, stopping: Stopping): void {
  if (stopping.turn) endTurn(draft, stopping.turn, stopped(stopping.intent, stopping.cause))
  if (cycleRuns(draft)) draft.cycle = "overdue"
  const background = stopping.background || draft.cleanup.interrupt === "cycle and background"
  draft.cleanup = { ...draft.cleanup, interrupt: background ? "cycle and background" : "cycle" }
  draft.cleanupIsDue = true
  draft.resumptionIsFenced = true
  draft.streamMayLag = true
  // An interrupt that is under way could hit the next turn, so the session stays in its stop until the reply comes.
  const haltIsUnderWay = stopping.halt === "running" || stopping.halt === "outdated"
  draft.activity = haltIsUnderWay ? { ...stopping, turn: undefined, expired: true } : idle
  draft.barrier = "none"
}

/** The backend is out of reach. This ends the running turn with `outcome`, or leaves the stop to the cleanup. */
export function backendIsLost(draft: Draft, outcome: Outcome): void {
  const { activity } = draft
  if (activity._tag === "Stopping") return leaveStopToCleanup(draft, activity)
  if (activity._tag === "Running") endTurn(draft, activity.turn, outcome)
  draft.workMayBeUnseen ||= activity._tag === "Running"
  // Should the cycle turn out to be alive, its next output begins a wake.
  if (draft.cycle === "working") draft.cycle = "empty"
}

/**
 * Whether a wake blocks an interrupt that is still to be sent, since the cleanup runs only in an idle session. The wake's
 * cycle may have been running, unseen, when the user stopped the session. A user's message that begins a wake
 * cancels that interrupt.
 */
export function wakeHoldsUpStop(draft: Draft): boolean {
  if (draft.activity._tag !== "Running" || draft.activity.turn.purpose.kind !== "wake") return false
  return draft.cleanup.interrupt !== "nothing" && draft.cleanupIsDue && draft.gate._tag === "Open"
}

/** Takes the next step of a stop, or ends it once the backend is at rest. */
export function advanceStop(draft: Draft, stopping: Stopping): void {
  const { turn, halt } = stopping
  if (stopping.expired) {
    if (halt === "running" || halt === "outdated") return
    draft.activity = idle
    // A cycle that the stream has shown since the deadline may be the stopped one, so it must not become a wake.
    if (cycleRuns(draft)) draft.cycle = "overdue"
  } else if (halt === "due") {
    // The intent goes first, so that an executor hears it before it sees its cycle end.
    if (draft.announcementsUnderWay > 0) return
    draft.activity = { ...stopping, halt: "running" }
    draft.barrier = "none"
    const withdraw = turn ? [...turn.inputs.unread, ...turn.inputs.fromBackend] : []
    draft.actions.push({ _tag: "Halt", withdraw, background: stopping.background })
  } else if (halt === "done") {
    const turnMaySendMore = turn !== undefined && (executorIsBusy(turn) || turn.inputs.sending !== undefined)
    const isConfirmed = stopping.isOneCycle && !cycleRuns(draft) && turn?.latestCycle?._tag === "Interrupted"
    if (turnMaySendMore || !(isConfirmed || streamHasCaughtUp(draft))) return
    if (turn) finishTurn(draft, turn, stopped(stopping.intent, stopping.cause))
    else becomeIdle(draft)
  }
}
