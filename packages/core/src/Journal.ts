/**
 * What a session must not forget when its host dies: accepted prompts, the running turn, a stop that the backend has not
 * confirmed, and outcomes. It is kept in memory unless you provide `Journal.layer`. One process at a time may use a store.
 *
 * @example
 * ```ts
 * import { Journal, Lifetime } from "acp-lifetime"
 * import { Layer } from "effect"
 *
 * // This still needs a backend and a `KeyValueStore`.
 * const durable = Lifetime.layer.pipe(Layer.provide(Journal.layer))
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Schema from "effect/Schema"
import { retryingWrites } from "./internal/journal/retryingWrites.ts"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { mustBeUsed } from "./internal/wiring.ts"

/** The journal could not be read or written. `message` is shown to users. */
export class JournalError extends Schema.TaggedError<JournalError>()("JournalError", { message: Schema.String }) {}

/**
 * Named JSON records for each session. The runtime uses the names `agent`, `turns`, `request-N`, `annotations` and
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
     * `Journal.layer` gives the new record to `read`, and stores it as soon as it can.
     */
    readonly write: (sessionId: string, name: string, record: unknown) => Effect.Effect<void, JournalError>
  }
>()("acp-lifetime/Journal") {}

const keyOf = (sessionId: string, name: string): string => `acp-lifetime.journal.${name}.${sessionId}`

const Json = Schema.fromJsonString(Schema.Unknown)

const failing = (verb: string, key: string) =>
  Effect.mapError(
    (error: unknown) =>
      new JournalError({ message: `Could not ${verb} the journal's record ${key}. ${messageOf(error)}` }),
  )

const inStore = Layer.effect(
  Journal,
  Effect.gen(function* () {
    const store = yield* KeyValueStore
    const texts = yield* retryingWrites({
      read: (key) => store.get(key),
      write: (key, text) => (text === undefined ? store.remove(key) : store.set(key, text)),
    })
    return Journal.of({
      read: (sessionId, name) =>
        texts.read(keyOf(sessionId, name)).pipe(
          Effect.flatMap((text) => (text === undefined ? Effect.undefined : Schema.decodeEffect(Json)(text))),
          failing("read", keyOf(sessionId, name)),
        ),
      write: (sessionId, name, record) => {
        const key = keyOf(sessionId, name)
        return failing("write", key)(texts.write(key, record === undefined ? undefined : JSON.stringify(record)))
      },
    })
  }),
)

/** Keeps the journal in the `KeyValueStore`, whose `set` must be atomic. Provide it beneath `Lifetime.layer`. */
export const layer: Layer.Layer<Journal, never, KeyValueStore> = mustBeUsed(
  "Journal.layer",
  inStore,
  (beneathSessions) => Context.getOrUndefined(beneathSessions, Journal) !== undefined,
)
