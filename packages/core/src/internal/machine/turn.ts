/** The life of a running turn: its start, the sending of its inputs, and the conditions for its end. */
import type { Outcome } from "../../Turn.ts"
import {
  type Draft,
  endTurn,
  noteLeftIntake,
  goOnWithout,
  streamHasCaughtUp,
  updateInputs,
  updateTurn,
  withdrawLater,
} from "./draft.ts"
import type { FactOf } from "./protocol.ts"
import { cycleRuns, failed, isHeld, type Purpose, type Turn, turnOf } from "./state.ts"

/** Whether the code of a command's executor, or of its finalizers, is running and so may send more. */
export const executorIsBusy = ({ purpose }: Turn): boolean =>
  purpose.kind === "command" && (purpose.phase === "running" || purpose.phase === "closing")

/** The id of a prompt's own message, until a cycle has read it. */
export const unreadPromptOf = ({ purpose }: Turn): string | undefined =>
  purpose.kind === "prompt" && purpose.phase !== "read" ? purpose.inputId : undefined

function outcomeOf({ purpose, verdict, latestCycle }: Turn): Outcome {
  if (verdict) return verdict
  if (purpose.kind !== "prompt" || purpose.phase === "read") return latestCycle ?? { _tag: "Completed" }
  // A cycle that completed while the prompt lay in the intake was not that prompt's cycle.
  if (latestCycle && !(purpose.phase === "in-intake" && latestCycle._tag === "Completed")) return latestCycle
  return failed({ code: "unavailable", message: "The backend stopped before it read the prompt. Send it again." })
}

/** The backend has no more work for the turn. A command's scope closes first, and then this is called again. */
export function finishTurn(draft: Draft, turn: Turn, outcome: Outcome): void {
  if (turn.purpose.kind !== "command" || turn.purpose.phase !== "draining") return endTurn(draft, turn, outcome)
  updateTurn(draft, () => ({ purpose: { kind: "command", phase: "closing" } }))
  draft.actions.push({ _tag: "Drained" })
}

function sendNext(draft: Draft, inputId: string): void {
  updateInputs(draft, ({ unsent, unread, unseen, withdrawal }) => ({
    unsent: unsent.slice(1),
    sending: inputId,
    unread: [...unread, inputId],
    unseen: [...unseen, inputId],
    withdrawal: withdrawal === "none" ? "none" : "outdated",
  }))
  draft.barrier = "none"
  draft.actions.push({ _tag: "Send", inputId })
}

/** Hands back the inputs that the turn has not sent, so that their senders can send them in another way. */
function releaseUnsent(draft: Draft, { inputs }: Turn): void {
  goOnWithout(draft, inputs.unsent)
  updateInputs(draft, () => ({ unsent: [] }))
}

function askToContinue(draft: Draft, { continuation }: Turn): void {
  if (draft.isPaused || continuation === "asked") return
  updateTurn(draft, () => ({ continuation: "asked" }))
  draft.actions.push({ _tag: "Continue" })
}

/** Sends the turn's next input, or ends the turn if nothing is left to wait for. */
export function advanceTurn(draft: Draft, turn: Turn): void {
  const { purpose, inputs } = turn
  if (inputs.sending !== undefined || inputs.withdrawal === "running") return
  if (inputs.unsent[0] !== undefined && !isHeld(draft)) return sendNext(draft, inputs.unsent[0])
  if (cycleRuns(draft)) return

  // Only a barrier tells what an executor has started in the backend, or whether a cycle is coming for an unread input.
  const hasUnread = inputs.unread.length > 0
  const needsBarrier = (purpose.kind === "command" && !executorIsBusy(turn)) || (hasUnread && inputs.mayBeStranded)
  if (needsBarrier ? !streamHasCaughtUp(draft) : hasUnread) return

  // Stranded inputs are withdrawn before the turn ends, or a wake could read them outside their turn.
  if (hasUnread && inputs.withdrawal !== "done") {
    updateInputs(draft, () => ({ withdrawal: "running" }))
    const mayBeRetry = purpose.kind === "prompt" && purpose.phase === "unseen"
    draft.actions.push({ _tag: "WithdrawStranded", inputIds: inputs.unread, mayBeRetry })
    return
  }
  if (turn.continuation !== "none" && !turn.verdict && !executorIsBusy(turn)) return askToContinue(draft, turn)
  if (!executorIsBusy(turn)) {
    // A turn that fails during a pause may hold steers that were waiting for the reset.
    releaseUnsent(draft, turn)
    return finishTurn(draft, turn, outcomeOf(turn))
  }
  withdrawLater(draft, inputs.unread)
  goOnWithout(draft, inputs.unread)
  updateInputs(draft, () => ({ unread: [], mayBeStranded: false }))
}

/** Starts a turn in an idle session. A prompt that has been read already is one that a usage limit has cut short. */
export function startTurn(
  draft: Draft,
  id: string,
  purpose: Purpose,
  inHistory: boolean,
  { isLeftToRun = false }: { readonly isLeftToRun?: boolean | undefined } = {},
): void {
  const isCutShort = purpose.kind === "prompt" && purpose.phase === "read"
  const turn: Turn = {
    id,
    purpose,
    inputs: {
      unsent: purpose.kind === "prompt" && !isCutShort ? [purpose.inputId] : [],
      sending: undefined,
      unread: [],
      unseen: [],
      fromBackend: [],
      mayBeStranded: false,
      withdrawal: "none",
    },
    inHistory,
    latestCycle: undefined,
    verdict: undefined,
    isLeftToRun,
    continuation: isCutShort ? "owes" : "none",
  }
  draft.activity = { _tag: "Running", turn }
  draft.barrier = "none"
  draft.actions.push({ _tag: "Start", id, kind: purpose.kind })
  advanceTurn(draft, turn)
}

/** The backend refused an input, or did not say whether it took it. */
export function sendFailed(draft: Draft, { failure, uncertain }: FactOf<"SendFailed">): void {
  const turn = turnOf(draft)
  const inputId = turn?.inputs.sending
  if (!turn || inputId === undefined) return
  if (unreadPromptOf(turn) === inputId) {
    // The steers behind the prompt would otherwise begin a turn whose prompt is missing.
    releaseUnsent(draft, turn)
    updateTurn(draft, () => ({ verdict: failed(failure) }))
  }
  updateInputs(draft, ({ mayBeStranded }) => ({ sending: undefined, mayBeStranded: mayBeStranded || uncertain }))
  if (uncertain) return
  goOnWithout(draft, [inputId])
  noteLeftIntake(draft, [inputId])
}

/** The executor has returned, or its scope has closed. */
export function executorMovedOn(draft: Draft, fact: FactOf<"ExecutorReturned" | "ExecutorFinished">): void {
  const purpose = turnOf(draft)?.purpose
  if (purpose?.kind !== "command" || purpose.phase === "finished") return
  // A barrier from before the executor returned says nothing about what the executor did last.
  if (purpose.phase === "running") draft.barrier = "none"
  updateTurn(draft, ({ verdict }) => ({
    purpose: { kind: "command", phase: fact._tag === "ExecutorReturned" ? "draining" : "finished" },
    verdict: fact.verdict ?? verdict,
  }))
}
