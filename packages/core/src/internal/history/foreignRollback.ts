/** Finds out which turns another process, or one of the backend's own clients, has removed from the history. */
import * as Effect from "effect/Effect"
import { entries } from "./boundaries.ts"
import { retried, within } from "../calls.ts"
import type { Runtime } from "../runtime/runtime.ts"

/** More than one turn is looked for, because a turn that was removed may be sent again under the same id. */
const latestTurns = 3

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
    return { missing, isWhole: omittedUntil === undefined }
  })
  // A rollback removes the latest turns, so it is enough to find those, unless others may have been shown since the cut.
  const toFind = new Set(audience.mayHaveMissedCut ? shown : shown.slice(-latestTurns))
  audience.mayHaveMissedCut = false
  const check = Effect.gen(function* () {
    const end = yield* findMissing({ lastCycles: 2 * toFind.size + 2 })
    if (!end.isWhole && !end.missing.some((turnId) => toFind.has(turnId))) return
    const { missing } = end.isWhole ? end : yield* findMissing()
    if (missing.length === 0) return
    if (!runtime.cuts.isEmpty) return void (audience.mayHaveMissedCut = true)
    runtime.rolledBack(missing)
    yield* runtime.stored
  })
  runtime.fork(
    Effect.catch(check, ({ message }) => {
      audience.mayHaveMissedCut = true
      return Effect.logDebug(`Could not look for a rollback. ${message}`)
    }),
  )
}
