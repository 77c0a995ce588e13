/** How a step fails. */
import * as Cause from "effect/Cause"
import * as Schema from "effect/Schema"
import type { Failure } from "@acp-lifetime/core/SessionEvent"
import { messageOf } from "@acp-lifetime/shared/messageOf"

/** Fails a cycle with a code of your choice, such as `auth`. `message` is shown to the user. */
export class StepFailed extends Schema.TaggedError<StepFailed>()("StepFailed", {
  code: Schema.String,
  message: Schema.String,
  details: Schema.optional(Schema.Record(Schema.String, Schema.Json)),
  /** When a `usage-limit` is lifted, in milliseconds since the epoch. */
  resetsAt: Schema.optional(Schema.Finite),
}) {}

/** The failure to report for whatever a step or a tool has failed with. */
export const failureOf = (cause: Cause.Cause<unknown>): Failure => {
  const error = Cause.squash(cause)
  if (!(error instanceof StepFailed)) return { code: "step", message: messageOf(error) }
  const { code, message, details, resetsAt } = error
  return { code, message, ...(details && { details }), ...(resetsAt !== undefined && { resetsAt }) }
}
