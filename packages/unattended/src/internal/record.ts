/** One named record in a session's journal. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { Journal, JournalError } from "@acp-lifetime/core/Journal"
import type { WriteOptions } from "@acp-lifetime/core/SessionFiles"

/** A record that has a Schema. */
export interface JournalRecord<A> {
  /** Fails if the record is damaged, or was written by a later release in a format that this one does not know. */
  readonly read: Effect.Effect<A | undefined, JournalError>
  /** Stores what `current` returns once the earlier writes are done, so the latest state is the one that stays. */
  readonly write: (current: () => A | undefined, options?: WriteOptions) => Effect.Effect<void, JournalError>
}

/** Returns the function that gives each session its record of this name. */
export const journalRecords = <A>(
  name: string,
  schema: Schema.Decoder<A>,
): Effect.Effect<(sessionId: string) => Effect.Effect<JournalRecord<A>>, never, Journal> => {
  const decode = Schema.decodeUnknownEffect(Schema.UndefinedOr(schema))
  const unknownFormat = (): JournalError =>
    new JournalError({ message: `The journal's record "${name}" has a format that this release does not know.` })
  return Journal.useSync(
    (journal) => (sessionId) =>
      Effect.map(Semaphore.make(1), (lock) => ({
        read: Effect.flatMap(journal.read(sessionId, name), (json) => Effect.mapError(decode(json), unknownFormat)),
        // A write finishes even if the runtime ends. Otherwise a stop just before a quit could be forgotten.
        write: (current, options) =>
          Effect.uninterruptible(
            lock.withPermit(Effect.suspend(() => journal.write(sessionId, name, current(), options))),
          ),
      })),
  )
}
