/** OpenCode's own `/goal`, which is a built-in plugin with an RPC for its state. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Api } from "../transport/api.ts"
import { type Call, refuse } from "../transport/http.ts"
import type { Catalog } from "./catalog.ts"

/** A goal as the plugin stores it. */
export const StoredGoal = Schema.Struct({
  objective: Schema.String,
  status: Schema.String,
  reason: Schema.optional(Schema.String),
  rounds: Schema.optional(Schema.Finite),
  maxRounds: Schema.optional(Schema.Finite),
  updatedAt: Schema.optional(Schema.Finite),
})

const Reply = Schema.UndefinedOr(Schema.Struct({ output: Schema.NullOr(StoredGoal) }))

/** OpenCode calls every halted goal `paused`, so only its reason says whether the goal needs the user's help. */
const statusOf = (goal: typeof StoredGoal.Type): Pick<SessionEvent.Goal, "status" | "reason"> => {
  const { status, reason, rounds = 0, maxRounds = Infinity } = goal
  if (status === "active" || status === "complete") return { status, reason }
  if (reason === undefined || /^(Paused|Stopped) by the user$/.test(reason)) return { status: "paused" }
  // The rest of this reason is the provider's own text, which may quote a key. The turn reports it, redacted.
  if (reason.startsWith("The session failed")) return { status: "paused", reason: "The turn failed" }
  if (reason.startsWith("The server restarted")) return { status: "paused", reason }
  return { status: rounds + 1 >= maxRounds ? "limited" : "blocked", reason }
}

/** The port's goal for what the plugin reports. */
export const toGoal = (goal: typeof StoredGoal.Type | null | undefined): SessionEvent.Goal | undefined =>
  goal ? { objective: goal.objective, ...statusOf(goal), rounds: goal.rounds, updatedAt: goal.updatedAt } : undefined

/** The goals of OpenCode's sessions. */
export const makeGoals = (api: Api, catalog: Catalog): Backend.BackendGoals["Service"] => {
  /** A command of the user's that has taken the name would send our words to the model as its arguments. */
  const builtIn = ({ directory }: Backend.SessionInfo, text: string): Call<SessionEvent.TypedCommand> =>
    Effect.flatMap(catalog.commands(directory), (commands) =>
      commands.some(({ name, description }) => name === "goal" && description?.includes("pause|resume|clear"))
        ? Effect.succeed({ name: "goal", text })
        : refuse("invalid", "OpenCode's own /goal is turned off or replaced in this project."),
    )

  const control = (session: Backend.SessionInfo, word: "pause" | "clear"): Call =>
    Effect.flatMap(builtIn(session, word), (body) => api.act("POST", session.id, ["command"], { body }))

  return {
    get: ({ id, directory }) =>
      api
        .json(
          {
            method: "POST",
            path: ["rpc", "opencode.goal", "get"],
            directory,
            body: { input: { sessionID: id } },
            readOnly: true,
            tolerate: "rpc.unavailable",
          },
          Reply,
        )
        .pipe(Effect.map((reply) => toGoal(reply?.output))),
    command: (session, objective) =>
      objective !== undefined && /^(pause|resume|clear)$/i.test(objective.trim())
        ? refuse("invalid", `OpenCode reads "${objective.trim()}" as an action. Say more about the objective.`)
        : builtIn(session, objective ?? "resume"),
    pause: (session) => control(session, "pause"),
    clear: (session) => control(session, "clear"),
  }
}
