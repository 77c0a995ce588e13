/** How a job or other work has ended, as plain data. `Jobs` runs jobs. This module runs in a browser too. */
import * as Schema from "effect/Schema"
import type { Answer } from "@acp-lifetime/core/Backend"
import { Usage } from "@acp-lifetime/core/SessionEvent"
import { Request } from "@acp-lifetime/core/Transcript"
import type * as Turn from "@acp-lifetime/core/Turn"
import { type Conclusion, conclusionOf } from "@acp-lifetime/core/Work"

/** One round of work, as a check is told of it. */
export const Round = Schema.Struct({ sessionId: Schema.String, round: Schema.Int, reply: Schema.String })
export type Round = typeof Round.Type

/** A check gives `true` if the work is done. A string says what is still wrong, and the agent is sent it. */
export type Finding = boolean | string

/** How work has ended, or why it cannot go on by itself. */
export const Result = Schema.Struct({
  sessionId: Schema.String,
  /**
   * `refused` means that a permission was rejected, and that no check has passed since. `unmet` means that the check
   * still failed after the last round, or that the session's goal ended without being met. `paused` is a usage limit.
   * `waiting` means that the work is not over, and needs the user.
   */
  outcome: Schema.Literals(["done", "failed", "cancelled", "budget", "refused", "unmet", "paused", "waiting"]),
  /** Why the outcome is not `done`, for the user. */
  reason: Schema.optional(Schema.String),
  /** The text of the last message, or the answer of a command that needed no turn. */
  reply: Schema.String,
  /** The tokens of the whole session, if the agent reports any. */
  usage: Schema.optional(Usage),
  /** The cost of the whole session in US dollars, if the agent reports one. */
  cost: Schema.optional(Schema.Number),
  /** The commands that still ran in the background, such as a server, and that were not waited for any longer. */
  leftRunning: Schema.optional(Schema.Array(Schema.String)),
  /** The requests that wait for an answer. */
  requests: Schema.Array(Request),
  /** The permissions that were rejected during a job, and the questions that were dismissed. */
  refused: Schema.Array(Request),
  /** How many times a job has prompted the agent. It is 0 for work that is no job. */
  rounds: Schema.Int,
})
export type Result = typeof Result.Type

/** An outcome with its reason. */
export type Ending = Pick<Result, "outcome" | "reason" | "leftRunning">

/** The answer to a request when nobody is there: a permission is rejected, and a question is left to the model. */
export const refusalOf = (request: Request): Answer =>
  request._tag === "PermissionAsked"
    ? { _tag: "Permission", decision: "reject" }
    : { _tag: "Dismiss", message: "Nobody is here to answer. Decide for yourself, and say what you chose." }

/** The ending for a conclusion, which has a reason unless the work is done. */
export const endingFrom = (conclusion: Conclusion): Ending =>
  conclusion.outcome === "cancelled" ? { ...conclusion, reason: "The work was cancelled." } : conclusion

/** What a turn's outcome means for the work as a whole. */
export function endingOf(outcome: Turn.Outcome): Ending {
  const ending = endingFrom(conclusionOf(outcome))
  if (outcome._tag === "Failed" && outcome.failure.code === "usage-limit") return { ...ending, outcome: "paused" }
  if (outcome._tag === "Interrupted" && outcome.reason === "declined") return { ...ending, outcome: "refused" }
  return outcome._tag === "Stopped" && outcome.intent === "disconnect"
    ? { outcome: "failed", reason: "The work was cut off when its host or its client ended." }
    : ending
}
