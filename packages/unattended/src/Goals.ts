/**
 * An objective that a session works on until it is met. A backend with `BackendGoals` pursues it by itself. For any other
 * the library does, and adds the command `/goal`. Either way a stop pauses the goal, a disconnect does not, and each
 * change reaches the session's consumers as `GoalChanged`.
 *
 * @example
 * ```ts
 * import { Goals } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const untilItSaysSo = Goals.layer({
 *   check: ({ reply }) => Effect.succeed(reply.includes("All done") ? { _tag: "Met" } : { _tag: "NotMet" }),
 * })
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { type Backend, BackendError, BackendGoals } from "@acp-lifetime/core/Backend"
import { Budgets } from "./Budgets.ts"
import type { CommandExecutor, Invocation } from "@acp-lifetime/core/CommandExecutor"
import { backendGoalUpdates, makeBackendGoal } from "./internal/backendGoal.ts"
import { backendService } from "./internal/backendService.ts"
import { registerResponding } from "./internal/commands.ts"
import { type Find, followSessions, followStored } from "./internal/follow.ts"
import type { Verdict } from "./internal/goalPrompts.ts"
import { type Control, describeGoal, type SessionGoal } from "./internal/goal.ts"
import { libraryGoalUpdates, makeLibraryGoal, type Round, StoredGoal } from "./internal/libraryGoal.ts"
import type { Journal } from "@acp-lifetime/core/Journal"
import type { Goal } from "@acp-lifetime/core/SessionEvent"
import type { History } from "@acp-lifetime/core/History"
import type { InterruptionIntent } from "@acp-lifetime/core/InterruptionIntent"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import { shareWithSiblings, sibling } from "./internal/siblings.ts"
import { type Observed, Sessions } from "@acp-lifetime/core/Sessions"
import type { Refused } from "@acp-lifetime/core/Turn"

export type { Control, Round, Verdict }

/** The settings of `layer`. */
export interface Options<R = never> {
  /**
   * Judges each round of work, for instance by running the tests. Without it the model is asked, in a turn of its own.
   * A stop interrupts it, and a failure blocks the goal. With a check, the library's goal replaces the backend's.
   */
  readonly check?: ((round: Round) => Effect.Effect<Verdict, unknown, R>) | undefined
}

/** The goals of the sessions that have a runtime. A call for any other session is refused as `closed`. */
export class Goals extends Context.Service<
  Goals,
  {
    readonly get: (sessionId: string) => Effect.Effect<Goal | undefined, Refused | BackendError>
    /**
     * Returns without waiting for the work. After `pause` or `clear`, the round that is running may finish. An empty
     * objective is `invalid`, and so is pausing or resuming a goal that is missing or complete.
     */
    readonly control: (sessionId: string, control: Control) => Effect.Effect<void, Refused | BackendError>
    /**
     * Waits until the goal is no longer `active`, and gives it, or `undefined` if there is none. Interrupting the wait does
     * nothing to the goal. If the session's runtime ends first, the wait is refused as `closed`.
     */
    readonly wait: (sessionId: string) => Effect.Effect<Goal | undefined, Refused | BackendError>
  }
>()("acp-lifetime/Goals") {}

const respond = Effect.fnUntraced(function* (goals: Goals["Service"], { sessionId, text }: Invocation) {
  const objective = text.trim()
  const action = (["pause", "resume", "clear"] as const).find((each) => each === objective.toLowerCase())
  if (objective !== "") yield* goals.control(sessionId, action ? { action } : { action: "set", objective })
  const goal = yield* goals.get(sessionId)
  return goal ? `The goal ${describeGoal(goal)}` : "No goal is set. Set one as in `/goal make the tests pass`."
})

const make = Effect.fnUntraced(function* <R>(options: Options<R>) {
  const context = Context.omit(Scope.Scope)(yield* Effect.context<Exclude<R, Scope.Scope>>())
  const { check: hostCheck } = options
  const check =
    hostCheck &&
    ((round: Round) =>
      Effect.provideContext(Effect.scoped(hostCheck(round)), context) as Effect.Effect<Verdict, unknown>)
  const ofBackend = yield* backendService(BackendGoals)
  /** The backend that pursues a session's goal. It is undefined if the library does. */
  const pursuerIn = (services: Context.Context<Backend>): BackendGoals["Service"] | undefined =>
    check ? undefined : ofBackend.find(services)
  const backendMayPursue = !check && ofBackend.mayBePresent
  const libraryMayPursue = check !== undefined || ofBackend.mayBeAbsent
  const budgets = yield* sibling(Budgets)

  const isOutOfBudget = ({ info }: Observed): Effect.Effect<boolean> =>
    Effect.suspend(() => budgets()?.get(info.id) ?? Effect.undefined).pipe(
      Effect.match({ onFailure: () => false, onSuccess: (budget) => budget?.reached ?? false }),
    )

  // Each session is followed by exactly one of these two.
  const finders: Array<Find<SessionGoal>> = []
  if (backendMayPursue) {
    finders.push(
      yield* followSessions({ only: backendGoalUpdates }, (session) => {
        const pursuer = pursuerIn(session.services)
        return pursuer ? makeBackendGoal(session, pursuer, isOutOfBudget) : Effect.undefined
      }),
    )
  }
  if (libraryMayPursue) {
    finders.push(
      yield* followStored({ name: "goal", schema: StoredGoal, only: libraryGoalUpdates }, (session, record) =>
        pursuerIn(session.services)
          ? Effect.undefined
          : makeLibraryGoal(session, { record, check, isOutOfBudget: isOutOfBudget(session) }),
      ),
    )
  }
  const find: Find<SessionGoal> = (sessionId) => Effect.firstSuccessOf(finders.map((finder) => finder(sessionId)))
  const goals = Goals.of({
    get: (sessionId) => Effect.flatMap(find(sessionId), ({ get }) => get),
    wait: (sessionId) => Effect.flatMap(find(sessionId), ({ wait }) => wait),
    control: (sessionId, control) =>
      control.action === "set" && control.objective.trim() === ""
        ? Effect.fail(new BackendError({ reason: "invalid", message: "A goal needs an objective." }))
        : Effect.flatMap(find(sessionId), (goal) => goal.control(control)),
  })
  yield* shareWithSiblings(Goals, goals)
  if (!libraryMayPursue) return goals
  yield* registerResponding({
    name: "goal",
    description: "Keep working until an objective is met",
    hint: "objective | pause | resume | clear",
    // The backend's own `/goal` would not run the host's check.
    fallback: !(check && ofBackend.mayBePresent),
    isOffered: (_session, services) => !pursuerIn(services),
    respond: (invocation) => respond(goals, invocation),
  })
  return goals
})

/** Provides `Goals`. If the host has `Budgets`, a goal that a budget stops is `limited` rather than `paused`. */
export const layer = <R = never>(
  options: Options<R> = {},
): Layer.Layer<
  Goals,
  never,
  Sessions | History | Journal | CommandExecutor | InterruptionIntent | Exclude<R, Scope.Scope>
> => Layer.effect(Goals, make(options)).pipe(tiedTo(Sessions))
