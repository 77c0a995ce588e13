/**
 * `/pursue <objective>` works on a goal, with a pause between cycles, until the model calls `finish_goal`. Cancel is
 * stored. Quitting the editor leaves the goal active for `/pursue resume`, and `/pursue status` reports it.
 *
 * The option `interval` is the pause, in milliseconds or as text such as "5 minutes".
 */
import { withLifetime } from "acp-lifetime/plugin"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Agent, finishTool, Goal, GoalError, Goals, pursue, settle } from "./Goal.ts"
import * as Store from "./Store.ts"

const Options = Schema.Struct({
  interval: Schema.optional(Schema.Union([Schema.DurationFromMillis, Schema.DurationFromString])),
})

const rpc = {
  id: "example.pursue",
  methods: {
    get: { input: Schema.Struct({ sessionID: Schema.String }), output: Schema.Struct({ goal: Schema.NullOr(Goal) }) },
  },
  events: {},
}

const usage = "Use /pursue <objective>, /pursue resume or /pursue status."

export default withLifetime({
  id: rpc.id,
  effect: Effect.fnUntraced(function* (ctx) {
    const { interval = Duration.seconds(30) } = yield* Schema.decodeEffect(Options)(ctx.options)
    const goals = Store.make(ctx.storage)
    const withGoals = Effect.provideService(Goals, goals)
    const pursued = new Set<string>()

    yield* ctx.command.transform((commands) =>
      commands.add({
        name: "pursue",
        description: "Work on a goal until it is met: <objective>, resume or status",
        execute: Effect.fnUntraced(function* ({ sessionID, prompt }) {
          const text = prompt.text.trim()
          const word = text.toLowerCase()
          const goal = yield* goals.get(sessionID)
          if (text === "") return yield* new GoalError({ message: usage })
          if (word === "status") {
            const status = goal ? `Goal ${goal.status} after ${goal.cycles} cycles: ${goal.objective}` : "No goal."
            // A command has no output of its own, so the model passes this on.
            return yield* ctx.session.synthetic({
              sessionID,
              text: `Tell the user this, and do nothing else: ${status}`,
            })
          }
          if (word === "resume" && goal?.status !== "active")
            return yield* new GoalError({ message: `There is no active goal to resume. ${usage}` })
          if (pursued.has(sessionID))
            return yield* new GoalError({ message: "A goal is being pursued in this session. Cancel it first." })

          yield* Effect.acquireRelease(
            Effect.sync(() => pursued.add(sessionID)),
            () => Effect.sync(() => pursued.delete(sessionID)),
          )
          if (word !== "resume") yield* goals.set(sessionID, { objective: text, status: "active", cycles: 0 })
          const cycle = (text: string) =>
            ctx.session.prompt({ sessionID, text }).pipe(
              Effect.andThen(ctx.session.wait({ sessionID })),
              Effect.andThen(Effect.all([ctx.session.get({ sessionID }), ctx.session.context({ sessionID })])),
              // When the user rejects a tool, OpenCode leaves the session's outcome as it was and marks only the reply.
              Effect.map(
                ([{ outcome }, messages]) =>
                  outcome === "succeeded" && !messages.findLast((message) => message.type === "assistant")?.error,
              ),
              Effect.mapError((error) => new GoalError({ message: `The goal's cycle failed: ${String(error)}` })),
            )
          return yield* pursue(sessionID, interval).pipe(Effect.provideService(Agent, { cycle }), withGoals)
        }),
      }),
    )

    // A disconnect fires no hook, which is what leaves the goal active.
    yield* ctx.session.hook("interrupt", ({ sessionID, intent }) =>
      intent === "delete" ? ctx.storage.remove(sessionID) : withGoals(settle(sessionID, "cancelled")),
    )

    yield* ctx.tool.transform((tools) =>
      tools.add({
        name: finishTool,
        description: "Marks the session's goal as met, which ends the work on it.",
        input: { type: "object", properties: {} },
        // Only a direct tool's metadata reaches the client.
        options: { codemode: false },
        execute: Effect.fnUntraced(function* (_, { sessionID }) {
          const goal = yield* withGoals(settle(sessionID, "completed"))
          if (!goal) return { content: "There is no active goal." }
          const entries = [{ content: goal.objective, priority: "medium", status: "completed" }]
          return { content: "The goal is complete.", metadata: { acp: { plan: { entries } } } }
        }),
      }),
    )

    yield* ctx.rpc.register(rpc, {
      get: ({ sessionID }) => Effect.map(goals.get(sessionID), (goal) => ({ goal: goal ?? null })),
    })
  }, Effect.orDie),
})
