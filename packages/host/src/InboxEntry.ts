/** What the inbox says of a session, and the notices that it sends. This module runs in a browser too. */
import * as Schema from "effect/Schema"

const optionalString = Schema.optional(Schema.String)
const optionalNumber = Schema.optional(Schema.Number)

/** One session. Times are in milliseconds since the epoch, and no text is longer than 200 characters but the id and the directory. */
export const Entry = Schema.Struct({
  sessionId: Schema.String,
  /** The session's title, or else the start of its first prompt. */
  title: optionalString,
  /** It is empty for stored work whose directory only its agent knows. */
  directory: Schema.String,
  /** The name of the agent's program, without its arguments. It is absent if the sessions have a single backend. */
  agent: optionalString,
  /**
   * `waiting` needs the user's answer. `background` has no turn, but has other work, such as a subagent or a job's check.
   * `scheduled` waits for its next round. `paused` has work that may not run now. `unknown` has no turn, and the backend did
   * not say whether it has other work.
   */
  state: Schema.Literals(["idle", "running", "waiting", "stopping", "background", "scheduled", "paused", "unknown"]),
  /** How the latest work ended. Only an `idle` session has this. `budget` means that a cap stopped it. */
  outcome: Schema.optional(Schema.Literals(["done", "failed", "cancelled", "budget"])),
  /** Why the work ended as it did, why it is paused, or why a running turn stands still. */
  reason: optionalString,
  /** Each open permission request and question, in a few words. */
  waitingFor: Schema.Array(Schema.String),
  /** The start of each prompt that waits for its turn. */
  queue: Schema.Array(Schema.String),
  clients: Schema.Number,
  /** When the state or the outcome last changed. It is absent for stored work of which only the journal knows. */
  updatedAt: optionalNumber,
  nextRoundAt: optionalNumber,
  /** When a pause ends, if that is known. */
  pausedUntil: optionalNumber,
  /** The session's total in US dollars, if the backend knows it. */
  cost: optionalNumber,
  /** The session's total of all kinds of tokens, if the backend counts them. */
  tokens: optionalNumber,
  /** What the backend did not say in time. */
  unknown: Schema.optional(Schema.Array(Schema.Literals(["state", "title", "cost"]))),
})
export type Entry = typeof Entry.Type

/** Tells the user that a session needs them, or that its work has come to rest. `text` says what has happened. */
export const Notice = Schema.Struct({
  event: Schema.Literals(["waiting", "done", "failed", "paused"]),
  sessionId: Schema.String,
  /** The entry's title, or else the session's id. */
  title: Schema.String,
  directory: Schema.String,
  text: Schema.String,
})
export type Notice = typeof Notice.Type
