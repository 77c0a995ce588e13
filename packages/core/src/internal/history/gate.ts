/** `Turns.exclusive`: runs a fork or a rollback while no turn can start, and tells the runtime what it did. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Journal } from "../../Journal.ts"
import type { Busy } from "../../Turn.ts"
import { readTurns } from "../journal/records.ts"
import { SessionJournal } from "../journal/sessionJournal.ts"
import type { Gate } from "../sessionApi.ts"
import type { Runtime } from "../runtime/runtime.ts"

/** A fork or a rollback. */
export type Cut<A, E, R> = (gate: Gate) => Effect.Effect<A, E, R>

/**
 * Runs a cut, and then gives `forget` the turns that it removed. A removed message may be sent anew, so its outcome must
 * go. A cut that never says what it removed may have removed any turn, and `forget` is then given `"all"`.
 */
function reportingRemovals<A, E, R>(
  cut: Cut<A, E, R>,
  gate: Gate,
  forget: (turnIds: ReadonlyArray<string> | "all") => Effect.Effect<void>,
): Effect.Effect<A, E, R> {
  let removed: ReadonlyArray<string> | undefined
  const report = (turnIds: ReadonlyArray<string>): Effect.Effect<void> =>
    Effect.suspend(() => {
      removed = [...(removed ?? []), ...turnIds]
      return turnIds.length > 0 && gate.removed ? gate.removed(turnIds) : Effect.void
    })
  return Effect.ensuring(
    Effect.suspend(() => cut({ ...gate, removed: report })),
    Effect.suspend(() => (removed?.length === 0 ? Effect.void : forget(removed ?? "all"))),
  )
}

/** Runs a cut in a session that has a runtime. It is refused if a turn runs or is queued. */
export const cutBehindGate = <A, E, R>(runtime: Runtime, cut: Cut<A, E, R>): Effect.Effect<A, E | Busy, R> =>
  Effect.uninterruptibleMask(
    Effect.fnUntraced(function* (restore) {
      const id = crypto.randomUUID()
      const granted = yield* Deferred.make<void, Busy>()
      let staged = false
      const gate: Gate = {
        leftStaged: Effect.sync(() => void (staged = true)),
        removed: (turnIds) => Effect.sync(() => runtime.audience.publish({ _tag: "RolledBack", turnIds })),
        restored: (turnIds) => Effect.sync(() => runtime.audience.publish({ _tag: "Restored", turnIds })),
      }
      const run = reportingRemovals(cut, gate, (turnIds) =>
        Effect.suspend(() => {
          runtime.turnOfDelivered.clear()
          runtime.journal.forgetEnded(turnIds)
          return Effect.ignore(runtime.stored)
        }),
      )
      runtime.cuts.set(id, granted)
      runtime.machine.dispatch({ _tag: "Enqueue", queued: { _tag: "Cut", id } })
      const exit = yield* Effect.exit(restore(Effect.andThen(Deferred.await(granted), run)))
      runtime.cuts.delete(id)
      runtime.machine.dispatch({ _tag: "CutOver", id, staged })
      return yield* exit
    }),
  )

/** Runs a cut in a session that has no runtime. A stage that it leaves is found in the snapshot when one starts. */
export const cutAlone = <A, E, R>(
  store: Journal["Service"],
  sessionId: string,
  cut: Cut<A, E, R>,
): Effect.Effect<A, E, R> =>
  reportingRemovals(cut, { leftStaged: Effect.void, removed: () => Effect.void }, (turnIds) =>
    readTurns(store, sessionId).pipe(
      Effect.flatMap((record) => {
        const journal = new SessionJournal(store, sessionId, record)
        journal.forgetEnded(turnIds)
        return journal.flush
      }),
      Effect.catch(({ message }) => Effect.logWarning(message)),
    ),
  )
