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
import * as Option from "effect/Option"
import { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Schema from "effect/Schema"
import { BoundedMap } from "./internal/boundedMap.ts"
import { messageOf } from "./internal/message.ts"

/** The journal could not be read or written. `message` is shown to users. */
export class JournalError extends Schema.TaggedError<JournalError>()("JournalError", { message: Schema.String }) {}

/**
 * Named JSON records for each session. The runtime uses the names `turns` and `request-N`. A Layer of your own may keep
 * records under other names that have no dot in them, and should give each record a version.
 */
export class Journal extends Context.Service<
  Journal,
  {
    /** Gives `undefined` if there is no such record. */
    readonly read: (sessionId: string, name: string) => Effect.Effect<unknown, JournalError>
    /** Replaces the record as a whole, and returns once it is stored. Writing `undefined` removes it. */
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

/** Keeps the journal in the `KeyValueStore`, whose `set` must be atomic. Provide it beneath `Lifetime.layer`. */
export const layer: Layer.Layer<Journal, never, KeyValueStore> = Layer.effect(
  Journal,
  KeyValueStore.useSync((store) => ({
    read: (sessionId, name) =>
      store.get(keyOf(sessionId, name)).pipe(
        Effect.flatMap((text) => (text === undefined ? Effect.undefined : Schema.decodeEffect(Json)(text))),
        failing("read", keyOf(sessionId, name)),
      ),
    write: (sessionId, name, record) => {
      const key = keyOf(sessionId, name)
      return failing("write", key)(record === undefined ? store.remove(key) : store.set(key, JSON.stringify(record)))
    },
  })),
)

/** How many records the journal in memory holds. Past this it forgets the one that was written longest ago. */
const recordsInMemory = 10_000

function inMemory(): Journal["Service"] {
  const records = new BoundedMap<string, unknown>(recordsInMemory)
  return {
    read: (sessionId, name) => Effect.sync(() => records.get(keyOf(sessionId, name))),
    write: (sessionId, name, record) =>
      Effect.sync(() => {
        if (record === undefined) records.delete(keyOf(sessionId, name))
        else records.set(keyOf(sessionId, name), record)
      }),
  }
}

/** The journal that is provided beneath this layer, or else one in memory. `Lifetime.layer` includes it. */
export const layerDefault: Layer.Layer<Journal> = Layer.effect(
  Journal,
  Effect.map(Effect.serviceOption(Journal), Option.getOrElse(inMemory)),
)
