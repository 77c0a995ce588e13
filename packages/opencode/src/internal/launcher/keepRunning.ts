/** Keeps one resource running. After the resource is lost, the next caller starts it again, with a pause if it keeps failing. */
import { atOnceThenDoubling, Backoff } from "@acp-lifetime/shared/backoff"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { type Problem, problem } from "./problem.ts"

export interface Started<A> {
  readonly value: A
  /** Waits until the resource is gone. */
  readonly lost: Effect.Effect<Problem>
}

interface Down {
  readonly _tag: "Down"
  readonly retryAt: number
  readonly cause: Problem | undefined
}

type State<A> = Down | { readonly _tag: "Up"; readonly value: Deferred.Deferred<A, Problem> }

/** A resource that lasted this long was not part of a crash loop. */
const stableMillis = 30_000
/** A caller waits for the next start if it is at most this far away, and gets an error otherwise. */
const patienceMillis = 5000

/** The pauses between starts that each cost a process. */
export const restartSchedule: Schedule.Schedule<unknown> = atOnceThenDoubling("250 millis", "1 minute")

/** Returns an Effect that gives the running resource, and starts it if necessary. All callers share one start. */
export const keepRunning = Effect.fnUntraced(function* <A, R>(
  start: Effect.Effect<Started<A>, Problem, R | Scope.Scope>,
  schedule: Schedule.Schedule<unknown>,
): Effect.fn.Return<Effect.Effect<A, Problem>, never, R | Scope.Scope> {
  const scope = yield* Effect.scope
  const context = yield* Effect.context<R>()
  const clock = yield* Clock.clockWith(Effect.succeed)
  const backoff = new Backoff(schedule)
  let state: State<A> = { _tag: "Down", retryAt: 0, cause: undefined }

  const runUntilLost = Effect.fnUntraced(function* (before: Down, value: Deferred.Deferred<A, Problem>) {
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
    if (now - upSince >= stableMillis) backoff.reset()
    state = { _tag: "Down", retryAt: now + (yield* backoff.nextMillis), cause }
    if (upSince < Infinity || cause.message !== before.cause?.message) yield* Effect.logError(cause.message)
    yield* Deferred.fail(value, cause)
  }, Effect.scoped)

  const launch = (before: Down): Effect.Effect<Deferred.Deferred<A, Problem>> => {
    const value = Deferred.makeUnsafe<A, Problem>()
    state = { _tag: "Up", value }
    return runUntilLost(before, value).pipe(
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
