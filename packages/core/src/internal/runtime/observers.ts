/** `Sessions.observe`: code that follows every runtime without being one of its clients. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { Observed, ObserveOptions, Observer } from "../sessionApi.ts"
import { makeAttachment } from "./attachment.ts"
import type { ServingRuntime } from "./start.ts"

/** An observer, with the scope and the services of the call that added it. */
export interface Registration extends ObserveOptions {
  readonly observer: Observer
  readonly scope: Scope.Scope
  readonly context: Context.Context<never>
}

/**
 * Starts to collect a runtime's updates for an observer, at once. The effect that it returns sets the observer up, which
 * then lasts until either the runtime or the registration ends.
 */
export function addObserver(
  started: ServingRuntime,
  { observer, only, scope: registration, context }: Registration,
): Effect.Effect<void> {
  const { runtime } = started
  const mailbox = started.makeMailbox(only && new Set(only))
  runtime.audience.listen(mailbox)
  const session: Observed = {
    ...makeAttachment(started, { mailbox }),
    isUnused: started.wasUnused && runtime.machine.state.latestStart === 0,
    report: (event) => Effect.sync(() => runtime.audience.publish(event)),
    supervise: (supervisor) =>
      Effect.asVoid(
        Effect.acquireRelease(
          Effect.sync(() => runtime.supervisors.add(supervisor)),
          () => Effect.sync(() => runtime.supervisors.delete(supervisor)),
        ),
      ),
    keepAlive: Effect.asVoid(
      Effect.acquireRelease(
        Effect.sync(() => runtime.addKeepAlive()),
        (remove) => Effect.sync(remove),
      ),
    ),
  }
  return Effect.gen(function* () {
    // A child scope leaves its parent when it closes, so neither parent collects the scopes of ended observers.
    const scope = yield* Scope.fork(runtime.scope)
    const link = yield* Scope.fork(registration)
    yield* Scope.addFinalizer(link, Scope.close(scope, Exit.void))
    yield* Scope.addFinalizer(scope, Scope.close(link, Exit.void))
    yield* Scope.addFinalizer(
      scope,
      Effect.sync(() => runtime.audience.remove(mailbox)),
    )
    const onUpdate = yield* Scope.provide(observer(session), scope)
    yield* mailbox.deliverTo({ onUpdate: onUpdate || (() => Effect.void), context, scope })
  }).pipe(
    Effect.catchCause((cause) =>
      Effect.andThen(
        Effect.logError("An observer could not be set up", cause),
        Effect.sync(() => runtime.audience.remove(mailbox)),
      ),
    ),
    Effect.updateContext((_caller: Context.Context<never>) => context),
  )
}
