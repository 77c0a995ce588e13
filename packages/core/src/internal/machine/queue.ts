/** The queue and the gate in front of it. An idle session grants a cut first, then cleans up, and then starts a turn. */
import { type Draft, dropQueued, noteLeftIntake, streamHasCaughtUp } from "./draft.ts"
import type { FactOf } from "./protocol.ts"
import { failed, owesStop, type Queued, turnOf } from "./state.ts"
import { startTurn } from "./turn.ts"

/**
 * Moves a queued turn. `index` does not count cuts, which are always at the front because a cut behind a turn is
 * refused.
 */
export function move(draft: Draft, { id, index }: FactOf<"Move">): void {
  const cuts = draft.queue.filter(({ _tag }) => _tag === "Cut").length
  const others = draft.queue.filter((queued) => queued.id !== id)
  const moved = draft.queue.filter((queued) => queued.id === id)
  draft.queue = others.toSpliced(cuts + Math.max(0, index), 0, ...moved)
}

/**
 * A cut is refused rather than queued behind a turn, because it would then cut a history that its caller has not seen.
 */
export function refuseCutsBehindTurns(draft: Draft): void {
  const turn = turnOf(draft)
  const reason = turn?.purpose.kind === "wake" ? "wake" : "turn"
  let isBehindTurn = turn !== undefined
  draft.queue = draft.queue.filter(({ _tag, id }) => {
    if (_tag !== "Cut") return (isBehindTurn = true)
    if (isBehindTurn) draft.actions.push({ _tag: "RefuseCut", id, reason })
    return !isBehindTurn
  })
}

/** A cut has ended, or its caller no longer waits for the gate. */
export function cutOver(draft: Draft, { id, staged }: FactOf<"CutOver">): void {
  draft.queue = draft.queue.filter((queued) => queued.id !== id)
  if (draft.gate._tag === "Cutting" && draft.gate.id === id) draft.gate = { _tag: "Open" }
  if (staged) draft.cleanup = { ...draft.cleanup, clearStage: true }
}

/** The cleanup has worked. Whatever was added to it meanwhile is still to do. */
export function cleanedUp(draft: Draft, { done }: FactOf<"CleanedUp">): void {
  draft.gate = { _tag: "Open" }
  noteLeftIntake(draft, done.withdraw)
  const { announce, withdraw, interrupt, clearStage } = draft.cleanup
  draft.cleanup = {
    announce: announce?.turnId === done.announce?.turnId ? undefined : announce,
    withdraw,
    interrupt: interrupt === done.interrupt ? "nothing" : interrupt,
    clearStage: clearStage && !done.clearStage,
  }
  if (done.interrupt !== "nothing" && draft.cycle === "overdue") draft.cycle = "overdue-interrupted"
}

/**
 * The cleanup has failed, so the turn that waited for it fails too. A stop is tried again until it reaches the backend.
 */
export function cleanupFailed(draft: Draft, { failure }: FactOf<"CleanupFailed">): void {
  const { gate } = draft
  draft.gate = { _tag: "Open" }
  if (gate._tag === "CleaningUp") dropQueued(draft, failed(failure), ({ id }) => id === gate.nextTurnId)
  if (owesStop(draft)) draft.actions.push({ _tag: "RetryCleanupLater" })
}

/**
 * Starts a turn that has left the queue. The turn is a new message from the user, so it ends the fences of earlier
 * stops.
 */
export function startQueued(draft: Draft, next: Exclude<Queued, { readonly _tag: "Cut" }>): void {
  draft.streamMayLag = draft.commandIsFenced = draft.resumptionIsFenced = false
  draft.stoppedInputs = []
  draft.latestTurnIsForeign = next._tag === "Command" && next.begunBy === "another host"
  if (next._tag === "Command") {
    return startTurn(draft, next.id, { kind: "command", phase: "running" }, next.begunBy !== undefined, next)
  }
  const isRead = next.isCutShort === true
  startTurn(draft, next.id, { kind: "prompt", inputId: next.inputId, phase: isRead ? "read" : "unseen" }, isRead, next)
}

/** Starts the next cut, cleanup or turn in an idle session whose gate is open. */
export function advanceQueue(draft: Draft): void {
  const [first, ...rest] = draft.queue
  const next = draft.isPaused && first?._tag !== "Cut" ? undefined : first
  const { cleanup } = draft
  if (next?._tag === "Cut") {
    draft.queue = rest
    draft.gate = { _tag: "Cutting", id: next.id }
    draft.actions.push({ _tag: "GrantCut", id: next.id })
  } else if (owesStop(draft) || cleanup.clearStage || cleanup.withdraw.length > 0) {
    // After a disconnect the cleanup runs only to finish a stop that came before the disconnect.
    const isDue = draft.cleanupIsDue && (!draft.disconnected || owesStop(draft))
    if (!next && !isDue) return
    draft.gate = { _tag: "CleaningUp", nextTurnId: next?.id }
    draft.cleanupIsDue = false
    draft.actions.push({ _tag: "CleanUp", cleanup })
  } else if (next && (!draft.streamMayLag || streamHasCaughtUp(draft))) {
    draft.queue = rest
    startQueued(draft, next)
  }
}
