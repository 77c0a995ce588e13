/** The table of sessions: creating, loading on first use, listing and removing. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { BackendError, type BackendSessions } from "@acp-lifetime/core/Backend"
import { infoOf, Session, type Shared } from "./session.ts"
import { type Header, idIsTaken, newSessionId, none } from "./store.ts"
import { copyTo, type Cycle } from "./transcript.ts"

type Call<A = void> = Effect.Effect<A, BackendError>

type NewHeader = Pick<Header, "directory" | "title" | "permissions" | "allow" | "note"> & {
  readonly id?: string | undefined
}

/** What `peek` gives. */
export interface Found {
  readonly header: Header
  readonly session?: Session
}

/** All sessions, whether they are in memory or only in the store. */
export interface Sessions {
  readonly get: (sessionId: string) => Call<Session>
  /** Finds a session, and loads it only if the store cannot give its header alone. One that is not in memory is at rest. */
  readonly peek: (sessionId: string) => Call<Found>
  /** Runs `change` under the session's lock. Once begun, it is not interrupted. */
  readonly locked: <A>(sessionId: string, change: (session: Session) => Call<A>) => Call<A>
  /** The session gets the `id` if that is free. The cycles are copied under ids of its own. */
  readonly add: (header: NewHeader, cycles: ReadonlyArray<Cycle>) => Call<Session>
  readonly release: (sessionId: string) => void
  readonly headers: Call<ReadonlyArray<Header>>
  /** Removes a session that is in memory, and reports that. */
  readonly forget: (session: Session) => Call
  /** Removes a session without reading its history. It gives false, and does nothing, if the session is in memory. */
  readonly removeUnloaded: (sessionId: string) => Call<boolean>
  readonly list: BackendSessions["Service"]["list"]
}

const pageSize = 50

const notFound = (sessionId: string): BackendError =>
  new BackendError({ reason: "not-found", message: `There is no session "${sessionId}".` })

const withoutTrailingSlash = (directory: string): string => directory.replace(/(?<=[^\\/])[\\/]+$/, "")

/** A key for a session that sorts, as text, in the order of the list. The key also serves as the cursor. */
const positionOf = (header: Header): string =>
  `${Math.floor(header.updatedAt).toString().padStart(16, "0")}.${header.id}`

/** A session stays in memory from its first use until it is released or removed. */
export const make = (shared: Shared): Sessions => {
  const loaded = new Map<string, Session>()
  /** Whoever reads the store holds this, so that no other call loads and changes a session meanwhile. */
  const loading = Semaphore.makeUnsafe(1)

  const load = Effect.fnUntraced(function* (sessionId: string) {
    const known = loaded.get(sessionId)
    if (known) return known
    const stored = yield* shared.store.load(sessionId)
    if (!stored) return yield* notFound(sessionId)
    const session = new Session(shared, stored)
    loaded.set(sessionId, session)
    return session
  })

  const get: Sessions["get"] = (sessionId) =>
    Effect.suspend(() => {
      const session = loaded.get(sessionId)
      return session ? Effect.succeed(session) : loading.withPermit(load(sessionId))
    })

  const find = Effect.fnUntraced(function* (sessionId: string): Effect.fn.Return<Found, BackendError> {
    const { headerOf } = shared.store
    const header = headerOf && !loaded.has(sessionId) ? yield* headerOf(sessionId) : undefined
    if (header && !loaded.has(sessionId)) return { header }
    const session = yield* load(sessionId)
    return { header: session.header, session }
  })

  const peek: Sessions["peek"] = (sessionId) =>
    Effect.suspend(() => (loaded.has(sessionId) ? find(sessionId) : loading.withPermit(find(sessionId))))

  const erase = Effect.fnUntraced(function* (sessionId: string) {
    yield* shared.store.remove(sessionId)
    loaded.delete(sessionId)
    shared.publish({ _tag: "SessionDeleted", sessionId })
  }, Effect.uninterruptible)

  const removeUnloaded = Effect.fnUntraced(function* (sessionId: string) {
    if ((yield* find(sessionId)).session) return false
    yield* erase(sessionId)
    return true
  }, loading.withPermits(1))

  const create = Effect.fnUntraced(function* (id: string, given: NewHeader, cycles: ReadonlyArray<Cycle>) {
    if (loaded.has(id)) return yield* idIsTaken(id)
    const { started = 0, ended = 0 } = cycles.at(-1) ?? {}
    const header = { ...given, id, started, ended, updatedAt: shared.mark(ended) }
    const session = new Session(shared, { header, cycles: copyTo(id, cycles), revision: 0 })
    yield* session.save(header, cycles.length, [])
    loaded.set(id, session)
    return session
  })

  const headers = Effect.map(shared.store.headers, (stored) => {
    const all = [...stored, ...Array.from(loaded.values(), (session) => session.header)]
    return [...new Map(all.map((header) => [header.id, header])).values()]
  })

  return {
    get,
    peek,
    removeUnloaded,
    headers,
    release: (sessionId) => {
      if (shared.store !== none && loaded.get(sessionId)?.isWhollyStored) loaded.delete(sessionId)
    },
    locked: (sessionId, change) =>
      Effect.flatMap(get(sessionId), (session) =>
        Effect.suspend(() => (session.removed ? Effect.fail(notFound(sessionId)) : change(session))).pipe(
          Effect.uninterruptible,
          session.lock.withPermits(1),
        ),
      ),
    add: (given, cycles) =>
      create(given.id ?? newSessionId(), given, cycles).pipe(
        Effect.catchIf(
          ({ reason }) => reason === "busy",
          () => create(newSessionId(), given, cycles),
        ),
        Effect.uninterruptible,
      ),
    forget: ({ id }) => erase(id),
    list: Effect.fnUntraced(function* ({ directory, cursor }) {
      if (cursor !== undefined && !/^\d{16}\./.test(cursor))
        return yield* new BackendError({ reason: "invalid", message: "That cursor is not from this list." })
      const wanted = directory === undefined ? undefined : withoutTrailingSlash(directory)
      const rest = (yield* headers)
        .filter((header) => wanted === undefined || withoutTrailingSlash(header.directory) === wanted)
        .map((header) => ({ header, position: positionOf(header) }))
        .filter(({ position }) => cursor === undefined || position < cursor)
        .sort((a, b) => (a.position < b.position ? 1 : -1))
      return {
        sessions: rest.slice(0, pageSize).map(({ header }) => infoOf(header)),
        ...(rest.length > pageSize && { cursor: rest[pageSize - 1]?.position }),
      }
    }),
  }
}
