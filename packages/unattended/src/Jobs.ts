/**
 * Whole tasks, as in CI: a prompt, and a check to repeat until. A job lives in the host, so it goes on when its client
 * leaves. A stop or a cap ends it, also during its check.
 *
 * @example
 * ```ts
 * import { Jobs } from "acp-lifetime"
 *
 * // This needs `Unattended.layer`, `Lifetime.layer` and a backend.
 * const review = Jobs.run({ directory: "/project", prompt: "Review the last commit", allow: "read" })
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Answer, BackendError, SessionInfo } from "@acp-lifetime/core/Backend"
import type { History } from "@acp-lifetime/core/History"
import type { InterruptionIntent } from "@acp-lifetime/core/InterruptionIntent"
import type { Journal } from "@acp-lifetime/core/Journal"
import { type CreateOptions, Sessions } from "@acp-lifetime/core/Sessions"
import type { Refused } from "@acp-lifetime/core/Turn"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import { followStored } from "./internal/follow.ts"
import { progressUpdates } from "./internal/jobs/progress.ts"
import {
  type Check,
  makeSessionJob,
  problemWith,
  type SessionJob,
  type Settings,
  type Started,
} from "./internal/jobs/sessionJob.ts"
import { recordName, type Status, StoredJob } from "./internal/jobs/stored.ts"
import { bareResult, resultOfHistory } from "./internal/jobs/tally.ts"
import { journalRecords } from "./internal/record.ts"
import { JobIsChecking } from "./internal/rounds.ts"
import { shareWithSiblings } from "./internal/siblings.ts"
import { type Finding, refusalOf, type Result } from "./Job.ts"

export { bareResult, resultOfHistory }
export type { Check, Settings, Started, Status }

/** The settings of `layer`. */
export interface Options<R = never> {
  /** Runs a check that is a shell command, as `ShellCheck` of `acp-lifetime/host` does. Without it, those are refused. */
  readonly shell?:
    | ((command: string, session: SessionInfo) => Effect.Effect<Finding, { readonly message: string }, R>)
    | undefined
}

type Call<A> = Effect.Effect<A, BackendError | Refused>

/** The jobs of the sessions that have a runtime. Only `get` can be called for any other session. */
export class Jobs extends Context.Service<
  Jobs,
  {
    /** Returns once the prompt has been accepted, and refuses a mistyped command. The job's requests wait for an answer. */
    readonly start: (sessionId: string, settings: Settings) => Call<Started>
    /**
     * Waits until the session is at rest or needs the user, whether or not it has a job. The requests whose ids are in
     * `ignoring` do not end the wait. Interrupting the wait does nothing to the work. If `withTotals` is false, the
     * result may lack `usage` and `cost`, and only the end of a long session is read.
     */
    readonly wait: (
      sessionId: string,
      options?: { readonly ignoring?: ReadonlyArray<string>; readonly withTotals?: boolean | undefined },
    ) => Call<Result>
    /** The same as an attachment's `answer`, but a refusal is also listed in the job's result. */
    readonly answer: (sessionId: string, requestId: string, answer: Answer) => Call<"Answered" | "AlreadySettled">
    /** The session's job. A result is kept until a user begins another turn. */
    readonly get: (sessionId: string) => Effect.Effect<Status | undefined>
  }
>()("acp-lifetime/Jobs") {}

const make = Effect.fnUntraced(function* <R>({ shell }: Options<R>) {
  const context = yield* Effect.context<R>()
  const recordOf = yield* journalRecords(recordName, StoredJob)
  const open = new Map<string, SessionJob>()

  const find = yield* followStored(
    { name: recordName, schema: StoredJob, only: progressUpdates },
    Effect.fnUntraced(function* (session, record) {
      const { info } = session
      const job = yield* makeSessionJob(session, {
        record,
        checkFor: (command) => shell && (() => Effect.provideContext(shell(command, info), context)),
      })
      open.set(info.id, job)
      yield* Effect.addFinalizer(() => Effect.sync(() => open.get(info.id) === job && open.delete(info.id)))
      return job
    }),
  )
  yield* shareWithSiblings(JobIsChecking, (sessionId) => open.get(sessionId)?.isChecking() ?? false)

  const readStored = (sessionId: string): Effect.Effect<Status | undefined> =>
    Effect.flatMap(recordOf(sessionId), ({ read }) => read).pipe(
      Effect.match({ onSuccess: (stored) => stored?.status, onFailure: () => undefined }),
    )

  return Jobs.of({
    start: (sessionId, settings) => Effect.flatMap(find(sessionId), (job) => job.start(settings)),
    wait: (sessionId, { ignoring = [], withTotals = true } = {}) =>
      Effect.flatMap(find(sessionId), (job) => job.wait(ignoring, withTotals)),
    answer: (sessionId, requestId, answer) => Effect.flatMap(find(sessionId), (job) => job.answer(requestId, answer)),
    get: (sessionId) =>
      Effect.suspend(() => {
        const job = open.get(sessionId)
        return job ? Effect.succeed(job.status()) : readStored(sessionId)
      }),
  })
})

/** Provides `Jobs`. A job waits for the host's `Loops` and `Goals`, and is held to its `Budgets`, if it has those. */
export const layer = <R = never>(
  options: Options<R> = {},
): Layer.Layer<Jobs, never, Sessions | History | Journal | InterruptionIntent | R> =>
  Layer.effect(Jobs, make(options)).pipe(tiedTo(Sessions))

/** Runs a job in a new session, to its end. What `allow` does not cover is refused, so it never waits for a user. */
export const run: (
  options: CreateOptions & Settings,
) => Effect.Effect<Result, BackendError | Refused, Sessions | Jobs> = Effect.fn("Jobs.run")(function* ({
  prompt,
  until,
  maxRounds,
  unattended,
  ...creation
}) {
  const [sessions, jobs] = [yield* Sessions, yield* Jobs]
  const settings = { prompt, until, maxRounds, unattended }
  yield* problemWith(settings) ?? Effect.void
  const { id } = yield* sessions.create(creation)
  yield* sessions.attach(id)
  yield* jobs.start(id, settings)
  for (const ignoring: Array<string> = []; ;) {
    const result = yield* jobs.wait(id, { ignoring })
    if (result.requests.length === 0) return result
    for (const request of result.requests) {
      ignoring.push(request.requestId)
      yield* jobs.answer(id, request.requestId, refusalOf(request))
    }
  }
}, Effect.scoped)
