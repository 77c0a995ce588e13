/** The snapshot of a session that has just been created. It takes one request, where a consistent reading takes eight. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { sessionInfo } from "../events/convert.ts"
import type { Tracker } from "../events/tracker.ts"
import { spentBy } from "../sessions/usage.ts"
import type { Api } from "../transport/api.ts"
import { versionOf } from "./unchanged.ts"

/** Gives `undefined` unless the session is known to be empty. Whatever happens in it later is yet to come on the stream. */
export const snapshotIfNew = Effect.fnUntraced(function* (
  api: Api,
  tracker: Tracker,
  sessionId: string,
): Effect.fn.Return<Backend.Snapshot | undefined, Backend.BackendError> {
  if (!tracker.newSessions.has(sessionId)) return undefined
  const session = yield* api.session(sessionId)
  const { created, updated, busy, idle } = session.time
  const isUnchanged = updated === created && busy === undefined && idle === undefined
  if (!isUnchanged || !tracker.newSessions.has(sessionId)) return undefined
  tracker.move(sessionId, session.location.directory)
  tracker.selections.set(sessionId, { agent: session.agent, model: session.model })
  tracker.spending.changed(sessionId, spentBy(session))
  const atRest = { running: false, started: 0, ended: 0, staged: false }
  return { session: sessionInfo(session), events: [], ...atRest, version: versionOf(session) }
})
