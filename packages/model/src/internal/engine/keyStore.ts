/** Keeps sessions in any `KeyValueStore`: one log of changes for each session, and one log of the ids of all sessions. */
import * as Effect from "effect/Effect"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import type { BackendError } from "@acp-lifetime/core/Backend"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import * as Log from "./log.ts"
import { applyChange, Change, idIsTaken, type Store } from "./store.ts"
import type { Cycle } from "./transcript.ts"

type Call<A = void> = Effect.Effect<A, BackendError>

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

/** The engines of one process may share a store, and with it the log of ids. */
const locks = new WeakMap<KeyValueStore, Semaphore.Semaphore>()

/** A store on a `KeyValueStore`. */
export const make = (store: KeyValueStore): Store => {
  const index = Log.make(store, "acp-lifetime.sessions", Schema.String)
  const oneNewSessionAtATime = locks.get(store) ?? Semaphore.makeUnsafe(1)
  locks.set(store, oneNewSessionAtATime)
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

  const create = Effect.fnUntraced(function* (change: Change) {
    const { id } = change.session
    const log = yield* logOf(id)
    if ((yield* log.length) > 0) return yield* idIsTaken(id)
    yield* index.append(id)
    yield* log.append(change, 0)
  })

  return {
    load: Effect.fnUntraced(function* (sessionId) {
      const changes = yield* readAll(yield* logOf(sessionId))
      const cycles: Array<Cycle> = []
      for (const change of changes) applyChange(cycles, change)
      const last = changes.at(-1)
      return last && { header: last.session, cycles, revision: changes.length }
    }),
    save: Effect.fnUntraced(function* (change, revision) {
      if (revision === 0) yield* oneNewSessionAtATime.withPermit(create(change))
      else yield* (yield* logOf(change.session.id)).append(change, revision)
      return { revision: revision + 1, cycles: change.cycles }
    }),
    remove: (sessionId) => Effect.flatMap(logOf(sessionId), (log) => log.remove),
    headers: Effect.gen(function* () {
      const readable = (sessionId: string) =>
        Effect.catch(latest(sessionId), (error) => Effect.as(Effect.logWarning(error.message), []))
      return (yield* Effect.forEach(new Set(yield* readAll(index)), readable, { concurrency: 16 })).flat()
    }),
  }
}
