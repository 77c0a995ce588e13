/**
 * The journal's record `delegation`, version 1. Every later release must read it. It names the session that delegated to
 * this one, and the children to which this one has delegated. A session with neither has no record.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Journal, JournalError } from "../../Journal.ts"
import { CycleOutcome } from "../../SessionEvent.ts"
import { decode } from "../journal/records.ts"

const ChildEntry = Schema.Struct({
  sessionId: Schema.String,
  title: Schema.String,
  /** The parent's turn that the child is a part of. */
  turnId: Schema.String,
  /** The mark of the parent's latest cycle when the child began. A replay shows the child after that cycle. */
  afterMark: Schema.Number,
  /** This is absent while the backend may still be running the child. */
  outcome: Schema.optional(CycleOutcome),
})

/** One child, as its parent remembers it. */
export type ChildEntry = typeof ChildEntry.Type

const DelegationRecord = Schema.Struct({
  version: Schema.Literal(1),
  /** `depth` is 1 for a child of a session that has no parent itself. */
  parent: Schema.optional(Schema.Struct({ sessionId: Schema.String, depth: Schema.Int })),
  /** Oldest first. */
  children: Schema.Array(ChildEntry),
})

/** A session's parent and children. */
export type DelegationRecord = typeof DelegationRecord.Type

const name = "delegation"

/** Reads a session's record. A session that has none has no parent and no children. */
export const readDelegation = (
  journal: Journal["Service"],
  sessionId: string,
): Effect.Effect<DelegationRecord, JournalError> =>
  Effect.flatMap(journal.read(sessionId, name), (stored) =>
    stored === undefined
      ? Effect.succeed({ version: 1, children: [] })
      : decode(DelegationRecord, sessionId, name, stored),
  )

/** Stores a session's record, or removes one that is empty. */
export const writeDelegation = (
  journal: Journal["Service"],
  sessionId: string,
  record: DelegationRecord,
): Effect.Effect<void, JournalError> =>
  journal.write(sessionId, name, record.parent || record.children.length > 0 ? record : undefined)
