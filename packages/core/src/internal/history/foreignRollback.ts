/** Finds out which turns another process, or one of the backend's own clients, has removed from the history. */
import * as Effect from "effect/Effect"
import { entries } from "./boundaries.ts"
import { retried, within } from "../calls.ts"
import type { Runtime } from "../runtime/runtime.ts"

/**
 * Compares the history with what the consumers have been shown. A cut made behind this runtime's gate needs no such
 * check, because that cut reports the turns that it removes.
 */
export function checkForRollback(runtime: Runtime): void {
  const { audience, services, info } = runtime
  if (!runtime.cuts.isEmpty || audience.shownTurnIds.size === 0) return
  const shown = [...audience.shownTurnIds]
  const findMissing = Effect.fnUntraced(function* (end?: { readonly lastCycles: number }) {
    const { events, omittedUntil } = yield* retried(services.backend.snapshot(info.id, { after: 0, ...end })).pipe(
      within(services.limits.callDeadline, "read the session"),
    )
    const present = new Set(entries(info.id, events).map(({ turnId }) => turnId))
    const missing = shown.filter((turnId) => !present.has(turnId) && audience.shownTurnIds.has(turnId))
    return { missing, isSure: missing.length === 0 || omittedUntil === undefined }
  })
  const check = Effect.gen(function* () {
    // The consumers may have been shown only the end of a long session.
    const end = yield* findMissing({ lastCycles: 2 * shown.length })
    const { missing: turnIds } = end.isSure ? end : yield* findMissing()
    if (turnIds.length === 0 || !runtime.cuts.isEmpty) return
    runtime.rolledBack(turnIds)
    yield* runtime.stored
  })
  runtime.fork(Effect.catch(check, ({ message }) => Effect.logDebug(`Could not look for a rollback. ${message}`)))
}
