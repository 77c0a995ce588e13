/**
 * Tracks which messages have entered a session, so that a prompt with a repeated `idempotencyKey` runs nothing. A
 * message's id is derived from its key, so the backend's history serves as the record. Only commands that start no turn
 * need a separate record, in the journal.
 */
import { createHash } from "node:crypto"
import { Backend, type Journal, type Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Services } from "../connection/services.ts"

/** The messages of one session. */
export interface Inserted {
  /** Takes note of an update. */
  readonly note: (update: Turn.Update) => void
  /** The id of the message that the turn id stands for, if this connection has seen it enter the conversation. */
  readonly seen: (turnId: string) => string | undefined
  /** As `seen`, but also for earlier connections. It reads the history at most once. */
  readonly find: (turnId: string) => Effect.Effect<string | undefined, Backend.BackendError>
  /** Whether a command that is no turn has run under this id. */
  readonly hasRunLocally: (turnId: string) => Effect.Effect<boolean, Backend.BackendError>
  /** Stores that such a command is about to run. */
  readonly recordLocal: (turnId: string) => Effect.Effect<void, Backend.BackendError>
}

/**
 * Derives the turn id from a key. The id does not reveal the key, and depends on the session, so the same key counts as
 * new in a fork.
 */
export const turnIdOf = (sessionId: string, key: string): string =>
  createHash("sha256")
    .update(JSON.stringify([sessionId, key]))
    .digest("hex")
    .slice(0, 32)

const recordName = "local-commands"
const Stored = Schema.UndefinedOr(Schema.Struct({ version: Schema.Literal(1), turnIds: Schema.Array(Schema.String) }))
const localCommandsKept = 1000

const notStored = ({ message }: { readonly message: string }): Backend.BackendError =>
  new Backend.BackendError({
    reason: "failed",
    message: `The command was not run. The journal's record "${recordName}" cannot be used. ${message}`,
  })

/** Removes what `recordLocal` has stored for a session that has been deleted. */
export const erase = (journal: Journal.Journal["Service"] | undefined, sessionId: string): Effect.Effect<void> =>
  journal ? Effect.ignore(journal.write(sessionId, recordName, undefined)) : Effect.void

/** A session that `isNew` has no message from a key of its own. */
export const make = (
  { backend, call }: Services,
  journal: Journal.Journal["Service"] | undefined,
  sessionId: string,
  isNew: boolean,
): Inserted => {
  /** The ids of the inputs that have been delivered, and of the turns that are commands. */
  const ids = new Set<string>()
  let hasHistory = isNew

  const noteHistory = (events: Turn.UpdateOf<"Replayed">["updates"]): void => {
    hasHistory = true
    for (const event of events) {
      if (event._tag === "InputDelivered") ids.add(event.inputId)
      else if (event._tag === "CommandRan") ids.add(event.turnId)
      else if (event._tag === "InputAdmitted" && event.command && event.turnId !== undefined) ids.add(event.turnId)
    }
  }

  const seen: Inserted["seen"] = (turnId) => [turnId, backend.inputId(sessionId, turnId)].find((id) => ids.has(id))

  const readLocal = Effect.gen(function* () {
    const json = journal && (yield* journal.read(sessionId, recordName))
    return (yield* Schema.decodeUnknownEffect(Stored)(json))?.turnIds ?? []
  })

  return {
    seen,
    note: (update) => {
      if (update._tag === "Prompted") ids.add(update.inputId ?? update.turnId)
      else if (update._tag === "TurnStarted" && update.kind === "command") ids.add(update.turnId)
      else if (update._tag === "Replayed" && update.history) noteHistory(update.updates)
    },
    find: Effect.fnUntraced(function* (turnId) {
      if (!hasHistory) noteHistory((yield* call(backend.snapshot(sessionId, { after: 0 }))).events)
      return seen(turnId)
    }),
    hasRunLocally: (turnId) =>
      Effect.mapBoth(readLocal, { onSuccess: (all) => all.includes(turnId), onFailure: notStored }),
    recordLocal: Effect.fnUntraced(function* (turnId) {
      const earlier = yield* readLocal
      const write = (turnIds: ReadonlyArray<string>) =>
        journal?.write(sessionId, recordName, { version: 1, turnIds }) ?? Effect.void
      // The journal stores a failed write later, and the record must not name a command that was refused.
      yield* Effect.tapError(write([...earlier, turnId].slice(-localCommandsKept)), () => Effect.ignore(write(earlier)))
      ids.add(turnId)
    }, Effect.mapError(notStored)),
  }
}
