/**
 * An annotation is an update that the runtime published and that the backend's history does not hold, with its place in
 * that history. This file has the stored format of annotations, version 1, which every later release must read.
 */
import * as Schema from "effect/Schema"
import { type Failure, GoalChanged, Remark } from "../../SessionEvent.ts"
import { type Outcome, Prompted, TurnEnded, TurnStarted } from "../../Turn.ts"
import { bytesOf } from "../size.ts"

const Place = Schema.Union([
  /**
   * After the latest input that was delivered, and after the latest step or compaction since then. If the input leaves
   * the history, the annotation is hidden until a redo brings the input back.
   */
  Schema.Struct({ inputId: Schema.String, stepId: Schema.optional(Schema.String), isInCycle: Schema.Boolean }),
  /** After the cycles that had ended by this mark. A runtime uses this until it has seen which input is the latest. */
  Schema.Struct({ mark: Schema.Number }),
])

/** A point in a session's history. */
export type Place = typeof Place.Type

const Annotation = Schema.Struct({
  place: Place,
  update: Schema.Union([TurnStarted, Prompted, TurnEnded, Remark, GoalChanged]),
})

/** An update and its place. */
export type Annotation = typeof Annotation.Type

/** One record of the journal. The pages of a session are numbered from zero, oldest first. */
export const Page = Schema.Struct({
  version: Schema.Literal(1),
  number: Schema.Int,
  annotations: Schema.Array(Annotation),
})
export type Page = typeof Page.Type

/** A page is full at this size, and a single update that is larger is shortened. */
export const pageBytes = 64 * 1024

const longestText = 8000

const shortText = (text: string): string => (text.length > longestText ? `${text.slice(0, longestText)}…` : text)

const shortFailure = ({ code, message }: Failure): Failure => ({ code, message: shortText(message) })

function shortOutcome(outcome: Outcome): Outcome {
  if (outcome._tag === "Failed") return { ...outcome, failure: shortFailure(outcome.failure) }
  return outcome._tag === "Stopped" && outcome.cause ? { ...outcome, cause: shortFailure(outcome.cause) } : outcome
}

/** The update as it is stored. One that is larger than a page loses its attachments, and the end of each long text. */
export function withinBound(update: Annotation["update"]): Annotation["update"] {
  if (bytesOf(update) <= pageBytes) return update
  switch (update._tag) {
    case "TurnStarted":
      return update
    case "Prompted": {
      const { command } = update
      return { ...update, content: [], command: command && { ...command, text: shortText(command.text) } }
    }
    case "TurnEnded":
      return { ...update, outcome: shortOutcome(update.outcome) }
    case "Remark":
      return { ...update, text: shortText(update.text) }
    case "GoalChanged": {
      const { goal } = update
      const reason = goal?.reason && shortText(goal.reason)
      return { ...update, goal: goal && { ...goal, objective: shortText(goal.objective), reason } }
    }
  }
}
