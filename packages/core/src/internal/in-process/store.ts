/** The stored format: one log of changes for each session, and one log of the ids of all sessions. */
import * as Effect from "effect/Effect"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import type { BackendError } from "../../Backend.ts"
import * as Log from "./log.ts"
import { Cycle } from "./transcript.ts"

const Header = Schema.Struct({
  id: Schema.String,
  directory: Schema.String,
  title: Schema.optional(Schema.String),
  updatedAt: Schema.Finite,
  started: Schema.Finite,
  ended: Schema.Finite,
  permissions: Schema.Array(
    Schema.Struct({
      action: Schema.String,
      resource: Schema.String,
      effect: Schema.Literals(["allow", "deny", "ask"]),
    }),
  ),
})
export type Header = typeof Header.Type

/** Keeps the first `keep` cycles, and adds `cycles` after them. */
const Change = Schema.Struct({ session: Header, keep: Schema.Int, cycles: Schema.Array(Cycle) })
export type Change = typeof Change.Type

/** A session as it is read back from the store. */
export interface Stored {
  readonly header: Header
  readonly cycles: Array<Cycle>
  /** How many changes are stored. */
  readonly revision: number
}

type Call<A = void> = Effect.Effect<A, BackendError>

/** Where sessions are kept. `save` is refused unless `revision` changes have been stored before. */
export interface Store {
  readonly load: (sessionId: string) => Call<Stored | undefined>
  readonly save: (change: Change, revision: number) => Call
  readonly remove: (sessionId: string) => Call
  readonly headers: Call<ReadonlyArray<Header>>
}

/** The store of a backend that keeps its sessions in memory alone. */
export const none: Store = {
  load: () => Effect.undefined,
  save: () => Effect.void,
  remove: () => Effect.void,
  headers: Effect.succeed([]),
}

/** An id that is safe to use in a store's key. */
export const newSessionId = (): string => `ses_${crypto.randomUUID()}`

/** Other ids come from clients, and may be more than a store can take as a key. */
const isSessionId = (id: string): boolean => /^ses_[0-9a-f-]{36}$/.test(id)

const indices = (length: number): ReadonlyArray<number> => Array.from({ length }, (_, index) => index)

const readAll = <A>(log: Log.Log<A>): Call<ReadonlyArray<A>> =>
  Effect.flatMap(log.length, (length) => Effect.forEach(indices(length), log.read, { concurrency: 16 }))

/** A store on a `KeyValueStore`. */
export const make = (store: KeyValueStore): Store => {
  const index = Log.make(store, "acp-lifetime.sessions", Schema.String)
  const indexLock = Semaphore.makeUnsafe(1)
  const logOf = (sessionId: string) => Log.make(store, `acp-lifetime.${sessionId}`, Change)

  const latest = Effect.fnUntraced(function* (sessionId: string) {
    const log = logOf(sessionId)
    const length = yield* log.length
    return length === 0 ? [] : [(yield* log.read(length - 1)).session]
  })

  return {
    load: Effect.fnUntraced(function* (sessionId) {
      const changes = isSessionId(sessionId) ? yield* readAll(logOf(sessionId)) : []
      const cycles: Array<Cycle> = []
      for (const change of changes) {
        cycles.splice(change.keep)
        for (const cycle of change.cycles) cycles.push(cycle)
      }
      const last = changes.at(-1)
      return last && { header: last.session, cycles, revision: changes.length }
    }),
    save: Effect.fnUntraced(function* (change, revision) {
      if (revision === 0) yield* indexLock.withPermit(index.append(change.session.id))
      yield* logOf(change.session.id).append(change, revision)
    }),
    remove: (sessionId) => logOf(sessionId).remove,
    headers: Effect.gen(function* () {
      const readable = (sessionId: string) =>
        Effect.catch(latest(sessionId), (error) => Effect.as(Effect.logWarning(error.message), []))
      return (yield* Effect.forEach(yield* readAll(index), readable, { concurrency: 16 })).flat()
    }),
  }
}
