/** Finds the work that the journal keeps for a session with no runtime: turns, loops, a goal and a job. It runs none of that work. */
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type { Journal, JournalError } from "@acp-lifetime/core/Journal"
import * as StoredTurns from "@acp-lifetime/core/StoredTurns"
import type { Request } from "@acp-lifetime/core/Turn"
import { recordName, StoredJob } from "./internal/jobs/stored.ts"
import { StoredGoal } from "./internal/libraryGoal.ts"
import { StoredLoops } from "./internal/loops.ts"
import { journalRecords } from "./internal/record.ts"

/** A session's stored turns, and what follows from those together with its loops and its goal. */
export interface StoredWork extends StoredTurns.StoredTurns {
  /** Whether any work will run once the session has a runtime again. */
  readonly goesOn: boolean
  /** What the user asked for in the work that goes on, or in the turn that was cut off. */
  readonly prompt: Request | undefined
}

const readRecord = <A>(
  sessionId: string,
  name: string,
  schema: Schema.Decoder<A>,
): Effect.Effect<A | undefined, JournalError, Journal> =>
  journalRecords(name, schema).pipe(
    Effect.flatMap((recordOf) => recordOf(sessionId)),
    Effect.flatMap((record) => record.read),
  )

/** Reads a session's stored work. */
export const read = Effect.fnUntraced(function* (
  sessionId: string,
): Effect.fn.Return<StoredWork, JournalError, Journal> {
  const turns = yield* StoredTurns.read(sessionId)
  const [loop] = (yield* readRecord(sessionId, "loops", StoredLoops))?.loops ?? []
  const goal = (yield* readRecord(sessionId, "goal", StoredGoal))?.goal
  const repeated = loop?.request ?? (goal?.status === "active" ? { content: goal.objective } : undefined)
  const { running, queue } = turns
  // A job goes on from its check, but fails with a turn that was cut off.
  const jobGoesOn = !running && (yield* readRecord(sessionId, recordName, StoredJob))?.status._tag === "Running"
  return {
    ...turns,
    goesOn: jobGoesOn || repeated !== undefined || queue.length > 0 || running?.goesOn === true,
    prompt: repeated ?? running?.request ?? queue[0],
  }
})
