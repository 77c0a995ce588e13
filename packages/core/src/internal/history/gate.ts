/** Runs a change to a session's history while no turn can start, and tells the runtime and the journal what changed. */
import * as Effect from "effect/Effect"
import type { Journal } from "../../Journal.ts"
import type { Busy } from "../../Turn.ts"
import { readTurns } from "../journal/records.ts"
import { SessionJournal } from "../journal/sessionJournal.ts"
import type { Runtime } from "../runtime/runtime.ts"

/** What a cut tells the session's runtime. Turn ids are listed oldest first. */
export interface Gate {
  /** Says that a rollback may still be staged. The next turn then does not start until the stage has been cleared. */
  readonly leftStaged: Effect.Effect<void>
  /**
   * Says that these turns have left the history. Every consumer gets `RolledBack`. The journal forgets the turns'
   * outcomes, because a removed message may be sent again.
   */
  readonly removed: (turnIds: ReadonlyArray<string>) => Effect.Effect<void>
  /** Says that these turns are back in the history. Every consumer gets `Restored`. */
  readonly restored: (turnIds: ReadonlyArray<string>) => Effect.Effect<void>
}

/** Work that runs behind the gate, such as a fork or a rollback. */
export type Cut<A, E, R> = (gate: Gate) => Effect.Effect<A, E, R>

/** Runs a cut in a session that has a runtime. The cut is refused if a turn runs or is queued. */
export const cutBehindGate = <A, E, R>(runtime: Runtime, cut: Cut<A, E, R>): Effect.Effect<A, E | Busy, R> =>
  Effect.uninterruptibleMask(
    Effect.fnUntraced(function* (restore) {
      const id = crypto.randomUUID()
      let staged = false
      const gate: Gate = {
        leftStaged: Effect.sync(() => void (staged = true)),
        removed: (turnIds) =>
          Effect.suspend(() => {
            runtime.rolledBack(turnIds)
            return Effect.ignore(runtime.stored)
          }).pipe(Effect.uninterruptible),
        restored: (turnIds) => Effect.sync(() => runtime.audience.publish({ _tag: "Restored", turnIds })),
      }
      const granted = runtime.cuts.add(id)
      runtime.machine.dispatch({ _tag: "Enqueue", queued: { _tag: "Cut", id } })
      const exit = yield* Effect.exit(restore(Effect.andThen(granted, () => cut(gate))))
      runtime.cuts.remove(id)
      runtime.machine.dispatch({ _tag: "CutOver", id, staged })
      return yield* exit
    }),
  )

/** Runs a cut in a session that has no runtime. If the cut leaves a stage, the next runtime finds that in its snapshot. */
export const cutAlone = <A, E, R>(
  store: Journal["Service"],
  sessionId: string,
  cut: Cut<A, E, R>,
): Effect.Effect<A, E, R> =>
  cut({
    leftStaged: Effect.void,
    removed: (turnIds) =>
      readTurns(store, sessionId).pipe(
        Effect.flatMap((record) => {
          const journal = new SessionJournal(store, sessionId, record)
          journal.forgetEnded(turnIds)
          return journal.flush
        }),
        Effect.catch(({ message }) => Effect.logWarning(message)),
        Effect.uninterruptible,
      ),
    restored: () => Effect.void,
  })
