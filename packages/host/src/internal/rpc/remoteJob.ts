/** A job whose check and whose answers to requests come from a client. */
import type { Backend, Sessions } from "@acp-lifetime/core"
import { Job } from "@acp-lifetime/unattended"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import type { CallError, JobEvent } from "../../SessionRpc.ts"

export interface RemoteJob {
  readonly next: Effect.Effect<JobEvent, CallError>
  readonly answer: (askId: number, answer: Backend.Answer) => Effect.Effect<void>
  readonly check: (askId: number, finding: Job.Finding) => Effect.Effect<void>
  readonly cancel: Effect.Effect<void>
}

/** Puts questions of one kind to the client, and passes its replies back. */
function makeAsker<Reply>(events: Queue.Enqueue<JobEvent, CallError>) {
  const waiting = new Map<number, Deferred.Deferred<Reply>>()
  let asked = 0
  return {
    ask: Effect.fnUntraced(function* (event: (askId: number) => JobEvent) {
      const askId = ++asked
      const reply = Deferred.makeUnsafe<Reply>()
      waiting.set(askId, reply)
      yield* Queue.offer(events, event(askId))
      return yield* Deferred.await(reply)
    }),
    reply: Effect.fnUntraced(function* (askId: number, value: Reply) {
      const reply = waiting.get(askId)
      waiting.delete(askId)
      if (reply) yield* Deferred.succeed(reply, value)
    }),
  }
}

/** Starts a job, which runs until it ends or the scope closes. */
export const startRemoteJob = Effect.fnUntraced(function* (
  options: Job.Options,
  client: { readonly hasCheck: boolean; readonly answersRequests: boolean },
): Effect.fn.Return<RemoteJob, never, Sessions.Sessions | Scope.Scope> {
  const events = yield* Queue.make<JobEvent, CallError>()
  const requests = makeAsker<Backend.Answer>(events)
  const checks = makeAsker<Job.Finding>(events)
  const cancelled = yield* Latch.make()
  yield* Job.run({
    ...options,
    until: client.hasCheck ? (round) => checks.ask((askId) => ({ _tag: "Check", askId, round })) : undefined,
    onRequest: client.answersRequests
      ? (request) => requests.ask((askId) => ({ _tag: "Request", askId, request }))
      : undefined,
    cancelWhen: cancelled.await,
  }).pipe(
    Effect.matchCauseEffect({
      onSuccess: (result) => Queue.offer(events, { _tag: "Ended", result }),
      onFailure: (cause) => Queue.failCause(events, cause),
    }),
    Effect.forkScoped,
  )
  return {
    next: Queue.take(events),
    answer: requests.reply,
    check: checks.reply,
    cancel: Effect.asVoid(cancelled.open),
  }
})
