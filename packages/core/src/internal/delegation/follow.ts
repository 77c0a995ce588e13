/**
 * A delegated child is a session with a runtime of its own, and its parent's runtime is its one consumer. The parent shows
 * the child's events as those of a subagent, lists its requests, counts its spending, and passes stops on to it.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { BackendError } from "../../Backend.ts"
import type { UserIntent } from "../../InterruptionIntent.ts"
import type { CycleOutcome, SessionEvent } from "../../SessionEvent.ts"
import type { Outcome, Refused, Update } from "../../Turn.ts"
import type { Runtime } from "../runtime/runtime.ts"
import type { Attachment } from "../sessionApi.ts"
import { sessionsOf } from "./access.ts"
import { type CycleEvent, eventsOf, isCycleEventOf, missingEnd, startOf } from "./childEvents.ts"
import type { ChildEntry } from "./record.ts"

/** A child to which its parent is attached. */
export interface FollowedChild {
  readonly attachment: Attachment
  /** Waits for the end of the child's first turn since it was attached. */
  readonly turnEnded: Effect.Effect<Outcome>
  /** Stops what the child has left in the background, and records that the child is over. */
  readonly finish: (outcome: Outcome) => Effect.Effect<void>
}

/** Until the scope closes, completes `stop` with the intent of the parent's next stop. A disconnect is no such stop. */
export const watchForStop = (
  { services, info }: Runtime,
  stop: Deferred.Deferred<UserIntent>,
): Effect.Effect<void, never, Scope.Scope> =>
  services.intents.onInterrupt(({ intent }) => Deferred.succeed(stop, intent), { sessionId: info.id })

const asCycleOutcome = (outcome: Outcome): CycleOutcome =>
  outcome._tag === "Stopped" ? { _tag: "Interrupted", reason: "user" } : outcome

/** Attaches the parent to a child until the scope closes. */
export const follow = Effect.fnUntraced(function* (
  runtime: Runtime,
  entry: ChildEntry,
): Effect.fn.Return<FollowedChild, BackendError | Refused, Scope.Scope> {
  const { services, info, audience, requests, children } = runtime
  const childId = entry.sessionId
  const attached = yield* Deferred.make<Attachment>()
  const turnEnded = yield* Deferred.make<Outcome>()
  const answer: Attachment["answer"] = (requestId, given) =>
    Effect.flatMap(Deferred.await(attached), (child) => child.answer(requestId, given))
  /** The sessions that have asked each open request, by the request's id. */
  const askers = new Map<string, string>()
  let isAnnounced = false
  let latest: CycleEvent | undefined

  const show = (event: SessionEvent): void => {
    if (event._tag === "PermissionAsked" || event._tag === "QuestionAsked") askers.set(event.requestId, event.sessionId)
    else if (event._tag === "RequestSettled") askers.delete(event.requestId)
    else if (isCycleEventOf(childId, event)) latest = event
    requests.track(event, answer)
    audience.publish(event)
  }

  const count = (update: Update): void => {
    if (update._tag !== "StepEnded" && update._tag !== "CompactionEnded") return
    if (update._tag === "StepEnded" && update.usage) runtime.turn?.addUsage(update.usage)
    runtime.supervisors.tell(({ onModelCall }) => onModelCall?.(update))
  }

  const read = (update: Update): void => {
    children.track(childId, update)
    if (update._tag === "ToolCalled" && !runtime.machine.state.isPaused) runtime.pause.startAfresh()
    if (update._tag === "TurnEnded") Deferred.doneUnsafe(turnEnded, Effect.succeed(update.outcome))
    // The subagent keeps the title that the executor gave it, as it does in a replay.
    if (update._tag === "TitleChanged" && update.sessionId === childId) return
    // Only the first replay is news. A later one is for a consumer that joins the parent.
    if (update._tag === "Replayed" && isAnnounced) return
    if (!isAnnounced) audience.publish(startOf(info.id, entry))
    isAnnounced = true
    eventsOf(update).forEach(show)
    count(update)
  }

  const sessions = yield* sessionsOf(services)
  const attachment = yield* sessions.attach(childId, { onUpdate: (update) => Effect.sync(() => read(update)) })
  yield* Deferred.succeed(attached, attachment)
  yield* children.atWork(attachment)
  yield* runtime.keepAlive

  const finish = Effect.fnUntraced(function* (outcome: Outcome) {
    yield* attachment.stop("close")
    yield* attachment.caughtUp
    const ended = { ...entry, outcome: asCycleOutcome(outcome) }
    for (const [requestId, sessionId] of askers) show({ _tag: "RequestSettled", sessionId, requestId })
    missingEnd(ended, latest).forEach(show)
    yield* children.update(ended)
  })
  return { attachment, turnEnded: Deferred.await(turnEnded), finish }
})

/** Follows a child that a disconnect or a crash has left at work, until it is over. It returns once it is attached. */
const followAgain = Effect.fnUntraced(function* (runtime: Runtime, entry: ChildEntry) {
  const scope = yield* Scope.fork(runtime.scope)
  const stop = yield* Deferred.make<UserIntent>()
  const { attachment, turnEnded, finish } = yield* watchForStop(runtime, stop).pipe(
    Effect.andThen(follow(runtime, entry)),
    Scope.provide(scope),
    Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
  )
  const passOnStop = Effect.flatMap(Deferred.await(stop), (intent) =>
    Effect.andThen(attachment.stop(intent === "request-cancel" ? "cancel" : intent), turnEnded),
  )
  const end = (outcome: Outcome): Effect.Effect<void> => Effect.andThen(finish(outcome), Scope.close(scope, Exit.void))
  // The parent has no consumer yet, so nobody is told of a child that has finished meanwhile. A replay shows how
  // its last cycle ended, and uses this outcome only if the child never ran.
  if ((yield* attachment.state)._tag === "Idle") return yield* end({ _tag: "Stopped", intent: "disconnect" })
  runtime.fork(Effect.flatMap(Effect.raceFirst(turnEnded, passOnStop), end))
})

/** Makes a runtime that is starting follow the children that its journal does not know to be over. */
export const followLeftChildren = (runtime: Runtime): Effect.Effect<void> =>
  Effect.forEach(
    runtime.children.entries.filter(({ outcome }) => !outcome),
    (entry) =>
      Effect.catch(followAgain(runtime, entry), ({ message }) =>
        Effect.logWarning(`Could not open the child session ${entry.sessionId}. ${message}`),
      ),
    { concurrency: "unbounded", discard: true },
  )
