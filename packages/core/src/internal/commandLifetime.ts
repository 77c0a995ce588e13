/**
 * A command's lifetime is a scoped fiber. Its interruption carries the abort signal, and its finalizers drain the final
 * cycle, which is the model cycle that the executor left running when it returned or was stopped. This file puts those
 * steps in order, for a host and for a plugin alike. The caller supplies the executor and the wait for that cycle.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import type { Run, Signal } from "../InterruptionIntent.ts"
import { call, type Callback, type CallbackFailed } from "./callback.ts"

/** One run of a command. */
export interface Lifetime {
  readonly execute: (signal: Signal) => Callback<Scope.Scope>
  /** Waits for the cycle that the executor left running. It is given the executor's failure, if there was one. */
  readonly drain: (failure: CallbackFailed | undefined) => Effect.Effect<void>
  /** The run's signal, and the intent of the stop that aborted it. */
  readonly run: Run
  /** After a stop, the executor, the drain and the executor's own finalizers each get this long. */
  readonly stopDeadline: Duration.Input
}

/** How a lifetime ended. */
export interface Ending {
  /** True if a stop came before the executor had returned. */
  readonly wasStopped: boolean
  /** The failure of the executor, or else of one of its finalizers. */
  readonly failure: CallbackFailed | undefined
}

/** Runs the executor, the drain and the executor's finalizers, in that order. */
export const commandLifetime = Effect.fnUntraced(function* ({
  execute,
  drain,
  run,
  stopDeadline,
}: Lifetime): Effect.fn.Return<Ending> {
  const scope = yield* Scope.make()
  let failure: CallbackFailed | undefined
  // The user's code runs in detached fibers, so that code which ignores interruption holds up no stop past its deadline.
  const start = (code: () => Callback<Scope.Scope>): Effect.Effect<Fiber.Fiber<void>> =>
    call(code).pipe(
      Effect.catch((error) => Effect.sync(() => void (failure ??= error))),
      Scope.provide(scope),
      Effect.forkDetach({ startImmediately: true }),
    )

  // A stop aborts the signal first, and then interrupts the executor's fiber.
  yield* Effect.raceFirst(run.ready, run.stopped)
  const executor = yield* start(() => (run.signal.aborted ? undefined : execute(run.signal)))
  yield* Effect.raceFirst(Fiber.await(executor), run.stopped)
  yield* Effect.timeoutOption(Fiber.interrupt(executor), stopDeadline)
  const wasStopped = run.signal.aborted

  // The drain is the last finalizer to be added, so it runs first: what the executor acquired lasts through the final
  // cycle. A cycle may take hours, and a finalizer cannot be interrupted, so the drain watches for a stop itself.
  const drainDeadline = Effect.flatMap(run.stopped, (intent) =>
    intent === "disconnect" ? Effect.void : Effect.sleep(stopDeadline),
  )
  const drained = yield* Latch.make()
  yield* Scope.addFinalizer(
    scope,
    Effect.ensuring(
      Effect.raceFirst(
        Effect.suspend(() => drain(failure)),
        drainDeadline,
      ),
      drained.open,
    ),
  )

  const exit = wasStopped ? Exit.interrupt() : failure ? Exit.fail(failure.cause) : Exit.void
  const closing = yield* start(() => Scope.close(scope, exit))
  yield* drained.await
  yield* Effect.raceFirst(Fiber.await(closing), Effect.andThen(run.stopped, Effect.sleep(stopDeadline)))
  return { wasStopped, failure }
})
