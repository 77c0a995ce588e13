/** The check of a job, where that check is a function in a client. */
import type { Job, Jobs } from "@acp-lifetime/unattended"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"

export interface RemoteCheck {
  readonly check: Jobs.Check
  /** The next round for the client to judge, or `null` once there will be no more. */
  readonly nextRound: Effect.Effect<Job.Round | null>
  readonly judge: (finding: Job.Finding) => Effect.Effect<void>
  /** Call this when the job has ended or the client has left. */
  readonly end: Effect.Effect<void>
}

export const makeRemoteCheck: Effect.Effect<RemoteCheck> = Effect.gen(function* () {
  const rounds = yield* Queue.make<Job.Round | null>()
  const findings = yield* Queue.make<Job.Finding, { readonly message: string }>()
  return {
    check: (round) => Effect.andThen(Queue.offer(rounds, round), Queue.take(findings)),
    nextRound: Queue.take(rounds),
    judge: (finding) => Effect.asVoid(Queue.offer(findings, finding)),
    end: Effect.all(
      [Queue.offer(rounds, null), Queue.fail(findings, { message: "The client that has the check has left." })],
      {
        discard: true,
      },
    ),
  }
})
