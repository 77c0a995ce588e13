/** The one implementation of `Client`, which `embed` and `connect` give different links. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import type { Link } from "./link.ts"
import { aborted, fullAnswer, makeSession } from "./session.ts"
import type { Client, ClientError, RunOptions, RunResult } from "./types.ts"

/** Runs a job in the host, and passes its requests and checks to the caller's functions. */
const runJob = Effect.fnUntraced(function* ({ call }: Link, { until, onRequest, signal, ...options }: RunOptions) {
  const jobId = yield* call("startJob", { ...options, hasCheck: !!until, answersRequests: !!onRequest })
  const cancel = call("cancelJob", { jobId })
  const callbacks = yield* FiberSet.make<void, never>()
  const failures: Array<unknown> = []

  /** A callback that fails cancels the job, which would otherwise wait for its reply. */
  const start = <A>(
    callback: (signal: AbortSignal) => A | Promise<A>,
    reply: (value: A) => Effect.Effect<void, ClientError>,
  ): Effect.Effect<unknown> =>
    Effect.tryPromise({ try: async (ended) => callback(ended), catch: (error) => ({ error }) }).pipe(
      Effect.flatMap((value) => Effect.mapError(reply(value), (error) => ({ error }))),
      Effect.catch(({ error }) => {
        failures.push(error)
        return Effect.ignore(cancel)
      }),
      FiberSet.run(callbacks),
    )

  yield* FiberSet.run(callbacks, Effect.ignore(Effect.andThen(aborted(signal), cancel)))
  for (;;) {
    const event = yield* call("nextOfJob", { jobId })
    if (event._tag === "Ended") return { result: event.result, failures }
    const { askId } = event
    if (event._tag === "Check" && until) {
      yield* start(
        (ended) => until(event.round, ended),
        (finding) => call("checkJob", { jobId, askId, finding }),
      )
    } else if (event._tag === "Request" && onRequest) {
      yield* start(
        (ended) => onRequest(event.request, ended),
        (answer) => call("answerJob", { jobId, askId, answer: fullAnswer(answer) }),
      )
    }
  }
}, Effect.scoped)

async function run(link: Link, options: RunOptions): Promise<RunResult> {
  options.signal?.throwIfAborted()
  const { result, failures } = await Effect.runPromise(runJob(link, options))
  if (failures.length > 0) throw failures[0]
  return result
}

/** All that `open` acquires lasts until the client is closed. */
export async function makeClient(open: Effect.Effect<Link, ClientError, Scope.Scope>): Promise<Client> {
  const scope = Scope.makeUnsafe()
  const closeScope = Scope.close(scope, Exit.void)
  const link = await Effect.runPromise(Effect.onError(Scope.provide(open, scope), () => closeScope))
  let closing: Promise<void> | undefined
  const close = (): Promise<void> => (closing ??= Effect.runPromise(closeScope))
  return {
    create: async (options) => makeSession(link, await Effect.runPromise(link.call("create", options))),
    open: async (sessionId) => makeSession(link, await Effect.runPromise(link.call("open", { sessionId }))),
    list: () => Effect.runPromise(link.call("list", {})),
    run: (options) => run(link, options),
    reconnect: () => void Effect.runFork(link.reconnect),
    close,
    [Symbol.asyncDispose]: close,
  }
}
