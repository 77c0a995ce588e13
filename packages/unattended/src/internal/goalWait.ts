/** Waiting until the work on a session's goal has ended. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { BackendError } from "@acp-lifetime/core/Backend"
import type { Goal } from "@acp-lifetime/core/SessionEvent"
import { Refused } from "@acp-lifetime/core/Turn"

/** The callers that wait for one session's goal. */
export class GoalWaiters {
  #changed: Deferred.Deferred<void> | undefined
  #isClosed = false

  /** Makes the waiters read the goal again. */
  wake(): void {
    const changed = this.#changed
    this.#changed = undefined
    if (changed) Deferred.doneUnsafe(changed, Effect.void)
  }

  /** Tells the waiters that the session's runtime has ended, so that no further change will be seen. */
  close(): void {
    this.#isClosed = true
    this.wake()
  }

  /** Runs `read` at once and after each change, until it gives no active goal. */
  wait(read: Effect.Effect<Goal | undefined, BackendError>): Effect.Effect<Goal | undefined, BackendError | Refused> {
    return Effect.suspend(() => {
      const wasClosed = this.#isClosed
      const changed = (this.#changed ??= Deferred.makeUnsafe())
      return Effect.flatMap(read, (goal) => {
        if (goal?.status !== "active") return Effect.succeed(goal)
        return wasClosed
          ? new Refused({ reason: "closed", message: "The session was closed while its goal was active." })
          : Effect.andThen(Deferred.await(changed), this.wait(read))
      })
    })
  }
}
