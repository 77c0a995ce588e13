/** A round is a turn that a loop or a goal starts by itself, between the user's turns. This file decides when one may start. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { History } from "@acp-lifetime/core/History"
import type { Observed, Sessions } from "@acp-lifetime/core/Sessions"
import type { Refused, Request, Update } from "@acp-lifetime/core/Turn"
import type { Handle } from "@acp-lifetime/core/Turns"
import { sibling } from "./siblings.ts"

/** Waits until a session's stored budget has been read and is enforced. `Budgets` shares this with the other Layers. */
export class BudgetInForce extends Context.Service<BudgetInForce, (sessionId: string) => Effect.Effect<void>>()(
  "acp-lifetime/Budgets/InForce",
) {}

/** Says whether a session's job is running its check. `Jobs` shares this, so that a cap on time counts the check. */
export class JobIsChecking extends Context.Service<JobIsChecking, (sessionId: string) => boolean>()(
  "acp-lifetime/Jobs/IsChecking",
) {}

/** Lets fibers wait until something about a session changes. */
export interface Changes {
  /**
   * Returns an effect that waits for the next `notify`. Get that effect before you read the state, so that no change is
   * missed.
   */
  readonly next: Effect.Effect<Effect.Effect<void>>
  readonly notify: Effect.Effect<void>
}

/** Makes a `Changes`. */
export const makeChanges: Effect.Effect<Changes> = Effect.sync(() => {
  let waiting: Deferred.Deferred<void> | undefined
  return {
    next: Effect.gen(function* () {
      return Deferred.await((waiting ??= yield* Deferred.make<void>()))
    }),
    notify: Effect.suspend(() => {
      const woken = waiting
      waiting = undefined
      return woken ? Effect.asVoid(Deferred.succeed(woken, undefined)) : Effect.void
    }),
  }
})

/** Starts rounds in one session. */
export interface Rounds {
  /**
   * Waits until no turn runs or waits and the session is not paused, and then submits. A round thus never stands in the queue before a user's prompt.
   * A round would make an undo final, so it also waits while one can be taken back, unless it `isRequested`, as the first
   * round after a user's command is.
   */
  readonly submitWhenIdle: (
    request: Request,
    options: { readonly isRequested: boolean },
  ) => Effect.Effect<Handle, Refused>
  readonly onUpdate: (update: Update) => Effect.Effect<void>
}

/** The kinds of update after which a round may be able to start. */
export const roundUpdates = ["TurnEnded", "QueueChanged", "PauseChanged", "RolledBack", "Restored"] as const

const isRoundUpdate = new Set<Update["_tag"]>(roundUpdates)

/** A redo in another process causes no update here, so a round that waits for an undo asks again this often. */
const undoPollInterval = "1 minute"

const waitsForUndo =
  "The next round waits, so that the undo can still be taken back. It starts after `/redo` or your next prompt."

/** Cancels a round that a pause holds, if its id has this prefix. It would otherwise go on hours after the user ended it. */
export const cancelPausedRound = Effect.fnUntraced(
  function* (session: Observed, prefix: string) {
    const state = yield* session.state
    if (state._tag !== "Paused") return
    const messageId = state.turnId ?? (yield* session.queue.list)[0]?.turnId
    // Submitting the id of a turn that is not over adds nothing, and gives that turn's handle.
    if (messageId?.startsWith(prefix)) yield* (yield* session.submit({ messageId, content: [] })).cancel
  },
  (effect) => Effect.ignore(effect),
)

/** Makes a `Rounds`. Its `onUpdate` must be given the session's updates of the kinds in `roundUpdates`. */
export const makeRounds = Effect.fnUntraced(function* (
  session: Observed,
): Effect.fn.Return<Rounds, never, History | Sessions> {
  const changes = yield* makeChanges
  const history = yield* History
  const budgetInForce = yield* sibling(BudgetInForce)
  /**
   * Whether there may be an undo to take back. This value is used whenever the backend does not answer that question.
   */
  let mayBeUndone = false

  const submitIfIdle = Effect.fnUntraced(function* (request: Request) {
    if ((yield* session.state)._tag !== "Idle" || (yield* session.queue.list).length > 0) return undefined
    // After a disconnect the session is closed, but a client may attach again before its runtime has ended.
    return yield* Effect.catchIf(
      session.submit(request),
      ({ reason }) => reason === "closed",
      () => Effect.undefined,
    )
  })

  /**
   * Checks for an undo and submits the round, both behind the session's gate, so that no undo can come between the two.
   */
  const submitUnlessUndone = (request: Request): Effect.Effect<Handle | "undone" | undefined, Refused> => {
    const attempt = Effect.fnUntraced(function* (canRedo: boolean | undefined) {
      mayBeUndone = canRedo ?? mayBeUndone
      return mayBeUndone ? ("undone" as const) : yield* submitIfIdle(request)
    })
    return Effect.catchTag(history.withCanRedo(session.info.id, attempt), "Busy", () => Effect.undefined)
  }

  return {
    submitWhenIdle: Effect.fnUntraced(function* (request, { isRequested }) {
      // When a runtime starts, a stored loop or goal may be set up before the budget that must count its rounds.
      yield* budgetInForce()?.(session.info.id) ?? Effect.void
      let hasRemarked = false
      for (;;) {
        const changed = yield* changes.next
        const result = yield* isRequested ? submitIfIdle(request) : submitUnlessUndone(request)
        if (result === undefined) yield* changed
        else if (result !== "undone") return result
        else {
          if (!hasRemarked) yield* session.remark(waitsForUndo)
          hasRemarked = true
          yield* Effect.timeoutOption(changed, undoPollInterval)
        }
      }
    }),
    onUpdate: ({ _tag }) =>
      Effect.suspend(() => {
        if (_tag === "RolledBack") mayBeUndone = true
        return isRoundUpdate.has(_tag) ? changes.notify : Effect.void
      }),
  }
})
