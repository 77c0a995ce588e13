/** Keeps one resource up. When it is lost, the next caller brings it back, after a pause if it keeps failing. */
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Problem, problem } from "./problem.ts"

export interface Started<A> {
  readonly value: A
  /** Waits until the resource is gone. */
  readonly lost: Effect.Effect<Problem>
}

interface Down {
  readonly _tag: "Down"
  /** Failures in a row. */
  readonly failures: number
  readonly retryAt: number
  readonly cause: Problem | undefined
}

type State<A> = Down | { readonly _tag: "Up"; readonly value: Deferred.Deferred<A, Problem> }

/** A resource that lasted this long was not part of a crash loop. */
const stableMillis = 30_000
/** A caller sits out a pause up to this long, and is refused during a longer one. */
const patienceMillis = 5000

/** For a start that costs a process: none after the first failure, then doubling from a quarter second to a minute. */
export const backoff = (failures: number): number => (failures < 2 ? 0 : Math.min(250 * 2 ** (failures - 2), 60_000))

/** The result gets the running resource, starting it if need be. All callers share one start. */
export const supervise = Effect.fnUntraced(function* <A, R>(
  start: Effect.Effect<Started<A>, Problem, R | Scope.Scope>,
  pauseMillis: (failures: number) => number,
): Effect.fn.Return<Effect.Effect<A, Problem>, never, R | Scope.Scope> {
  const scope = yield* Effect.scope
  const context = yield* Effect.context<R>()
  const clock = yield* Clock.clockWith(Effect.succeed)
  let state: State<A> = { _tag: "Down", failures: 0, retryAt: 0, cause: undefined }

  const live = Effect.fnUntraced(function* (before: Down, value: Deferred.Deferred<A, Problem>) {
    const pause = before.retryAt - clock.currentTimeMillisUnsafe()
    if (pause > 0) yield* Effect.sleep(pause)
    let upSince = Infinity
    const cause = yield* start.pipe(
      Effect.flatMap((started) => {
        upSince = clock.currentTimeMillisUnsafe()
        return Effect.andThen(Deferred.succeed(value, started.value), started.lost)
      }),
      Effect.catch(Effect.succeed),
    )
    const now = clock.currentTimeMillisUnsafe()
    const failures = now - upSince >= stableMillis ? 1 : before.failures + 1
    state = { _tag: "Down", failures, retryAt: now + pauseMillis(failures), cause }
    if (upSince < Infinity || cause.message !== before.cause?.message) yield* Effect.logError(cause.message)
    yield* Deferred.fail(value, cause)
  }, Effect.scoped)

  const launch = (before: Down): Effect.Effect<Deferred.Deferred<A, Problem>> => {
    const value = Deferred.makeUnsafe<A, Problem>()
    state = { _tag: "Up", value }
    return live(before, value).pipe(
      Effect.provideContext(context),
      Effect.forkIn(scope, { startImmediately: true }),
      Effect.map((fiber) => {
        fiber.addObserver(() => Deferred.doneUnsafe(value, Effect.fail(problem("The agent is shutting down."))))
        return value
      }),
    )
  }

  const current = Effect.suspend((): Effect.Effect<Deferred.Deferred<A, Problem>, Problem> => {
    if (state._tag === "Up") return Effect.succeed(state.value)
    const pause = state.retryAt - clock.currentTimeMillisUnsafe()
    if (state.cause === undefined || pause <= patienceMillis) return launch(state)
    return Effect.fail(problem(`${state.cause.message} The next try is in ${Math.ceil(pause / 1000)} seconds.`))
  })

  return Effect.flatMap(Effect.uninterruptible(current), Deferred.await)
})
