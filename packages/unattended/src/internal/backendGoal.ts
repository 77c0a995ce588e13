/** Controls a goal that the backend pursues by itself. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { BackendError, BackendGoals } from "@acp-lifetime/core/Backend"
import { Limits, type Settings, within } from "@acp-lifetime/core/Limits"
import type { CycleOutcome, Goal } from "@acp-lifetime/core/SessionEvent"
import type { Observed } from "@acp-lifetime/core/Sessions"
import type { Round, Update } from "@acp-lifetime/core/Turn"
import { onEveryStop, type SetUpServices } from "./follow.ts"
import { type Control, effectOf, outOfBudget, roundPrefix, type SessionGoal } from "./goal.ts"
import { GoalWaiters } from "./goalWait.ts"
import { cancelPausedRound } from "./rounds.ts"
import { causeOf } from "@acp-lifetime/core/Work"

/** The turn that is to set or resume a goal. It is `settled` once the goal is active, or the turn is over. */
interface Launch {
  readonly turnId: string
  readonly settled: Deferred.Deferred<void>
  readonly over: Deferred.Deferred<void>
}

/** The kinds of update that `makeBackendGoal` reads. */
export const backendGoalUpdates = [
  "GoalChanged",
  "CatalogChanged",
  "TurnStarted",
  "CycleStarted",
  "CycleEnded",
] as const

/**
 * What is known of one session's goal. Every session has one of these, so the functions that use it are not closures,
 * which saves memory.
 */
interface Followed {
  readonly session: Observed
  readonly scope: Scope.Scope
  readonly port: BackendGoals["Service"]
  readonly limits: Settings
  readonly isOutOfBudget: (session: Observed) => Effect.Effect<boolean>
  /** This lock keeps the changes to the goal in order. It is created for the first change. */
  lock?: Semaphore.Semaphore
  launch?: Launch | undefined
  readonly waiters: GoalWaiters
  lastSeen: Goal["status"] | "cleared" | "unknown"
  /** True if the goal was active at some time in the latest cycle. The backend may pause it before that cycle has ended. */
  wasActiveInCycle?: boolean
  /** An answer from the backend is out of date if this or `turnsStarted` has moved on while it was awaited. */
  stops: number
  turnsStarted: number
}

const fork = ({ scope }: Followed, work: Effect.Effect<void>): Effect.Effect<void> =>
  Effect.asVoid(Effect.forkIn(work, scope, { startImmediately: true }))

const call = <A>({ limits }: Followed, effect: Effect.Effect<A, BackendError>): Effect.Effect<A, BackendError> =>
  within(limits.callDeadline, "answer about the goal")(effect)

const withBudget = ({ session, isOutOfBudget }: Followed, goal: Goal | undefined): Effect.Effect<Goal | undefined> =>
  goal?.status === "paused"
    ? Effect.map(isOutOfBudget(session), (isOut) => (isOut ? { ...goal, ...outOfBudget } : goal))
    : Effect.succeed(goal)

const read = (followed: Followed): Effect.Effect<Goal | undefined, BackendError> =>
  Effect.flatMap(call(followed, followed.port.get(followed.session.info)), (goal) => withBudget(followed, goal))

const report = ({ session }: Followed, goal: Goal | undefined): Effect.Effect<void> =>
  session.report({ _tag: "GoalChanged", sessionId: session.info.id, goal })

const isLimit = (outcome: CycleOutcome): boolean => outcome._tag === "Failed" && outcome.failure.code === "usage-limit"

