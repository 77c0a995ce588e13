/** Controls a goal that the backend pursues by itself. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { BackendGoals } from "../../Backend.ts"
import { Limits } from "../../Limits.ts"
import type { Goal } from "../../SessionEvent.ts"
import type { Observed } from "../../Sessions.ts"
import type { Update } from "../../Turn.ts"
import { within } from "../calls.ts"
import { type Control, effectOf, outOfBudget, type SessionGoal } from "./goal.ts"
import { causeOf } from "./rounds.ts"

/** The turn that is to set or resume a goal. It is `settled` once the goal is active, or the turn is over. */
interface Launch {
  readonly turnId: string
  readonly settled: Deferred.Deferred<void>
}

/** The kinds of update that `makeBackendGoal` reads. */
export const backendGoalUpdates = ["GoalChanged", "CatalogChanged", "TurnStarted"] as const

/** Follows the backend's goal for one session. */
export const makeBackendGoal = Effect.fnUntraced(function* (
  session: Observed,
  port: BackendGoals["Service"],
  isOutOfBudget: Effect.Effect<boolean>,
): Effect.fn.Return<SessionGoal, never, Scope.Scope> {
  const { info } = session
  const fork = Effect.forkIn(yield* Effect.scope, { startImmediately: true })
  const call = within((yield* Limits).callDeadline, "answer about the goal")
  const inOrder = Semaphore.withPermit(yield* Semaphore.make(1))
  let launch: Launch | undefined
  // Setting a goal starts a cycle, so an unused session has none, and its first Cancel need not ask.
  let lastSeen: Goal["status"] | "cleared" | "unknown" = session.isUnused ? "cleared" : "unknown"
  // An answer from the backend is out of date if one of these has moved on while it was awaited.
  let stops = 0
  let turnsStarted = 0

  const withBudget = (goal: Goal | undefined): Effect.Effect<Goal | undefined> =>
    Effect.map(isOutOfBudget, (isOut) => (isOut && goal?.status === "paused" ? { ...goal, ...outOfBudget } : goal))

  const get = Effect.flatMap(call(port.get(info)), withBudget)
  const report = (goal: Goal | undefined): Effect.Effect<void> =>
    session.report({ _tag: "GoalChanged", sessionId: info.id, goal })

  const start = Effect.fnUntraced(function* (objective: string | undefined, isStopped: () => boolean, active: boolean) {
    const command = yield* call(port.command(info, objective))
    // An active goal's turn would not end by itself, and the new goal waits in the queue behind it.
    if (active) yield* call(port.pause(info))
    if (isStopped()) return
    const own: Launch = { turnId: crypto.randomUUID(), settled: yield* Deferred.make<void>() }
    launch = own
    const settle = Deferred.succeed(own.settled, undefined)
    const { result } = yield* Effect.onError(
      session.submit({ messageId: own.turnId, content: [], command }),
      () => settle,
    )
    yield* result.pipe(
      Effect.flatMap(({ outcome }) =>
        outcome._tag === "Failed" ? session.remark(`The goal's turn failed. ${causeOf(outcome.failure)}`) : Effect.void,
      ),
      Effect.ensuring(settle),
      fork,
    )
  })

  /** Takes back a launch that is still in the queue, or waits until it has had its effect. Returns whether it was taken back. */
  const finishLaunch = Effect.gen(function* () {
    if (!launch) return false
    const { turnId, settled } = launch
    const takenBack = yield* Effect.isSuccess(session.queue.cancel(turnId))
    if (!takenBack) yield* call(Deferred.await(settled))
    launch = undefined
    return takenBack
  })

  const apply = Effect.fnUntraced(function* (control: Control, isStopped: () => boolean) {
    const isQueued = (yield* session.queue.list).some(({ turnId }) => turnId === launch?.turnId)
    if (control.action === "resume" && isQueued) return
    const takenBack = yield* finishLaunch
    if (control.action === "pause" && takenBack) return yield* session.remark("The goal was withdrawn before it began.")
    const goal = yield* get
    const effect = effectOf(control, goal)
    if (effect === "none") return
    if (effect !== "change") return yield* effect
    if (control.action === "pause" || control.action === "clear") return yield* call(port[control.action](info))
    yield* start(control.action === "set" ? control.objective : undefined, isStopped, goal?.status === "active")
  })

  /** An interrupt pauses a goal only during a cycle. It may be about to start one, or be waiting for background work. */
  const pauseIfActive = Effect.gen(function* () {
    const turnsBefore = turnsStarted
    if (lastSeen === "unknown") {
      const status = (yield* get)?.status ?? "cleared"
      if (lastSeen === "unknown") lastSeen = status
    }
    if (lastSeen === "active" && turnsStarted === turnsBefore) yield* call(port.pause(info))
  }).pipe(Effect.ignore({ log: "Debug" }))

  /** The stream does not repeat a change that fell into a gap, and a `CatalogChanged` follows every gap. */
  const catchUp = Effect.gen(function* () {
    const goal = yield* get
    if (lastSeen === "active" && goal?.status !== "active") yield* report(goal)
  }).pipe(Effect.ignore({ log: "Debug" }))

  const onGoalChanged = Effect.fnUntraced(function* (goal: Goal | undefined) {
    lastSeen = goal?.status ?? "cleared"
    const corrected = yield* withBudget(goal)
    if (corrected !== goal) return yield* report(corrected)
    const state = yield* session.state
    if (goal?.status !== "active" || state._tag === "Idle") return
    if (state.turnId === launch?.turnId) yield* Deferred.succeed(launch.settled, undefined)
    if (state._tag === "Stopping") yield* fork(pauseIfActive)
  })

  yield* session.supervise({
    onStop: (intent) => {
      stops += 1
      return intent === "cancel" ? pauseIfActive : Effect.void
    },
  })

  return {
    session,
    get,
    control: (control) =>
      Effect.suspend(() => {
        const stopsBefore = stops
        return inOrder(apply(control, () => stops > stopsBefore))
      }),
    onUpdate: (update: Update) => {
      if (update._tag === "GoalChanged" && update.sessionId === info.id) return onGoalChanged(update.goal)
      if (update._tag === "CatalogChanged" && lastSeen === "active") return Effect.asVoid(fork(catchUp))
      if (update._tag === "CatalogChanged") lastSeen = "unknown"
      if (update._tag === "TurnStarted") turnsStarted += 1
      return Effect.void
    },
  }
})
