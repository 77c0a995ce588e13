/** Counts a host's clients and open sessions, so that the host can exit once it has had none for a while. */
import { WallClock } from "@acp-lifetime/core"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"

export interface Activity {
  /** Counts as activity until the scope closes. */
  readonly hold: Effect.Effect<void, never, Scope.Scope>
  /** Waits until there has been no activity for this long without a break. */
  readonly awaitIdle: (duration: Duration.Input) => Effect.Effect<void>
}

export const makeActivity: Effect.Effect<Activity> = Effect.map(SubscriptionRef.make(0), (reasons) => ({
  hold: Effect.acquireRelease(
    SubscriptionRef.update(reasons, (count) => count + 1),
    () => SubscriptionRef.update(reasons, (count) => count - 1),
  ),
  awaitIdle: (duration) =>
    SubscriptionRef.changes(reasons).pipe(
      Stream.switchMap((count) => (count === 0 ? Stream.fromEffect(WallClock.sleep(duration)) : Stream.empty)),
      Stream.take(1),
      Stream.runDrain,
    ),
}))
