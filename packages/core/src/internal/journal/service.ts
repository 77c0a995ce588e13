/** The journal's service and its error, which `Journal.ts` exports. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as SessionFiles from "../../SessionFiles.ts"

/** The journal could not be read or written. `message` is shown to users. */
export class JournalError extends Schema.TaggedError<JournalError>()("JournalError", { message: Schema.String }) {}

/**
 * Named JSON records for each session. The runtime uses the names `agent`, `turns`, `request-N`, `pause`, `annotations` and
 * `annotations-N`. A Layer of your own may keep records under other names that have no dot in them, and should give each
 * record a version.
 */
export class Journal extends Context.Service<
  Journal,
  {
    /** Gives `undefined` if there is no such record. */
    readonly read: (sessionId: string, name: string) => Effect.Effect<unknown, JournalError>
    /**
     * Replaces the record as a whole, and returns once it is stored. Writing `undefined` removes it. After a failure,
     * `Journal.layer` gives the new record to `read`, and stores it as soon as it can. With `flush: false` the
     * record survives the death of the process, but a power cut may lose it until a later write of the session is flushed.
     */
    readonly write: (
      sessionId: string,
      name: string,
      record: unknown,
      options?: SessionFiles.WriteOptions,
    ) => Effect.Effect<void, JournalError>
    /** The ids of the sessions that have records, in no order. It is absent if the store cannot list its keys. */
    readonly sessions?: Effect.Effect<ReadonlyArray<string>, JournalError> | undefined
    /** It is present if the records are in a `FileStore`, and is for the runtime's own use. */
    readonly files?: SessionFiles.SessionFiles | undefined
  }
>()("acp-lifetime/Journal") {}