const start = Effect.fnUntraced(function* (
  followed: Followed,
  objective: string | undefined,
  isStopped: () => boolean,
  active: boolean,
  round?: Round,
) {
  const { session, port } = followed
  const command = yield* call(followed, port.command(session.info, objective))
  // An active goal's turn would not end by itself, and the new goal waits in the queue behind it.
  if (active) yield* call(followed, port.pause(session.info))
  if (isStopped()) return
  const launch: Launch = {
    turnId: roundPrefix + crypto.randomUUID(),
    settled: Deferred.makeUnsafe(),
    over: Deferred.makeUnsafe(),
  }
  followed.launch = launch
  const settle = Effect.andThen(Deferred.succeed(launch.settled, undefined), Deferred.succeed(launch.over, undefined))
  const { result } = yield* Effect.onError(
    session.submit({ messageId: launch.turnId, content: [], command, ...(round && { round }) }),
    () => settle,
  )
  const tellOfFailure = Effect.flatMap(result, ({ outcome }) =>
    outcome._tag === "Failed" && !isLimit(outcome)
      ? session.remark(`The goal's turn failed. ${causeOf(outcome.failure)}`)
      : Effect.void,
  )
  yield* fork(followed, Effect.ensuring(tellOfFailure, settle))
})

/**
 * Cancels the turn that sets or resumes the goal if that turn is still queued, and otherwise waits until the turn has
 * had its effect. Returns whether the turn was cancelled.
 */
const finishLaunch = Effect.fnUntraced(function* (followed: Followed) {
  if (!followed.launch) return false
  const { turnId, settled } = followed.launch
  const takenBack = yield* Effect.isSuccess(followed.session.queue.cancel(turnId))
  if (!takenBack) yield* call(followed, Deferred.await(settled))
  followed.launch = undefined
  return takenBack
})

const apply = Effect.fnUntraced(function* (followed: Followed, control: Control, isStopped: () => boolean) {
  const { session, port } = followed
  const isQueued = (yield* session.queue.list).some(({ turnId }) => turnId === followed.launch?.turnId)
  if (control.action === "resume" && isQueued) return yield* Effect.asVoid(session.resume)
  if (control.action !== "resume") yield* cancelPausedRound(session, roundPrefix)
  const takenBack = yield* finishLaunch(followed)
  if (control.action === "pause" && takenBack) return yield* session.remark("The goal was withdrawn before it began.")
  const goal = yield* read(followed)
  const effect = effectOf(control, goal)
  if (effect === "none") return
  if (effect !== "change") return yield* effect
  if (control.action === "pause" || control.action === "clear") {
    return yield* call(followed, port[control.action](session.info))
  }
  yield* start(followed, control.action === "set" ? control.objective : undefined, isStopped, goal?.status === "active")
})

const applyInOrder = Effect.fnUntraced(function* (followed: Followed, control: Control) {
  const stopsBefore = followed.stops
  followed.lock ??= Semaphore.makeUnsafe(1)
  yield* followed.lock.withPermit(apply(followed, control, () => followed.stops > stopsBefore))
})

/** Queues the turn that resumes a goal which a usage limit has halted. As a round, it waits for the end of the pause. */
const resumeAtReset = Effect.fnUntraced(
  function* (followed: Followed) {
    const stopsBefore = followed.stops
    yield* followed.session.keepAlive
    const queueRound = Effect.gen(function* () {
      if ((yield* followed.session.queue.list).some(({ request }) => request.round?.of === "goal")) return
      const goal = yield* read(followed)
      if (!goal || goal.status === "complete") return
      const round = { of: "goal", number: (goal.rounds ?? 0) + 1 } as const
      yield* start(followed, undefined, () => followed.stops > stopsBefore, false, round)
    })
    followed.lock ??= Semaphore.makeUnsafe(1)
    yield* followed.lock.withPermit(queueRound)
  },
  (effect) => Effect.ignore(Effect.scoped(effect), { log: "Warn" }),
)

/** Reads the goal once the changes under way have been made, and the turn that pursues the goal has ended. */
const readAfterLaunch = Effect.fnUntraced(function* (followed: Followed) {
  followed.lock ??= Semaphore.makeUnsafe(1)
  for (;;) {
    const { goal, launch } = yield* followed.lock.withPermit(
      Effect.suspend(() => {
        const launch = followed.launch && !Deferred.isDoneUnsafe(followed.launch.over) ? followed.launch : undefined
        return Effect.map(launch ? Effect.undefined : read(followed), (goal) => ({ goal, launch }))
      }),
    )
    if (!launch) return goal
    yield* Deferred.await(launch.over)
  }
})

/**
 * Pauses the goal after a Cancel. The backend's interrupt does so only during a cycle, but the goal may be about to start a
 * cycle, or be waiting for background work.
 */
