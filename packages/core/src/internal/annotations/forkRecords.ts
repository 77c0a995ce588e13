/** Gives a fork what the journal knows of the turns that it has kept: their outcomes, remarks and rounds. */
import * as Effect from "effect/Effect"
import type { Snapshot } from "../../Backend.ts"
import type { Journal } from "../../Journal.ts"
import { entries } from "../history/boundaries.ts"
import { emptyRecord, turnsName } from "../journal/records.ts"
import type { Recorded } from "../sessionApi.ts"
import type { Known } from "./annotateHistory.ts"
import type { Annotation, Place } from "./annotation.ts"
import { AnnotationLog } from "./annotationLog.ts"
import { groupsOf, stepIdOf } from "./placement.ts"

/** What places name in a history, in order. */
function landmarksOf({ session, events }: Snapshot) {
  const own = events.filter(({ sessionId }) => sessionId === session.id)
  return {
    inputs: own.flatMap((event) => (event._tag === "InputAdmitted" && event.origin !== "control" ? event : [])),
    steps: own.flatMap((event) =>
      event._tag === "StepStarted" || event._tag === "CompactionStarted" ? stepIdOf(event) : [],
    ),
    ends: own.flatMap((event) => (event._tag === "CycleEnded" ? event.at : [])),
  }
}

/** A fork has the start of its source's history under new ids. This finds a place of the source in it, if it has that place. */
function placesInFork(source: Snapshot, fork: Snapshot): (place: Place) => Place | undefined {
  const [from, to] = [landmarksOf(source), landmarksOf(fork)]
  const inputs = new Map(from.inputs.map(({ inputId }, index) => [inputId, to.inputs[index]?.inputId]))
  const steps = new Map(from.steps.map((stepId, index) => [stepId, to.steps[index]]))
  return (place) => {
    if ("mark" in place) {
      const index = from.ends.findLastIndex((at) => at <= place.mark)
      const mark = index < 0 ? 0 : to.ends[index]
      return mark === undefined ? undefined : { mark }
    }
    const inputId = inputs.get(place.inputId)
    const stepId = place.stepId && (steps.get(place.stepId) ?? place.stepId)
    return inputId === undefined ? undefined : { ...place, inputId, stepId }
  }
}

/** A turn is kept whole or not at all. A goal belongs to the source, so its changes are left out. */
function annotationsInFork(all: Known["annotations"], source: Snapshot, fork: Snapshot): ReadonlyArray<Annotation> {
  const find = placesInFork(source, fork)
  return groupsOf(all.filter(({ update }) => update._tag !== "GoalChanged")).flatMap(({ annotations }) => {
    const moved = annotations.flatMap(({ place: inSource, update }) => {
      const place = find(inSource)
      return place ? { place, update: "sessionId" in update ? { ...update, sessionId: fork.session.id } : update } : []
    })
    return moved.length === annotations.length ? moved : []
  })
}

const hasEnded = (turn: Recorded): boolean => turn.outcome !== undefined

/** Writes the fork's records. The histories are read only if the source has any. */
export const copyRecords = Effect.fnUntraced(function* <E>(
  journal: Journal["Service"],
  { annotations, recorded }: Known,
  readHistories: Effect.Effect<readonly [source: Snapshot, fork: Snapshot], E>,
) {
  const isTelling = ({ outcome, command }: Recorded): boolean => command !== undefined || outcome?._tag !== "Completed"
  if (annotations.length === 0 && !recorded.some(isTelling)) return
  const [source, fork] = yield* readHistories
  const forkId = fork.session.id
  const log = new AnnotationLog(journal, forkId, [])
  for (const annotation of annotationsInFork(annotations, source, fork)) log.add(annotation)
  yield* log.flush
  const kept = new Set(entries(forkId, fork.events).map(({ turnId }) => turnId))
  const ended = recorded.filter((turn) => hasEnded(turn) && kept.has(turn.turnId))
  if (ended.length > 0) yield* journal.write(forkId, turnsName, { ...emptyRecord, ended }, { flush: false })
})
