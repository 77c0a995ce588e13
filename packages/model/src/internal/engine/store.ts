/** The stored format: one log of changes for each session, and one log of the ids of all sessions. */
import * as Effect from "effect/Effect"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { Allow, type BackendError } from "@acp-lifetime/core/Backend"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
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
  allow: Schema.optional(Allow),
  /** The driver's own value. */
  note: Schema.optional(Schema.Unknown),
})
export type Header = typeof Header.Type

/**
 * Keeps the first `keep` cycles, and adds `cycles` after them. With `continues`, the first of those begins with that many
 * entries of the checkpoint that it replaces.
 */
const Change = Schema.Struct({
  session: Header,
  keep: Schema.Int,
  cycles: Schema.Array(Cycle),
  continues: Schema.optional(Schema.Int),
})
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

/** Whether a log may be named by the id itself. A file name spends three characters on each colon, and has 255. */
const fitsInKey = (id: string): boolean =>
  /^[\w:-]{1,128}$/.test(id) && encodeURIComponent(id).length <= 230 && id !== "sessions"

/** A short name for any id. The id is hashed as JSON, because UTF-8 cannot tell lone surrogates apart. */
const digestOf = (id: string): Effect.Effect<string> =>
  Effect.map(
    Effect.promise(() => crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify(id)))),
    (bytes) => `sha256.${Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("")}`,
  )

const logsRemembered = 1000

const indices = (length: number): ReadonlyArray<number> => Array.from({ length }, (_, index) => index)

const readAll = <A>(log: Log.Log<A>): Call<ReadonlyArray<A>> =>
  Effect.flatMap(log.length, (length) => Effect.forEach(indices(length), log.read, { concurrency: 16 }))

/** A store on a `KeyValueStore`. */
export const make = (store: KeyValueStore): Store => {
  const index = Log.make(store, "acp-lifetime.sessions", Schema.String)
  const indexLock = Semaphore.makeUnsafe(1)
  const logNamed = (name: string): Log.Log<Change> => Log.make(store, `acp-lifetime.${name}`, Change)
  const logs = new BoundedMap<string, Log.Log<Change>>(logsRemembered)

  /**
   * A file system may ignore letter case, so a new log whose id has a capital letter is named by the id's digest. A log
   * that exists under such an id is still used, but only for the session that it holds.
   */
  const findLog = Effect.fnUntraced(function* (sessionId: string) {
    if (fitsInKey(sessionId)) {
      const plain = logNamed(sessionId)
      const length = yield* plain.length
      if (length === 0 && sessionId === sessionId.toLowerCase()) return plain
      if (length > 0 && (yield* plain.read(length - 1)).session.id === sessionId) return plain
    }
    return logNamed(yield* digestOf(sessionId))
  })

  const logOf = Effect.fnUntraced(function* (sessionId: string) {
    const log = logs.get(sessionId) ?? (yield* findLog(sessionId))
    logs.set(sessionId, log)
    return log
  })

  const latest = Effect.fnUntraced(function* (sessionId: string) {
    const log = yield* logOf(sessionId)
    const length = yield* log.length
    return length === 0 ? [] : [(yield* log.read(length - 1)).session]
  })

  return {
    load: Effect.fnUntraced(function* (sessionId) {
      const changes = yield* readAll(yield* logOf(sessionId))
      const cycles: Array<Cycle> = []
      for (const change of changes) {
        const [replaced] = cycles.splice(change.keep)
        const start = replaced?.entries.slice(0, change.continues ?? 0) ?? []
        for (const [index, cycle] of change.cycles.entries())
          cycles.push(index === 0 ? { ...cycle, entries: [...start, ...cycle.entries] } : cycle)
      }
      const last = changes.at(-1)
      return last && { header: last.session, cycles, revision: changes.length }
    }),
    save: Effect.fnUntraced(function* (change, revision) {
      if (revision === 0) yield* indexLock.withPermit(index.append(change.session.id))
      yield* (yield* logOf(change.session.id)).append(change, revision)
    }),
    remove: (sessionId) => Effect.flatMap(logOf(sessionId), (log) => log.remove),
    headers: Effect.gen(function* () {
      const readable = (sessionId: string) =>
        Effect.catch(latest(sessionId), (error) => Effect.as(Effect.logWarning(error.message), []))
      return (yield* Effect.forEach(new Set(yield* readAll(index)), readable, { concurrency: 16 })).flat()
    }),
  }
}
