/** Starts a client's job. The job belongs to the host, and only a check that is the client's function ends with the link. */
import { Backend, type Sessions } from "@acp-lifetime/core"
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
export const resultOfStored = (sessionId: string, stored: Stored): Effect.Effect<Job.Result, CallError> =>
  withJobs(
    Effect.fnUntraced(function* (jobs) {
      const [state, job] = [yield* stored.state, yield* jobs.get(sessionId)]
      if (state._tag === "Paused") return Jobs.bareResult(sessionId, { outcome: "waiting", reason: state.message })
      if (job?._tag === "Ended") return job.result
      const result = Jobs.resultOfHistory(sessionId, yield* stored.replay)
      const isUnchecked = job !== undefined && result.outcome === "done"
      return isUnchecked ? { ...result, outcome: "failed", reason: "The host ended during the job." } : result
    }),
  )

/** `create` makes the job's session, and attaches the link to it. */
export const startJob = <R>(
  link: Link,
  { until, ...rest }: Omit<Jobs.Settings, "until"> & { readonly until?: string | true | undefined },
  create: Effect.Effect<Sessions.Attachment, CallError, R>,
): Effect.Effect<Sessions.Attachment, CallError, R> =>
  withJobs(
    Effect.fnUntraced(function* (jobs) {
      const remote = until === true ? yield* makeRemoteCheck : undefined
      const settings = { ...rest, until: until === true ? remote?.check : until }
      yield* Jobs.validate(settings)
      const session = yield* create
      const { id } = session.info
      const { ended } = yield* jobs.start(id, settings)
      if (remote) {
        link.checks.set(id, remote)
        const forget = Effect.andThen(remote.end, () => Effect.sync(() => link.checks.delete(id)))
        yield* Effect.forkIn(Effect.ensuring(ended, forget), link.scope, { startImmediately: true })
      }
      return session
    }),
  )
