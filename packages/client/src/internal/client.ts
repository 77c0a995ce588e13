/** The one implementation of `Client`, which `embed` and `connect` give different links. */
import { refusalOf } from "@acp-lifetime/unattended/Job"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { latestOf } from "./latest.ts"
import type { Link, Success } from "./link.ts"
import { makeSession } from "./session.ts"
import type { Client, ClientError, Entry, RunOptions, RunResult, Session } from "./types.ts"
import { aborted, awaitResult, runWithCallbacks, serveChecks } from "./waiting.ts"

const cancelOf = (link: Link, sessionId: string): Effect.Effect<void> =>
  Effect.ignore(link.call("stop", { sessionId, intent: "cancel" }))

type Job = Omit<RunOptions, "onRequest" | "onStart">

/** Creates a session and starts a job in it. An agent may take long to start, and an abort meanwhile sends it nothing. */
async function startJob(link: Link, options: Job, unattended: boolean): Promise<Session> {
  const { prompt, until, maxRounds, signal, ...creation } = options
  signal?.throwIfAborted()
  const info = await runWithCallbacks(link.call("create", creation), signal)
  signal?.throwIfAborted()
  const sessionId = info.id
  const settings = { prompt, until: typeof until === "function" || until, maxRounds, unattended }
  const cancelAtAbort = Effect.andThen(aborted(signal), cancelOf(link, sessionId))
  await link.call("startJob", { sessionId, ...settings }).pipe(
    // A slash command waits for the agent's list of commands, and can still be held back meanwhile.
    Effect.raceFirst(Effect.andThen(cancelAtAbort, Effect.never)),
    Effect.tapError(() => Effect.ignore(link.call("detach", { sessionId }))),
    // That stop may have reached the host before the job did.
    Effect.tap(() => (signal?.aborted ? cancelOf(link, sessionId) : Effect.void)),
    Effect.runPromise,
  )
  return makeSession(link, info)
}

/** Runs a job in the host. A callback that fails cancels the job, which would otherwise wait for its reply. */
async function run(link: Link, { onRequest = refusalOf, onStart, ...job }: RunOptions): Promise<RunResult> {
  const session = await startJob(link, job, false)
  const { until, signal } = job
  const cancel = cancelOf(link, session.id)
  const following = Effect.gen(function* () {
    yield* Effect.forkChild(Effect.andThen(aborted(signal), cancel))
    yield* Effect.tryPromise({ try: async () => onStart?.(session), catch: (error) => ({ error }) })
    const checks = typeof until === "function" ? serveChecks(link, session.id, until) : Effect.never
    return yield* Effect.raceFirst(awaitResult(link, session.id, { onRequest }), checks)
  })
  return runWithCallbacks(Effect.tapError(following, (failure) => ("error" in failure ? cancel : Effect.void)))
}

const withIds = (entries: Success<"list">): ReadonlyArray<Entry> =>
  entries.map((entry) => ({ id: entry.sessionId, ...entry }))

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
    projects: () => Effect.runPromise(link.call("projects", {})),
    list: () => Effect.runPromise(Effect.map(link.call("list", {}), withIds)),
    watch: ({ signal } = {}) => latestOf(Stream.map(link.lists, withIds), signal),
    run: (options) => run(link, options),
    start: (options) => startJob(link, options, true),
    reconnect: () => void Effect.runFork(link.reconnect),
    close,
    [Symbol.asyncDispose]: close,
  }
}
