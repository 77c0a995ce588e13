/**
 * Why work is being stopped, and the hooks that want to know.
 *
 * An intent is recorded on the runs that exist when the stop arrives, never on the session, so it cannot reach a later
 * run.
 */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { type Callback, call } from "./internal/callback.ts"
import { Groups } from "@acp-lifetime/shared/groups"
import { Limits } from "./Limits.ts"

/** A stop that the user asked for. */
export type UserIntent = "cancel" | "request-cancel" | "close" | "delete"

/** `disconnect` means that the client went away, which says nothing about what the user wants. */
export type Intent = UserIntent | "disconnect"

/** The `reason` of a run's aborted signal. */
export class AbortReason extends Error {
  override readonly name = "AbortError"
  readonly intent: Intent

  constructor(intent: Intent) {
    super(`Stopped: ${intent}`)
    this.intent = intent
  }
}

/** A run's signal. Its `reason` is set once it has aborted. */
export interface Signal extends AbortSignal {
  readonly reason: AbortReason | undefined
}

/** One piece of stoppable work. The first intent to reach it is the one it keeps. */
export interface Run {
  readonly signal: Signal
  /** Waits until the run is stopped. */
  readonly stopped: Effect.Effect<Intent>
  /** Stops this run alone, and fires no hook. */
  readonly abort: (intent: Intent) => Effect.Effect<void>
  /** Waits, within `hookGrace`, for the hooks of the session's earlier stops, so that they cannot undo this run's work. */
  readonly ready: Effect.Effect<void>
}

/** What an interrupt hook is told. */
export interface Interrupt {
  readonly sessionId: string
  readonly intent: UserIntent
}

/** Stops the runs of a session with an intent, and fires the interrupt hooks. */
export class InterruptionIntent extends Context.Service<
  InterruptionIntent,
  {
    /** Registers a run until the scope closes. With `onDisconnect: "continue"`, a `stop` for a disconnect spares it. */
    readonly track: (
      sessionId: string,
      options?: { readonly onDisconnect?: "abort" | "continue" | undefined },
    ) => Effect.Effect<Run, never, Scope.Scope>
    /**
     * Stops the session's runs and returns how many there were. Unless the intent is `disconnect`, it also starts each
     * hook once, even with no run. It waits for neither.
     */
    readonly stop: (sessionId: string, intent: Intent) => Effect.Effect<number>
    /** Adds a hook until the scope closes. It may return an Effect or a Promise. A failure is logged. */
    readonly onInterrupt: <R = never>(
      hook: (interrupt: Interrupt) => Callback<R>,
    ) => Effect.Effect<void, never, R | Scope.Scope>
  }
>()("acp-lifetime/InterruptionIntent") {}

const make = Effect.gen(function* () {
  const scope = yield* Effect.scope
  const { hookGrace } = yield* Limits
  const runs = new Groups<string, { readonly run: Run; readonly survives: boolean }>()
  const hooks = new Set<(interrupt: Interrupt) => Effect.Effect<void>>()
  const graces = new Groups<string, Fiber.Fiber<unknown>>()

  const makeRun = (sessionId: string, stopped: Deferred.Deferred<Intent>): Run => {
    const controller = new AbortController()
    const earlier = [...graces.get(sessionId)]
    return {
      signal: controller.signal,
      stopped: Deferred.await(stopped),
      ready: Effect.asVoid(Fiber.awaitAll(earlier)),
      abort: (intent) =>
        Effect.suspend(() => {
          if (controller.signal.aborted) return Effect.void
          controller.abort(new AbortReason(intent))
          return Effect.asVoid(Deferred.succeed(stopped, intent))
        }).pipe(Effect.uninterruptible),
    }
  }

  const fire = Effect.fnUntraced(function* (interrupt: Interrupt) {
    const started = yield* Effect.forEach([...hooks], (hook) => hook(interrupt).pipe(startIn(scope)))
    const grace = yield* Fiber.awaitAll(started).pipe(Effect.timeoutOption(hookGrace), startIn(scope))
    grace.addObserver(graces.add(interrupt.sessionId, grace))
  })

  return InterruptionIntent.of({
    track: Effect.fnUntraced(function* (sessionId, options) {
      const run = makeRun(sessionId, yield* Deferred.make<Intent>())
      const remove = runs.add(sessionId, { run, survives: options?.onDisconnect === "continue" })
      yield* Effect.addFinalizer(() => Effect.sync(remove))
      return run
    }, Effect.uninterruptible),

    stop: Effect.fnUntraced(function* (sessionId, intent) {
      const reached = [...runs.get(sessionId)].filter(({ survives }) => !survives || intent !== "disconnect")
      for (const { run } of reached) yield* run.abort(intent)
      if (intent !== "disconnect" && hooks.size > 0) yield* fire({ sessionId, intent })
      return reached.length
    }, Effect.uninterruptible),

    onInterrupt: Effect.fnUntraced(function* <R>(hook: (interrupt: Interrupt) => Callback<R>) {
      const context = yield* Effect.context<R>()
      const guarded = (interrupt: Interrupt): Effect.Effect<void> =>
        call(() => hook(interrupt)).pipe(
          Effect.catch((error) => Effect.logWarning("An interrupt hook failed", error)),
          Effect.provideContext(context),
        )
      hooks.add(guarded)
      yield* Effect.addFinalizer(() => Effect.sync(() => hooks.delete(guarded)))
    }),
  })
})

const startIn = (scope: Scope.Scope) => Effect.forkIn(scope, { startImmediately: true })

/** Keeps the runs and hooks in memory. It needs no other service. */
export const layer: Layer.Layer<InterruptionIntent> = Layer.effect(InterruptionIntent, make)
