/** Waits for work in the host, and passes its requests and checks to the caller's functions. */
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type { Link } from "./link.ts"
import type { Answer, ClientError, RunOptions, RunResult, WaitOptions } from "./types.ts"

export const fullAnswer = (answer: Answer): Exclude<Answer, string> =>
  typeof answer === "string" ? { _tag: "Permission", decision: answer } : answer

/** Returns when the signal aborts, and never if there is none. */
export const aborted = (signal: AbortSignal | undefined): Effect.Effect<void> =>
  Effect.callback((resume, interrupted) => {
    if (signal?.aborted) resume(Effect.void)
    else signal?.addEventListener("abort", () => resume(Effect.void), { signal: interrupted })
  })

/** What a callback has thrown, or why its reply could not be sent. */
export interface CallbackFailure {
  readonly error: unknown
}

/** The callback's signal aborts when the effect is interrupted. */
const callBack = <A>(
  callback: (signal: AbortSignal) => A | Promise<A>,
  reply: (value: A) => Effect.Effect<unknown, ClientError>,
): Effect.Effect<unknown, CallbackFailure> =>
  Effect.tryPromise({ try: async (ended) => callback(ended), catch: (error) => ({ error }) }).pipe(
    Effect.flatMap((value) => Effect.mapError(reply(value), (error) => ({ error }))),
  )

/** Gives the result once the session is at rest, or needs the user for something that `onRequest` does not take. */
export const awaitResult = Effect.fnUntraced(function* (
  { call }: Link,
  sessionId: string,
  { onRequest, withTotals }: WaitOptions,
) {
  const answering = yield* FiberSet.make<unknown, CallbackFailure>()
  const waitFor = (ignoring: ReadonlyArray<string>): Effect.Effect<RunResult, ClientError> =>
    call("wait", { sessionId, ignoring, withTotals }).pipe(
      // Waiting changes nothing, so it is safe to ask a host that has restarted, or has moved the session to another agent.
      Effect.retry({ times: 2, while: ({ reason }) => reason === "uncertain" || reason === "closed" }),
      Effect.flatMap((result) => {
        const { requests } = result
        if (!onRequest || requests.length === 0) return Effect.succeed(result)
        const answers = requests
          .filter(({ requestId }) => !ignoring.includes(requestId))
          .map((request) =>
            callBack(
              (ended) => onRequest(request, ended),
              (answer) => call("answer", { sessionId, requestId: request.requestId, answer: fullAnswer(answer) }),
            ),
          )
        const started = Effect.forEach(answers, (answer) => FiberSet.run(answering, answer))
        return Effect.andThen(started, () => waitFor(requests.map(({ requestId }) => requestId)))
      }),
    )
  return yield* Effect.raceFirst(waitFor([]), Effect.andThen(FiberSet.join(answering), Effect.never))
}, Effect.scoped)

/** Runs the caller's check for each round of a job. It never returns, so that the job's result decides. */
export const serveChecks = Effect.fnUntraced(function* (
  { call }: Link,
  sessionId: string,
  until: Exclude<RunOptions["until"], string | undefined>,
): Effect.fn.Return<never, CallbackFailure> {
  for (;;) {
    const round = yield* Effect.orElseSucceed(call("nextRound", { sessionId }), () => null)
    if (!round) return yield* Effect.never
    yield* callBack(
      (ended) => until(round, ended),
      (finding) => call("judgeRound", { sessionId, finding }),
    )
  }
})

/** Runs an effect, and rejects with the very error that a callback has thrown. */
export const runWithCallbacks = <A>(
  effect: Effect.Effect<A, ClientError | CallbackFailure>,
  signal?: AbortSignal,
): Promise<A> =>
  Effect.runPromise(effect, { signal }).catch((failure: unknown) => {
    signal?.throwIfAborted()
    throw failure instanceof Error ? failure : (failure as CallbackFailure).error
  })
