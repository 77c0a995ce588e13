/**
 * Folds a replay in linear time. Each update copies the list of turns, so the turns that the rest of the replay cannot
 * change are set aside until its end.
 */
import type { UpdateOf } from "../../Turn.ts"
import type { Transcript, Turn } from "./schema.ts"

type Update = UpdateOf<"Replayed">["updates"][number]

/** The ids by which an update may find a turn other than the current one: that turn's own, or those of its subagents. */
function idsIn(update: Update, ownId: string | undefined): ReadonlyArray<string> {
  if (update._tag === "TurnStarted" || update._tag === "TurnEnded") return [update.turnId]
  const ids = "sessionId" in update && update.sessionId !== ownId ? [update.sessionId] : []
  return update._tag === "ChildStarted" ? [...ids, update.childId] : ids
}

/** Gives the same result as `updates.reduce(apply, start)`, for a `start` that has no turns. */
export function foldReplay(
  start: Transcript,
  updates: ReadonlyArray<Update>,
  apply: (transcript: Transcript, update: Update) => Transcript,
): Transcript {
  const ownId = start.sessionId ?? updates.find((update) => "sessionId" in update)?.sessionId
  const lastUse = new Map<string, number>()
  for (const [index, update] of updates.entries()) for (const id of idsIn(update, ownId)) lastUse.set(id, index)

  const settled: Array<Turn> = []
  let transcript = start
  /** The index of the last update that may change one of the turns so far. */
  let reach = -1
  for (const [index, update] of updates.entries()) {
    transcript = apply(transcript, update)
    if (update._tag === "TurnStarted" && reach < index) {
      for (const turn of transcript.turns.slice(0, -1)) settled.push(turn)
      transcript = { ...transcript, turns: transcript.turns.slice(-1) }
    }
    for (const id of idsIn(update, ownId)) reach = Math.max(reach, lastUse.get(id) ?? index)
  }
  return { ...transcript, turns: settled.concat(transcript.turns) }
}
