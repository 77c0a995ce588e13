/**
 * What a session must not forget when its host dies: accepted prompts, the running turn, a stop that the backend has not
 * confirmed, and outcomes. It is kept in memory unless you provide `Journal.layer`. Processes may share a `FileStore`,
 * and any other store is for one process at a time.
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
import type * as Scope from "effect/Scope"
import { journalInMemory } from "./internal/journal/inMemory.ts"
import { budgetName, turnsName } from "./internal/journal/names.ts"
import { retryingWrites } from "./internal/journal/retryingWrites.ts"
import { Journal, JournalError } from "./internal/journal/service.ts"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { mustBeUsed } from "./internal/wiring.ts"
import * as SessionFiles from "./SessionFiles.ts"

export { Journal, JournalError }

const keyPrefix = "acp-lifetime.journal."
const keyOf = (sessionId: string, name: string): string => `${keyPrefix}${name}.${sessionId}`

const sessionsIn = (keys: ReadonlyArray<string>): ReadonlyArray<string> => [
  ...new Set(
    keys.flatMap((key) => (key.startsWith(keyPrefix) ? key.slice(key.indexOf(".", keyPrefix.length) + 1) : [])),
  ),
]

const Json = Schema.fromJsonString(Schema.Unknown)

const failing = (doing: string) =>
  Effect.mapError((error: unknown) => new JournalError({ message: `Could not ${doing}. ${messageOf(error)}` }))

const asJournalError = Effect.mapError(({ message }: SessionFiles.StoreError) => new JournalError({ message }))

const onKeys = Effect.fnUntraced(function* (
  store: KeyValueStore,
): Effect.fn.Return<Journal["Service"], never, Scope.Scope> {
  const records = yield* retryingWrites({
    read: (sessionId, name) =>
      store.get(keyOf(sessionId, name)).pipe(
        Effect.flatMap((text) => (text === undefined ? Effect.undefined : Schema.decodeEffect(Json)(text))),
        failing(`read the journal's record ${keyOf(sessionId, name)}`),
      ),
    write: (sessionId, name, record) => {
      const key = keyOf(sessionId, name)
      const change = record === undefined ? store.remove(key) : store.set(key, JSON.stringify(record))
      return failing(`write the journal's record ${key}`)(change)
    },
  })
  // The `KeyValueStore` of Effect 4.0 has no `keys`.
  const { keys } = store as { readonly keys?: Effect.Effect<ReadonlyArray<string>, unknown> }
  return { ...records, sessions: keys && failing("list the journal's sessions")(Effect.map(keys, sessionsIn)) }
})

const onFiles = Effect.fnUntraced(function* (
  files: SessionFiles.SessionFiles,
): Effect.fn.Return<Journal["Service"], never, Scope.Scope> {
  const records = yield* retryingWrites(
    {
      read: (sessionId, name) => asJournalError(files.journal.read(sessionId, name)),
      write: (...change) => asJournalError(files.journal.write(...change)),
    },
    (sessionId) => asJournalError(files.owners.claim(sessionId)),
  )
  return { ...records, sessions: asJournalError(files.journal.sessions), files }
})

const inStore = Layer.effect(
  Journal,
  KeyValueStore.use((store) => {
    const files = SessionFiles.of(store)
    return files ? onFiles(files) : onKeys(store)
  }),
)

const besideFiles = Effect.fnUntraced(function* (
  files: SessionFiles.SessionFiles,
): Effect.fn.Return<Journal["Service"], never, Scope.Scope> {
  const [memory, stored] = [journalInMemory(), yield* onFiles(files)]
  const { claim, noteVisit } = files.owners
  /** A cap that another process has stored holds here too, and what is spent here counts against it. */
  const readStored: Journal["Service"]["read"] = (sessionId, name) =>
    name === budgetName ? stored.read(sessionId, name) : Effect.undefined
  const writeInMemory: Journal["Service"]["write"] = (sessionId, name, record) =>
    claim(sessionId).pipe(
      Effect.andThen(name === turnsName ? Effect.ignore(noteVisit(sessionId)) : Effect.void),
      Effect.scoped,
      asJournalError,
      Effect.andThen(memory.write(sessionId, name, record)),
    )
  return {
    sessions: memory.sessions,
    files,
    read: (sessionId, name) =>
      Effect.flatMap(readStored(sessionId, name), (record) =>
        record === undefined ? memory.read(sessionId, name) : Effect.succeed(record),
      ),
    write: (sessionId, name, record, options) =>
      Effect.flatMap(readStored(sessionId, name), (present) =>
        (present === undefined ? writeInMemory : stored.write)(sessionId, name, record, options),
      ),
  }
})

const inMemoryWithClaims = Layer.effect(
  Journal,
  KeyValueStore.use((store) => {
    const files = SessionFiles.of(store)
    return files ? besideFiles(files) : Effect.sync(journalInMemory)
  }),
)

const beneathSessions = (name: string, layer: typeof inStore): Layer.Layer<Journal, never, KeyValueStore> =>
  mustBeUsed(name, layer, (beneath) => Context.getOrUndefined(beneath, Journal) !== undefined)

/** Keeps the journal in the `KeyValueStore`, whose `set` must be atomic. Provide it beneath `Lifetime.layer`. */
export const layer: Layer.Layer<Journal, never, KeyValueStore> = beneathSessions("Journal.layer", inStore)

/**
 * Keeps the journal in memory, for a process whose work ends with it. On a `FileStore` it still takes turns with the other
 * processes, so that a session has one owner. Only a budget that one of them has stored is read from the store, and kept up
 * to date there.
 */
export const layerEphemeral: Layer.Layer<Journal, never, KeyValueStore> = beneathSessions(
  "Journal.layerEphemeral",
  inMemoryWithClaims,
)
