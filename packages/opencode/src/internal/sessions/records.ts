/** Changes to a session's metadata. The server replaces the whole object, so each change is a read and a write under a lock. */
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Api } from "../transport/api.ts"
import { type Call, refuse } from "../transport/http.ts"
import { isWritable, recordOf, type SessionRecord, withRecord } from "./stored.ts"
import type * as Wire from "../transport/wire.ts"

type Patch = Pick<Wire.SessionData, "metadata" | "permissions">

/** Each method writes only if something changes, and returns the session as it was before. */
export interface Records {
  readonly patch: (sessionId: string, change: (session: Wire.SessionData) => Patch) => Call<Wire.SessionData>
  readonly update: (
    sessionId: string,
    change: (record: SessionRecord, session: Wire.SessionData) => SessionRecord,
  ) => Call<Wire.SessionData>
}

const unreadable =
  "This session's acp-lifetime metadata is damaged, or from a newer release. Upgrade acp-lifetime, or start a new session."

const print = ({ metadata = {}, permissions = [] }: Patch): string => JSON.stringify([metadata, permissions])

/** The lock holds only within this process, so a write by another process at the same moment can be lost. */
export const makeRecords = Effect.fnUntraced(function* (api: Api): Effect.fn.Return<Records, never, Scope.Scope> {
  const locked = yield* makeKeyedLock
  const write = (sessionId: string, change: (session: Wire.SessionData) => Call<Patch>): Call<Wire.SessionData> =>
    api.session(sessionId).pipe(
      Effect.tap((session) =>
        Effect.flatMap(change(session), (body) =>
          print({ ...session, ...body }) === print(session) ? Effect.void : api.act("PATCH", sessionId, [], { body }),
        ),
      ),
      (effect) => locked(sessionId, effect),
    )
  return {
    patch: (sessionId, change) => write(sessionId, (session) => Effect.succeed(change(session))),
    update: (sessionId, change) =>
      write(sessionId, (session) =>
        isWritable(session)
          ? Effect.succeed({ metadata: withRecord(session, change(recordOf(session), session)) })
          : Effect.fail(refuse("failed", unreadable)),
      ),
  }
})
