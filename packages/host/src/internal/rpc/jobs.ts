/** Starts a client's job. The job belongs to the host, and only a check that is the client's function ends with the link. */
import { Backend } from "@acp-lifetime/core"
import { type Job, Jobs } from "@acp-lifetime/unattended"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { CallError } from "../../SessionRpc.ts"
import type { Stored } from "./access.ts"
import type { Link } from "./link.ts"
import { makeRemoteCheck } from "./remoteCheck.ts"

const noJobs = (): Backend.BackendError =>
  new Backend.BackendError({ reason: "invalid", message: "This host runs no jobs. It needs Unattended.layer." })

export const withJobs = <A, R>(
  use: (jobs: Jobs.Jobs["Service"]) => Effect.Effect<A, CallError, R>,
): Effect.Effect<A, CallError, R> =>
  Effect.flatMap(Effect.serviceOption(Jobs.Jobs), Option.match({ onSome: use, onNone: noJobs }))

/** What `wait` gives for a session whose launch is lost. It starts an agent only if it has to read the history. */
export const resultOfStored = (
  sessionId: string,
  stored: Stored,
  withTotals = true,
): Effect.Effect<Job.Result, CallError> =>
  withJobs(
    Effect.fnUntraced(function* (jobs) {
      const [state, job] = [yield* stored.state, yield* jobs.get(sessionId)]
      if (state._tag === "Paused") return Jobs.bareResult(sessionId, { outcome: "waiting", reason: state.message })
      if (job?._tag === "Ended") return job.result
      const end = withTotals ? undefined : Jobs.resultOfHistory(sessionId, yield* stored.replay(1))
      // The reply may be that of an earlier turn, if the latest one is a wake that has none.
      const result = end?.reply ? end : Jobs.resultOfHistory(sessionId, yield* stored.replay())
      const isUnchecked = job !== undefined && result.outcome === "done"
      return isUnchecked ? { ...result, outcome: "failed", reason: "The host ended during the job." } : result
    }),
  )

/** Starts a job in a session. If the link ends before the job does, the client has left the job to run. */
export const startJob = (
  link: Link,
  sessionId: string,
  { until, ...rest }: Omit<Jobs.Settings, "until"> & { readonly until?: string | true | undefined },
): Effect.Effect<void, CallError> =>
  withJobs(
    Effect.fnUntraced(function* (jobs) {
      const remote = until === true ? yield* makeRemoteCheck : undefined
      const { ended, leave } = yield* jobs.start(sessionId, { ...rest, until: until === true ? remote?.check : until })
      if (remote) link.checks.set(sessionId, remote)
      const forget = Effect.andThen(remote?.end ?? Effect.void, () => Effect.sync(() => link.checks.delete(sessionId)))
      yield* ended.pipe(
        Effect.onInterrupt(() => leave),
        Effect.ensuring(forget),
        Effect.forkIn(link.scope, { startImmediately: true }),
      )
    }),
  )
