/** What the journal keeps of a job. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Journal, type JournalError } from "@acp-lifetime/core/Journal"
import { type Ending, endingFrom, Result } from "../../Job.ts"
import { bareResult } from "./tally.ts"

export const recordName = "job"

const Running = Schema.TaggedStruct("Running", {
  /** The shell command that checks the work, or `true` for a function, which does not outlive its process. */
  until: Schema.optional(Schema.Union([Schema.String, Schema.Literal(true)])),
  maxRounds: Schema.Int,
  rounds: Schema.Int,
  unattended: Schema.Boolean,
})
export type Running = typeof Running.Type

const Status = Schema.Union([Running, Schema.TaggedStruct("Ended", { result: Result })])

/** A job that is running, or one that has ended and after which no user has begun another turn. */
export type Status = typeof Status.Type

export const StoredJob = Schema.Struct({ version: Schema.Literal(1), status: Status })

/** The status of a job of which nothing is known but its ending. */
export const endedWith = (sessionId: string, ending: Ending, rounds = 0): Status => ({
  _tag: "Ended",
  result: { ...bareResult(sessionId, ending), rounds },
})

/** Ends the job of a session that has no runtime, if that job had not ended. */
export const cancelStoredJob = Effect.fnUntraced(function* (
  sessionId: string,
): Effect.fn.Return<void, JournalError, Journal> {
  const journal = yield* Journal
  const stored = yield* journal.read(sessionId, recordName)
  if (!Schema.is(StoredJob)(stored) || stored.status._tag !== "Running") return
  const status = endedWith(sessionId, endingFrom({ outcome: "cancelled" }), stored.status.rounds)
  yield* journal.write(sessionId, recordName, { version: 1, status })
})
