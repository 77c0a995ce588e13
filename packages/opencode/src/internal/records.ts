/** Changes to a session's metadata. The server replaces the whole object, so each is a read and a write under a lock. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Api } from "./api.ts"
import type { Call } from "./http.ts"
import { makeLock } from "./lock.ts"
import { recordOf, type SessionRecord, withRecord } from "./stored.ts"
import type * as Wire from "./wire.ts"

type Patch = Pick<Wire.Session, "metadata" | "permissions">

/** Each writes only if something changes, and returns the session as it was before. */
export interface Records {
  readonly patch: (sessionId: string, change: (session: Wire.Session) => Patch) => Call<Wire.Session>
  readonly update: (
    sessionId: string,
    change: (record: SessionRecord, session: Wire.Session) => SessionRecord,
  ) => Call<Wire.Session>
}

const print = ({ metadata = {}, permissions = [] }: Patch): string => JSON.stringify([metadata, permissions])

export const makeRecords = Effect.fnUntraced(function* (api: Api): Effect.fn.Return<Records, never, Scope.Scope> {
  const lock = yield* makeLock
  const patch: Records["patch"] = (sessionId, change) =>
    api.session(sessionId).pipe(
      Effect.tap((session) => {
        const body = change(session)
        return print({ ...session, ...body }) === print(session)
          ? Effect.void
          : api.act("PATCH", sessionId, [], { body })
      }),
      lock(sessionId),
    )
  return {
    patch,
    update: (sessionId, change) =>
      patch(sessionId, (session) => ({ metadata: withRecord(session, change(recordOf(session), session)) })),
  }
})
