/** Shortens a replay for a client that needs only the end of a long session. */
import type { Turn } from "@acp-lifetime/core"

/** Keeps the latest turns of a `Replayed`, and every request that is still open. Any other update stays as it is. */
export function withLastTurns(update: Turn.Update, count: number | undefined): Turn.Update {
  if (update._tag !== "Replayed" || count === undefined) return update
  const { updates } = update
  const starts = updates.flatMap(({ _tag }, index) => (_tag === "TurnStarted" ? index : []))
  const earlierTurns = starts.length - Math.max(1, count)
  if (earlierTurns <= 0) return update
  const cut = starts[earlierTurns]
  const settled = new Set(updates.flatMap((each) => (each._tag === "RequestSettled" ? each.requestId : [])))
  const open = updates.slice(0, cut).filter((each) => "requestId" in each && !settled.has(each.requestId))
  return { ...update, earlierTurns, updates: [...open, ...updates.slice(cut)] }
}
