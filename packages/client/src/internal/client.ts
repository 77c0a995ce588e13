/** The one implementation of `Client`, which `embed` and `connect` give different links. */
import { refusalOf } from "@acp-lifetime/unattended/Job"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { latestOf } from "./latest.ts"
import type { Link, Success } from "./link.ts"
import { makeSession } from "./session.ts"
import type { Client, ClientError, Entry, RunOptions, RunResult } from "./types.ts"
import { aborted, awaitResult, runWithCallbacks, serveChecks } from "./waiting.ts"

/** Runs a job in the host. A callback that fails cancels the job, which would otherwise wait for its reply. */
const runJob = Effect.fnUntraced(function* (link: Link, options: RunOptions) {
  const { until, onRequest = refusalOf, onStart, signal, ...job } = options
  const check = typeof until === "function" ? until : undefined
  const info = yield* link.call("startJob", { ...job, until: typeof until === "function" ? true : until })
  const sessionId = info.id
  const cancel = Effect.ignore(link.call("stop", { sessionId, intent: "cancel" }))
  yield* Effect.forkScoped(Effect.andThen(aborted(signal), cancel))
  const started = Effect.tryPromise({
    try: async () => onStart?.(makeSession(link, info)),
    catch: (error) => ({ error }),
  })
  const result = yield* Effect.andThen(
    started,
    Effect.raceFirst(
      awaitResult(link, sessionId, onRequest),
      check ? serveChecks(link, sessionId, check) : Effect.never,
    ),
  ).pipe(Effect.tapError((failure) => ("error" in failure ? cancel : Effect.void)))
  return result
}, Effect.scoped)

async function run(link: Link, options: RunOptions): Promise<RunResult> {
  options.signal?.throwIfAborted()
  return runWithCallbacks(runJob(link, options))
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
    start: async (options) =>
      makeSession(link, await Effect.runPromise(link.call("startJob", { ...options, unattended: true }))),
    reconnect: () => void Effect.runFork(link.reconnect),
    close,
    [Symbol.asyncDispose]: close,
  }
}
