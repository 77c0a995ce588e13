/** Opens and closes sessions, and keeps a cut and an opening of one session apart. */
import type * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as RcMap from "effect/RcMap"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { SessionEvents } from "../../SessionEvents.ts"
import { type Busy, Refused } from "../../Turn.ts"
import type { OpenOptions, Turns } from "../../Turns.ts"
import { cycle } from "./command.ts"
import { Interpreter } from "./interpreter.ts"
import { Observer } from "./observer.ts"
import { services } from "./services.ts"
import { behindGate, makeSession } from "./session.ts"

type Service = Turns["Service"]

export const make = Effect.gen(function* () {
  const shared = yield* services
  const events = yield* SessionEvents
  const context = yield* Effect.context()
  /** A session is here from the start of its opening to the end of its closing, with an interpreter once it has one. */
  const sessions = new Map<string, Interpreter | undefined>()
  const locks = yield* RcMap.make({ lookup: (_sessionId: string) => Semaphore.make(1) })

  const locked = <A, E, R>(sessionId: string, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.scopedWith((scope) =>
      Effect.flatMap(Scope.provide(RcMap.get(locks, sessionId), scope), (lock) => lock.withPermits(1)(effect)),
    )

  const reserve = (sessionId: string): Effect.Effect<void, Refused> =>
    Effect.suspend(() => {
      const limit = shared.limits.sessions
      if (sessions.has(sessionId)) {
        return new Refused({ reason: "already-open", message: `Session ${sessionId} is already open. Close it first.` })
      }
      if (sessions.size >= limit) {
        return new Refused({ reason: "too-many-sessions", message: `${limit} sessions are open. Close some first.` })
      }
      return Effect.sync(() => void sessions.set(sessionId, undefined))
    })

  const follow = Effect.fnUntraced(function* (sessionId: string, options: OpenOptions) {
    const subscription = yield* events.subscribe(sessionId, options)
    const fibers = yield* FiberSet.make()
    // A session's fibers outlive the call that opened it, so they take the layer's services and not the caller's.
    const fork = yield* Effect.updateContext(FiberSet.runtime(fibers)(), (_caller: Context.Context<never>) => context)
    const interpreter = new Interpreter(shared, subscription.snapshot.session, fork)
    const observer = new Observer(interpreter, subscription.snapshot)
    const opened = Deferred.makeUnsafe<void>()
    const { feed } = interpreter

    yield* Effect.addFinalizer(() =>
      Effect.suspend(() => {
        feed.close()
        interpreter.dispatch({ _tag: "Disconnect" })
        return interpreter.rested
      }),
    )
    fork(feed.run(options.onUpdate ?? (() => Effect.void)))
    fork(
      Stream.runForEachArray(subscription.events, (items) =>
        Effect.suspend(() => {
          interpreter.batch(() => items.forEach((item) => observer.observe(item)))
          Deferred.doneUnsafe(opened, Effect.void)
          return feed.drained
        }),
      ),
    )
    yield* Deferred.await(opened)
    sessions.set(sessionId, interpreter)
    return makeSession(interpreter, observer, subscription)
  })

  const open: Service["open"] = (sessionId, options = {}) =>
    Effect.flatMap(Effect.scope, (parent) => {
      // A failed opening must leave nothing in the caller's scope.
      const scope = Scope.forkUnsafe(parent)
      return Effect.acquireRelease(reserve(sessionId), () => Effect.sync(() => sessions.delete(sessionId))).pipe(
        Effect.andThen(locked(sessionId, follow(sessionId, options))),
        Effect.tap(() => sessions.get(sessionId)?.feed.begun ?? Effect.void),
        Scope.provide(scope),
        Effect.onExit((exit) => (exit._tag === "Success" ? Effect.void : Scope.close(scope, exit))),
      )
    })

  const exclusive: Service["exclusive"] = <A, E, R>(
    sessionId: string,
    cut: (gate: { readonly leftStaged: Effect.Effect<void> }) => Effect.Effect<A, E, R>,
  ): Effect.Effect<A, E | Busy, R> => {
    const current = (): Interpreter | undefined => {
      const interpreter = sessions.get(sessionId)
      return interpreter?.state.closed ? undefined : interpreter
    }
    return Effect.suspend(() => {
      const interpreter = current()
      if (interpreter) return behindGate(interpreter, (gate) => locked(sessionId, cut(gate)))
      // A stage that is left behind here is found in the snapshot when the session is opened.
      const alone = Effect.suspend(() =>
        current() ? Effect.succeedNone : Effect.asSome(cut({ leftStaged: Effect.void })),
      )
      return Effect.flatMap(locked(sessionId, alone), (result) =>
        result._tag === "Some" ? Effect.succeed(result.value) : exclusive(sessionId, cut),
      )
    })
  }

  return { open, cycle, exclusive } satisfies Service
})
