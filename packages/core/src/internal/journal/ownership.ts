/**
 * Keeps the processes that share a store from working on one session at once. Any number may have a session open while it is
 * at rest. The one that is at work on it holds its claim, and the others are refused until that work is over.
 */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { Journal } from "../../Journal.ts"
import { Busy, Refused } from "../../Turn.ts"
import { hasWork, untilAtRest } from "../runtime/remainingWork.ts"
import type { Runtime } from "../runtime/runtime.ts"

/**
 * Opens the session in the store until the scope closes. The effect that it gives says whether another process has worked on
 * the session since, after which this process can store nothing for it until it opens the session again.
 */
export const openInStore = (
  { files }: Journal["Service"],
  sessionId: string,
): Effect.Effect<Effect.Effect<boolean>, Refused, Scope.Scope> =>
  files
    ? Effect.mapError(
        files.owners.open(sessionId),
        ({ reason, message }) => new Refused({ reason: reason === "owned" ? "owned" : "not-stored", message }),
      )
    : Effect.succeed(Effect.succeed(false))

/** Changes a session that has no runtime here, unless another process is at work on it. */
export const asOwner = <A, E, R>(
  { files }: Journal["Service"],
  sessionId: string,
  change: Effect.Effect<A, E, R>,
): Effect.Effect<A, E | Busy, R> =>
  Effect.scopedWith((scope) =>
    Scope.provide(files?.owners.claim(sessionId) ?? Effect.void, scope).pipe(
      Effect.mapError(({ message }) => new Busy({ reason: "foreign-run", message })),
      Effect.andThen(change),
    ),
  )

/**
 * Holds the session's claim whenever the runtime has work. If the claim is refused, so is the write that would store the
 * work, which tells the user why.
 */
export function claimWhileAtWork(runtime: Runtime): void {
  const { services, info, machine, journal } = runtime
  const owners = services.journal.files?.owners
  if (!owners) return
  const stretchOfWork = Effect.gen(function* () {
    yield* machine.until(() => hasWork(runtime))
    const isClaimed = yield* Effect.isSuccess(owners.claim(info.id))
    do {
      yield* isClaimed ? untilAtRest(runtime, { needsClue: true }) : machine.until(() => !hasWork(runtime))
      yield* journal.flushesAreOver
    } while (isClaimed && hasWork(runtime))
  })
  runtime.fork(Effect.forever(Effect.scoped(stretchOfWork)))
}
