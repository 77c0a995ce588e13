/** Finds where in a history each annotation belongs, and leaves out those whose turns have been rolled back. */
import type { Of, SessionEvent } from "../../SessionEvent.ts"
import { isDisconnect } from "../machine/state.ts"
import type { Annotation, Place } from "./annotation.ts"

/** An annotation that comes before the event with this index. `turnHasEnd` says that an annotation ends its turn. */
export interface Placed {
  readonly index: number
  readonly update: Annotation["update"]
  readonly turnHasEnd: boolean
}

/** The annotations of one turn, or a single annotation from between two turns. */
interface Group {
  readonly turnId: string | undefined
  readonly annotations: Array<Annotation>
}

/** The id by which a place names a step or a compaction. */
export const stepIdOf = (event: Of<"StepStarted" | "CompactionStarted">): string =>
  event._tag === "StepStarted" ? event.messageId : event.compactionId

const hasEnd = ({ annotations }: Group): boolean => annotations.at(-1)?.update._tag === "TurnEnded"

const isAfter = (inputId: string, { place }: Annotation): boolean => "inputId" in place && place.inputId === inputId

/** Divides annotations by turn. */
export function groupsOf(annotations: ReadonlyArray<Annotation>): ReadonlyArray<Group> {
  const groups: Array<Group> = []
  for (const annotation of annotations) {
    const { update } = annotation
    const group = groups.at(-1)
    const last = group?.annotations.at(-1)?.update
    if (update._tag !== "TurnStarted") {
      if (group?.turnId !== undefined && !hasEnd(group)) group.annotations.push(annotation)
      // The start of this turn was on a page that is no longer kept, so the history alone tells of the turn.
      else if (!("turnId" in update)) groups.push({ turnId: undefined, annotations: [annotation] })
    } else if (group?.turnId === update.turnId && last?._tag === "TurnEnded" && isDisconnect(last.outcome)) {
      // The command has been resumed, so the disconnect was not its end.
      group.annotations.pop()
    } else groups.push({ turnId: update.turnId, annotations: [annotation] })
  }
  return groups
}

/** The annotations that are shown only while this input is in the history. */
export function annotationsAfter(inputId: string, annotations: ReadonlyArray<Annotation>): ReadonlySet<Annotation> {
  if (!annotations.some((each) => isAfter(inputId, each))) return new Set()
  const groups = groupsOf(annotations).filter((group) => group.annotations.some((each) => isAfter(inputId, each)))
  return new Set(groups.flatMap((group) => group.annotations))
}

/** Makes the function that gives the index of the event which follows a place, or `undefined` if the place is gone. */
function placesIn(sessionId: string, events: ReadonlyArray<SessionEvent>): (place: Place) => number | undefined {
  const deliveries = new Map<string, number>()
  const steps = new Map<string, number>()
  const ends: Array<{ readonly at: number; readonly index: number }> = []
  for (const [index, event] of events.entries()) {
    if (event.sessionId !== sessionId) continue
    if (event._tag === "InputDelivered") deliveries.set(event.inputId, index)
    else if (event._tag === "StepStarted" || event._tag === "CompactionStarted") steps.set(stepIdOf(event), index)
    else if (event._tag === "CycleEnded") ends.push({ at: event.at, index })
  }
  return (place) => {
    if ("mark" in place) return (ends.findLast(({ at }) => at <= place.mark)?.index ?? -1) + 1
    const delivery = deliveries.get(place.inputId)
    if (delivery === undefined) return undefined
    // A backend need not store a step that had no output.
    const start = place.stepId === undefined ? delivery : steps.get(place.stepId)
    for (let index = Math.max(delivery, start ?? 0) + 1; index < events.length; index++) {
      const { _tag, sessionId: owner } = events[index]!
      if (owner !== sessionId) continue
      if (_tag === "CycleEnded") return place.isInCycle ? index : index + 1
      const isStep = _tag === "StepStarted" || _tag === "CompactionStarted"
      if (_tag === "InputDelivered" || (isStep && place.isInCycle && start !== undefined)) return index
    }
    return events.length
  }
}

/**
 * For the end of a history: the index from which no event belongs to
 * an annotated turn that began earlier.
 */
export function endOfEarlierTurns(
  sessionId: string,
  events: ReadonlyArray<SessionEvent>,
  annotations: ReadonlyArray<Annotation>,
): number {
  const indexOf = placesIn(sessionId, events)
  // A mark that precedes all these cycles has the index 0.
  const earlier = groupsOf(annotations)
    .filter((group) => !indexOf(group.annotations[0]!.place))
    .flatMap((group) => group.annotations)
  return earlier.reduce((from, { place }) => Math.max(from, indexOf(place) ?? 0), 0)
}

/**
 * Places the annotations, in the order in which a replay has them. A turn with no annotated end may have been rolled
 * back without a trace, so its start is kept only if `isKnownTurn` says so.
 */
export function place(
  sessionId: string,
  events: ReadonlyArray<SessionEvent>,
  annotations: ReadonlyArray<Annotation>,
  isKnownTurn: (turnId: string) => boolean,
): ReadonlyArray<Placed> {
  if (annotations.length === 0) return []
  const indexOf = placesIn(sessionId, events)
  const ranked = groupsOf(annotations).flatMap((group) => {
    const turnHasEnd = hasEnd(group)
    const isShown = turnHasEnd || (group.turnId !== undefined && isKnownTurn(group.turnId))
    const placed: Array<Placed> = []
    for (const { place, update } of group.annotations) {
      const index = indexOf(place)
      if (index === undefined && turnHasEnd) return []
      if (index === undefined || ("turnId" in update && !isShown)) continue
      placed.push({ index: Math.max(index, placed.at(-1)?.index ?? 0), update, turnHasEnd })
    }
    // What was said between an undo and its redo has the same index as the start of the restored turn, and precedes it.
    const last = turnHasEnd ? placed.at(-1) : undefined
    return placed.map((each) => ({ each, rank: 2 * each.index + (last && last.index > each.index ? 1 : 0) }))
  })
  const sorted = ranked.toSorted((a, b) => a.rank - b.rank).map(({ each }) => each)
  // A rollback does not change the goal, so its latest status comes last even if its place is gone.
  const goal = annotations.findLast(({ update }) => update._tag === "GoalChanged")?.update
  const isGoalInPlace = goal === sorted.findLast(({ update }) => update._tag === "GoalChanged")?.update
  return goal && !isGoalInPlace ? [...sorted, { index: events.length, update: goal, turnHasEnd: false }] : sorted
}
