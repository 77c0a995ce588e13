/** A goal and the loop that pursues it. It knows nothing of OpenCode. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

export const Goal = Schema.Struct({
  objective: Schema.String,
  status: Schema.Literals(["active", "completed", "cancelled"]),
  /** Cycles started so far. */
  cycles: Schema.Int,
})
export type Goal = typeof Goal.Type

export class GoalError extends Schema.TaggedError<GoalError, { readonly brand: unique symbol }>()("GoalError", {
  message: Schema.String,
}) {}

export class Goals extends Context.Service<
  Goals,
  {
    readonly get: (sessionId: string) => Effect.Effect<Goal | undefined>
    readonly set: (sessionId: string, goal: Goal) => Effect.Effect<void>
    /** Changes the goal in one step if it is active, and returns the result. */
    readonly updateActive: (sessionId: string, change: (goal: Goal) => Goal) => Effect.Effect<Goal | undefined>
  }
>()("example/Goals") {}

export class Agent extends Context.Service<
  Agent,
  {
    /** Sends a prompt to the session and waits for its cycle. Returns whether that succeeded. */
    readonly cycle: (text: string) => Effect.Effect<boolean, GoalError>
  }
>()("example/Agent") {}

export const finishTool = "finish_goal"

/** Ends an active goal. */
export const settle = (
  sessionId: string,
  status: "completed" | "cancelled",
): Effect.Effect<Goal | undefined, never, Goals> =>
  Goals.use((goals) => goals.updateActive(sessionId, (goal) => ({ ...goal, status })))

/** Runs cycles while the goal is active. Being interrupted, or a cycle that fails or is declined, leaves it active. */
export const pursue = Effect.fn("Goal.pursue")(function* (
  sessionId: string,
  interval: Duration.Input,
): Effect.fn.Return<void, GoalError, Goals | Agent> {
  const goals = yield* Goals
  const agent = yield* Agent
  while (true) {
    const goal = yield* goals.updateActive(sessionId, (goal) => ({ ...goal, cycles: goal.cycles + 1 }))
    if (!goal) return
    const prompt = `Work on this goal (cycle ${goal.cycles}), and call ${finishTool} once it is met: ${goal.objective}`
    if (!(yield* agent.cycle(prompt))) return
    if ((yield* goals.get(sessionId))?.status !== "active") return
    yield* Effect.sleep(interval)
  }
})
