/** Turns that the library starts by itself, in the gaps between the user's. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Failure } from "../../SessionEvent.ts"
import type { Observed } from "../../Sessions.ts"
import type { Refused, Request, Update } from "../../Turn.ts"
import type { Handle } from "../../Turns.ts"

/** Wakes those who wait for something about a session to change. */
export interface Changes {
  /** Gives a wait that ends at the next `notify`. Take it before you look at the state, and no change is missed. */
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
  /** Waits until no turn runs or waits, and then submits. A round thus never stands in the queue before a user's prompt. */
  readonly submitWhenIdle: (request: Request) => Effect.Effect<Handle, Refused>
  readonly onUpdate: (update: Update) => Effect.Effect<void>
}

/** The kinds of update after which a session may be idle. */
export const roundUpdates = ["TurnEnded", "QueueChanged"] as const

/** Makes a `Rounds`. Pass it the session's `roundUpdates`. */
export const makeRounds = (session: Observed): Effect.Effect<Rounds> =>
  Effect.map(makeChanges, (changes) => ({
    submitWhenIdle: Effect.fnUntraced(function* (request) {
      for (;;) {
        // Between the end of one turn and the start of the next in the queue, the session looks idle for a moment.
        yield* Effect.yieldNow
        const changed = yield* changes.next
        const isIdle = (yield* session.state)._tag === "Idle" && (yield* session.queue.list).length === 0
        // After a disconnect the session is closed, but a client may attach again before its runtime has ended.
        const handle =
          isIdle &&
          (yield* Effect.catchIf(
            session.submit(request),
            ({ reason }) => reason === "closed",
            () => Effect.undefined,
          ))
        if (handle) return handle
        yield* changed
      }
    }),
    onUpdate: ({ _tag }) => (_tag === "TurnEnded" || _tag === "QueueChanged" ? changes.notify : Effect.void),
  }))

/** A failure's cause for the user. A provider's own words on a bad key tend to quote it, so those are left out. */
export const causeOf = ({ code, message }: Failure): string =>
  code === "auth" ? "The provider needs you to log in." : message