const pauseIfActive = Effect.fnUntraced(
  function* (followed: Followed) {
    const turnsBefore = followed.turnsStarted
    if (followed.lastSeen === "unknown") {
      const status = (yield* read(followed))?.status ?? "cleared"
      if (followed.lastSeen === "unknown") followed.lastSeen = status
    }
    if (followed.lastSeen !== "active" || followed.turnsStarted !== turnsBefore) return
    yield* call(followed, followed.port.pause(followed.session.info))
  },
  (effect) => Effect.ignore(effect, { log: "Debug" }),
)

/** The stream does not repeat a change that fell into a gap, and a `CatalogChanged` follows every gap. */
const catchUp = Effect.fnUntraced(
  function* (followed: Followed) {
    const goal = yield* read(followed)
    if (followed.lastSeen === "active" && goal?.status !== "active") yield* report(followed, goal)
  },
  (effect) => Effect.ignore(effect, { log: "Debug" }),
)

const onGoalChanged = Effect.fnUntraced(function* (followed: Followed, goal: Goal | undefined) {
  followed.lastSeen = goal?.status ?? "cleared"
  // A goal that the user has paused has no reason, and a limit must not resume it.
  if (goal?.status === "active" || goal?.reason === undefined) followed.wasActiveInCycle = goal?.status === "active"
  followed.waiters.wake()
  const corrected = yield* withBudget(followed, goal)
  if (corrected !== goal) return yield* report(followed, corrected)
  const state = yield* followed.session.state
  if (goal?.status !== "active" || state._tag === "Idle" || state._tag === "Paused") return
  if (state.turnId === followed.launch?.turnId) yield* Deferred.succeed(followed.launch.settled, undefined)
  if (state._tag === "Stopping") yield* fork(followed, pauseIfActive(followed))
})

function onUpdate(followed: Followed, update: Update): Effect.Effect<void> {
  if (update._tag === "GoalChanged" && update.sessionId === followed.session.info.id) {
    return onGoalChanged(followed, update.goal)
  }
  if (update._tag === "CycleStarted" && update.sessionId === followed.session.info.id) {
    followed.wasActiveInCycle = followed.lastSeen === "active"
  }
  if (update._tag === "CycleEnded" && update.sessionId === followed.session.info.id) {
    return followed.wasActiveInCycle && isLimit(update.outcome) ? fork(followed, resumeAtReset(followed)) : Effect.void
  }
  if (update._tag === "CatalogChanged") followed.waiters.wake()
  if (update._tag === "CatalogChanged" && followed.lastSeen === "active") return fork(followed, catchUp(followed))
  if (update._tag === "CatalogChanged") followed.lastSeen = "unknown"
  if (update._tag === "TurnStarted") followed.turnsStarted += 1
  return Effect.void
}

/** Follows the backend's goal for one session. */
export const makeBackendGoal = Effect.fnUntraced(function* (
  session: Observed,
  port: BackendGoals["Service"],
  isOutOfBudget: Followed["isOutOfBudget"],
): Effect.fn.Return<SessionGoal, never, SetUpServices> {
  const followed: Followed = {
    session,
    scope: yield* Effect.scope,
    port,
    limits: yield* Limits,
    isOutOfBudget,
    // Setting a goal starts a cycle, so an unused session has none, and its first Cancel need not ask.
    lastSeen: session.isUnused ? "cleared" : "unknown",
    waiters: new GoalWaiters(),
    stops: 0,
    turnsStarted: 0,
  }
  yield* Effect.addFinalizer(() => Effect.sync(() => followed.waiters.close()))
  yield* onEveryStop(session, (intent) => {
    followed.stops += 1
    followed.wasActiveInCycle = false
    return intent === "cancel" ? pauseIfActive(followed) : Effect.void
  })
  return {
    session,
    get: Effect.suspend(() => read(followed)),
    wait: Effect.suspend(() => followed.waiters.wait(readAfterLaunch(followed))),
    control: (control) => applyInOrder(followed, control),
    onUpdate: (update) => onUpdate(followed, update),
  }
})
