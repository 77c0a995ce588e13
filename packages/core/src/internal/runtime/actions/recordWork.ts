/** What the runtime writes to its journal, and when. */
import * as Effect from "effect/Effect"
import type { Ending } from "../../../Turn.ts"
import { backendDied } from "../../journal/recovery.ts"
import type { Unfinished } from "../../journal/sessionJournal.ts"
import { isDisconnect, stopIsUnconfirmed, stopsBackground } from "../../machine/state.ts"
import type { RunningTurn } from "../state/runningTurn.ts"
import type { Runtime } from "../runtime.ts"

/** The turn that has started and is not over. A command that waits to be resumed counts as started. */
function startedTurn({ turn, pending, queued }: Runtime): Unfinished["running"] {
  if (turn?.submission && turn.submission.arrival._tag !== "Followed" && !turn.submission.isRefused) {
    const { turnId, request } = turn.submission
    return { turnId, request, inHistory: turn.inHistory, resumable: turn.isResumable }
  }
  const waiting = pending.suspended ?? queued.find(({ arrival }) => arrival._tag === "Resumed")
  if (waiting?.arrival._tag !== "Resumed") return undefined
  return { turnId: waiting.turnId, request: waiting.request, inHistory: waiting.arrival.inHistory, resumable: true }
}

/** Updates the journal's record of unfinished work to match the machine's state. */
export function recordUnfinished(runtime: Runtime): void {
  const { turn, queued } = runtime
  // A command that is still checking the history has done nothing, so after a crash it can simply be run.
  const notBegun = turn?.historyCheck && !turn.isStopped ? turn.submission : undefined
  runtime.journal.setUnfinished({
    queue: (notBegun ? [notBegun, ...queued] : queued).flatMap(({ turnId, request, arrival, isRefused }) =>
      arrival._tag === "Submitted" && !isRefused ? [{ turnId, request }] : [],
    ),
    running: notBegun ? undefined : startedTurn(runtime),
    stopIsUnconfirmed: stopIsUnconfirmed(runtime.machine.state),
  })
  const { state } = runtime.machine
  const stored = runtime.journal.record.backgroundStopAt
  const backgroundStopAt = stopsBackground(state) ? (stored ?? state.latestStart) : undefined
  if (backgroundStopAt !== stored) runtime.journal.update({ backgroundStopAt })
}

/** Records an ended turn, unless the backend's history tells its outcome as well as the journal could. */
export function recordEnded({ journal, machine, pending }: Runtime, turn: RunningTurn, ending: Ending): void {
  const { submission } = turn
  if (!submission) return
  const { outcome } = ending
  const { command, messageId } = submission.request
  const backendMayGoOn = isDisconnect(outcome) || backendDied(outcome)
  const isForeign = submission.arrival._tag === "Followed" && submission.arrival.begunBy === "another host"
  if (isForeign) return
  // After a restart, this id distinguishes the work of an unconfirmed stop from the work of another host.
  journal.update({ leftRunning: backendMayGoOn || stopIsUnconfirmed(machine.state) ? turn.id : undefined })
  if (pending.suspended?.turnId === turn.id) return
  // A turn that never reached the model may be sent again, so it leaves no outcome. A command may complete without it.
  const isWorthKeeping = command
    ? turn.inHistory ||
      (outcome._tag === "Completed" && messageId !== undefined) ||
      submission.arrival._tag === "Resumed"
    : turn.inHistory && !backendMayGoOn && (messageId !== undefined || outcome._tag !== "Completed")
  if (isWorthKeeping) journal.addEnded({ ...ending, ...(command && { command }) })
}

/** Stores the journal's changes without waiting. A caller that must know that they are stored waits for `runtime.stored`. */
export function storeSoon({ journal, fork }: Runtime): void {
  if (journal.hasChanges) fork(Effect.catch(journal.flush, ({ message }) => Effect.logWarning(message)))
}
