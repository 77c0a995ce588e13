/** Keeps one value for each session that has a runtime. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Observed, Sessions } from "../../Sessions.ts"
import { Refused, type Update } from "../../Turn.ts"

/** What follows one session's updates. */
export interface Follower {
  readonly session: Observed
  readonly onUpdate: (update: Update) => Effect.Effect<void>
}

/** Finds the follower of a session by the session's id. */
export type Find<A extends Follower> = (sessionId: string) => Effect.Effect<A, Refused>

/** Runs `setUp` for every runtime, and passes its follower the updates of the kinds in `only`. */
export const followSessions = Effect.fnUntraced(function* <A extends Follower>(
  only: ReadonlyArray<Update["_tag"]>,
  setUp: (session: Observed) => Effect.Effect<A, never, Scope.Scope>,
): Effect.fn.Return<Find<A>, never, Sessions | Scope.Scope> {
  const followers = new Map<string, A>()
  const observer = Effect.fnUntraced(function* (session: Observed) {
    const { id } = session.info
    const follower = yield* setUp(session)
    followers.set(id, follower)
    yield* Effect.addFinalizer(() => Effect.sync(() => followers.get(id) === follower && followers.delete(id)))
    return follower.onUpdate
  })
  yield* (yield* Sessions).observe(observer, { only })
  return (sessionId) =>
    Effect.suspend(() => {
      const follower = followers.get(sessionId)
      if (follower) return Effect.succeed(follower)
      return new Refused({ reason: "closed", message: `Session ${sessionId} is not open. Attach to it first.` })
    })
})

/** The kinds of update that `trackSubagents` reads. */
export const subagentUpdates = ["CycleStarted", "StepStarted", "CycleEnded", "SessionDeleted"] as const

/** Keeps `running` up to date with the subagents that are in a cycle. One that began earlier shows at its next step. */
export const trackSubagents = (sessionId: string, running: Set<string>, update: Update): void => {
  if (!("sessionId" in update) || update.sessionId === sessionId) return
  if (update._tag === "CycleStarted" || update._tag === "StepStarted") running.add(update.sessionId)
  else if (update._tag === "CycleEnded" || update._tag === "SessionDeleted") running.delete(update.sessionId)
}
