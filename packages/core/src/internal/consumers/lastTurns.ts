/**
 * Replays for a consumer that needs only the end of a long session. A backend knows cycles and not turns, so a few cycles
 * are read first, and more if those do not hold the turns.
 */
import type { Extent } from "../../SessionEvents.ts"
import type { UpdateOf } from "../../Turn.ts"
import type { Annotated } from "../annotations/annotateHistory.ts"

/** How much of a session a consumer has asked for. */
export interface Wanted {
  readonly history: boolean
  readonly lastTurns?: number | undefined
}

const countOf = ({ lastTurns = Infinity }: Wanted): number =>
  Number.isNaN(lastTurns) ? Infinity : Math.max(1, Math.ceil(lastTurns))

const extentOf = (lastCycles: number): Extent => ({ history: true, ...(lastCycles < Infinity && { lastCycles }) })

/** The first read. Most turns have one cycle, and the earliest turn that is read may lack its beginning. */
export const cyclesFor = (wanted: Wanted): Extent =>
  wanted.history ? extentOf(countOf(wanted) + 2) : { history: false }

/** The read that follows one with too few turns. It grows fast, so all reads together cost little more than the last. */
export const moreThan = (lastCycles: number): Extent => extentOf(8 * lastCycles)

/**
 * The index of each `TurnStarted` that is wanted, latest first, or `undefined` if there are too few. A turn may be started
 * again after another, and is then taken from its first start, together with all that lies between.
 */
function startsWanted({ updates }: Annotated, wanted: Wanted): ReadonlyArray<number> | undefined {
  const starts = updates
    .flatMap((each, index) => (each._tag === "TurnStarted" ? { turnId: each.turnId, index } : []))
    .toReversed()
  const firstStarts = new Map(starts.map(({ turnId, index }) => [turnId, index]))
  const turnIds = new Set<string>()
  let earliest = Infinity
  const last = starts.findIndex(({ turnId, index }) => {
    earliest = Math.min(earliest, firstStarts.get(turnId) ?? index)
    return turnIds.add(turnId).size >= countOf(wanted) && index === earliest
  })
  return last < 0 ? undefined : starts.slice(0, last + 1).map(({ index }) => index)
}

/** Whether what has been read holds all that is wanted. */
export const hasEnough = (read: Annotated, wanted: Wanted): boolean =>
  read.sureTurns === undefined || (startsWanted(read, wanted)?.length ?? Infinity) <= read.sureTurns

/** Keeps the latest turns. Of what precedes them, it keeps the requests that are still open, and the goal. */
export function lastTurnsOf(
  { updates, sureTurns }: Annotated,
  wanted: Wanted,
): Pick<UpdateOf<"Replayed">, "updates" | "hasEarlierTurns"> {
  if (wanted.lastTurns === undefined) return { updates }
  const cut = startsWanted({ updates }, wanted)?.at(-1)
  const isFirst = cut === updates.findIndex(({ _tag }) => _tag === "TurnStarted")
  if (cut === undefined || (isFirst && sureTurns === undefined)) return { updates }
  const settled = new Set(updates.flatMap((each) => (each._tag === "RequestSettled" ? each.requestId : [])))
  const goal = updates.findLast(({ _tag }) => _tag === "GoalChanged")
  const kept = updates
    .slice(0, cut)
    .filter((each) => each === goal || ("requestId" in each && !settled.has(each.requestId)))
  return { hasEarlierTurns: true, updates: [...kept, ...updates.slice(cut)] }
}
