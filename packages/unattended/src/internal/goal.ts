/** What the two kinds of goal, the backend's and the library's, have in common. */
import type * as Effect from "effect/Effect"
import { BackendError } from "@acp-lifetime/core/Backend"
import type { Goal } from "@acp-lifetime/core/SessionEvent"
import type { Refused } from "@acp-lifetime/core/Turn"
import type { Follower } from "./follow.ts"
import { excerpt } from "@acp-lifetime/shared/excerpt"

/** A change to a session's goal. `set` replaces the goal that is there. */
export type Control =
  | { readonly action: "set"; readonly objective: string }
  | { readonly action: "pause" | "resume" | "clear" }

/** What a session's goal is controlled with. */
export interface SessionGoal extends Follower {
  readonly get: Effect.Effect<Goal | undefined, BackendError>
  readonly wait: Effect.Effect<Goal | undefined, BackendError | Refused>
  readonly control: (control: Control) => Effect.Effect<void, BackendError | Refused>
}

/** Says whether an action would change the goal, would leave it as it already is, or is invalid. */
export const effectOf = ({ action }: Control, goal: Goal | undefined): "change" | "none" | BackendError => {
  if (action === "set") return "change"
  if (action === "clear") return goal ? "change" : "none"
  if (!goal) return new BackendError({ reason: "invalid", message: `There is no goal to ${action}.` })
  if (goal.status === "complete")
    return new BackendError({ reason: "invalid", message: "The goal is already complete." })
  return (goal.status === "active") === (action === "pause") ? "change" : "none"
}

/** The state of a goal that a budget has stopped. */
export const outOfBudget: Pick<Goal, "status" | "reason"> = { status: "limited", reason: "The budget is used up" }

/** A goal in one line. */
export const describeGoal = ({ objective, status, reason }: Goal): string =>
  `"${excerpt(objective)}" is ${status}${reason ? ` (${excerpt(reason)})` : ""}.`

/** The id of each turn that the library submits for a goal begins with this. */
export const roundPrefix = "goal-"
