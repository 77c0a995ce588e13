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
import * as Scope from "effect/Scope"
import { type Callback, call } from "./internal/callback.ts"
import { Groups } from "@acp-lifetime/shared/groups"
import type { UserIntent } from "./internal/userIntent.ts"
import { Limits } from "./Limits.ts"

export type { UserIntent }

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

/** One piece of work that can be stopped. If it is stopped twice, it keeps the first intent. */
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

/** Which stops a hook hears of, and when. */
export interface HookOptions {
  /** Limits the hook to the stops of one session. */
  readonly sessionId?: string | undefined
  /**
   * Starts the hook as soon as a consumer calls `Session.stop`, before the runtime acts on that call. Use it for code that
   * starts turns by itself, and so must know of a stop before it sees the session become idle.
   *
   * Such a hook runs for every call. That includes a second Cancel while the first is under way, and a close that leaves
   * another host's turn alone, for which other hooks do not run. It does not run when a single turn is cancelled. It is
   * interrupted when the scope in which it was added closes.
   */
  readonly immediate?: boolean | undefined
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
     * hook that is not `immediate` once, even with no run. It waits neither for the runs nor for the hooks.
     */
    readonly stop: (sessionId: string, intent: Intent) => Effect.Effect<number>
    /** Starts the `immediate` hooks, and runs each up to its first wait. `Session.stop` calls this before anything else. */
    readonly stopRequested: (interrupt: Interrupt) => Effect.Effect<void>
    /** Adds a hook until the scope closes. It may return an Effect or a Promise. A failure is logged. */
    readonly onInterrupt: <R = never>(
      hook: (interrupt: Interrupt) => Callback<R>,
      options?: HookOptions,
    ) => Effect.Effect<void, never, R | Scope.Scope>
  }
>()("acp-lifetime/InterruptionIntent") {}

/** A hook that has been added. `start` runs it in a fiber of its own. */
interface Hook {
  readonly isImmediate: boolean
  readonly start: (interrupt: Interrupt) => Effect.Effect<Fiber.Fiber<void>>
}

const make = Effect.gen(function* () {
  const scope = yield* Effect.scope
  const { hookGrace } = yield* Limits
  const runs = new Groups<string, { readonly run: Run; readonly survives: boolean }>()
  /** The hooks by the id of their session. The hooks for all sessions have the key `undefined`. */
  const hooks = new Groups<string | undefined, Hook>()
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

  const startHooks = (interrupt: Interrupt, isImmediate: boolean): Effect.Effect<Array<Fiber.Fiber<void>>> =>
    Effect.suspend(() => {
      const all = [...hooks.get(undefined), ...hooks.get(interrupt.sessionId)]
      return Effect.forEach(
        all.filter((hook) => hook.isImmediate === isImmediate),
        (hook) => hook.start(interrupt),
      )
    })

  const fire = Effect.fnUntraced(function* (interrupt: Interrupt) {
    const started = yield* startHooks(interrupt, false)
    if (started.length === 0) return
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
      if (intent !== "disconnect") yield* fire({ sessionId, intent })
      return reached.length
    }, Effect.uninterruptible),

    stopRequested: (interrupt) => Effect.asVoid(startHooks(interrupt, true)),

    onInterrupt: Effect.fnUntraced(function* <R>(
      hook: (interrupt: Interrupt) => Callback<R>,
      { sessionId, immediate: isImmediate = false }: HookOptions = {},
    ) {
      const context = yield* Effect.context<R>()
      const hookScope = yield* Effect.scope
      const start: Hook["start"] = (interrupt) =>
        call(() => hook(interrupt)).pipe(
          Effect.catch((error) => Effect.logWarning("An interrupt hook failed", error)),
          Effect.provideContext(context),
          startIn(isImmediate ? hookScope : scope),
        )
      const remove = hooks.add(sessionId, { isImmediate, start })
      yield* Scope.addFinalizer(hookScope, Effect.sync(remove))
    }, Effect.uninterruptible),
  })
})

const startIn = (scope: Scope.Scope) => Effect.forkIn(scope, { startImmediately: true })

/** Keeps the runs and hooks in memory. It needs no other service. */
export const layer: Layer.Layer<InterruptionIntent> = Layer.effect(InterruptionIntent, make)
