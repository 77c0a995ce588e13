/** Adds to a history what the backend does not know. */
import type { SessionEvent } from "../../SessionEvent.ts"
import type { UpdateOf } from "../../Turn.ts"
import { withBoundaries } from "../history/boundaries.ts"
import { cutOffMessageOf } from "../journal/recovery.ts"
import type { Ended } from "../journal/records.ts"

type Updates = UpdateOf<"Replayed">["updates"]

/** Marks the boundaries of turns, and puts a remark after each turn that was cut off by the death of its host. */
export function annotateHistory(
  sessionId: string,
  events: ReadonlyArray<SessionEvent>,
  ended: ReadonlyArray<Ended>,
): Updates {
  const updates: Array<Updates[number]> = [...withBoundaries(sessionId, events)]
  const boundaryOf = (turnId: string): number =>
    updates.findIndex((update) => update._tag === "Boundary" && update.turnId === turnId)
  for (const [position, { turnId, outcome }] of ended.entries()) {
    const text = cutOffMessageOf(outcome)
    if (text === undefined) continue
    const start = boundaryOf(turnId)
    // If the backend has stored nothing of the turn, the remark goes before the first later turn that the journal knows.
    const next =
      start >= 0
        ? updates.findIndex((update, index) => index > start && update._tag === "Boundary")
        : (ended
            .slice(position + 1)
            .map((later) => boundaryOf(later.turnId))
            .find((index) => index >= 0) ?? -1)
    updates.splice(next < 0 ? updates.length : next, 0, { _tag: "Remark", sessionId, text })
  }
  return updates
}
