/**
 * Puts a session's record back after another program has erased it. OpenCode replaces the whole metadata at each write,
 * so a plugin that stores a value of its own may do that by accident. A host never removes the record.
 */
import { metadataKey } from "@acp-lifetime/rpc"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import type { Api } from "../transport/api.ts"
import type * as Wire from "../transport/wire.ts"

const capacity = 2048

/** The server's API, in which a session that is read has its record. */
export interface RestoringApi extends Api {
  /** Restores the session's record in the background, if it is known to have had one. */
  readonly restoreSoon: (sessionId: string) => Effect.Effect<unknown>
}

/** Remembers each record that is read or written through the result. Reading a session then restores its record. */
export const restoringRecords = Effect.fnUntraced(function* (
  api: Api,
): Effect.fn.Return<RestoringApi, never, Scope.Scope> {
  const scope = yield* Effect.scope
  const locked = yield* makeKeyedLock
  const latest = new BoundedMap<string, unknown>(capacity)
  const isErased = ({ id, metadata }: Wire.SessionData): boolean =>
    metadata?.[metadataKey] === undefined && latest.get(id) !== undefined

  const restore = Effect.fnUntraced(function* (sessionId: string) {
    const session = yield* api.session(sessionId)
    if (!isErased(session)) return session
    const metadata = { ...session.metadata, [metadataKey]: latest.get(sessionId) }
    yield* api.act("PATCH", sessionId, [], { body: { metadata } })
    return { ...session, metadata }
  })

  return {
    ...api,
    restoreSoon: (sessionId) =>
      latest.get(sessionId) === undefined
        ? Effect.void
        : locked(sessionId, restore(sessionId)).pipe(Effect.ignore, Effect.forkIn(scope)),
    session: Effect.fnUntraced(function* (sessionId) {
      const before = latest.get(sessionId)
      const session = yield* api.session(sessionId)
      if (isErased(session)) return yield* locked(sessionId, restore(sessionId))
      const record = session.metadata?.[metadataKey]
      // A write that has ended meanwhile may be newer than this reply.
      if (record !== undefined && latest.get(sessionId) === before) latest.set(sessionId, record)
      return session
    }),
    act: (method, sessionId, path, options) =>
      Effect.map(api.act(method, sessionId, path, options), () => {
        const metadata = Predicate.hasProperty(options?.body, "metadata") && path.length === 0 && options.body.metadata
        if (Predicate.hasProperty(metadata, metadataKey)) latest.set(sessionId, metadata[metadataKey])
      }),
  }
})
