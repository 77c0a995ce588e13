import { CommandExecutor, InterruptionIntent, Limits } from "@acp-lifetime/core"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"

const executor = Layer.provide(CommandExecutor.layer, InterruptionIntent.layer)
const defectOf = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  effect.pipe(
    Effect.as("no defect"),
    Effect.catchDefect((defect) => Effect.succeed(String(defect))),
  )
const limits = (settings: object) => Effect.provide(Limits.Limits, Limits.layer(settings))

it.effect("an undefined limit keeps its default", () =>
  Effect.gen(function* () {
    expect(yield* limits({ stopDeadline: undefined, sessions: 3 })).toEqual({ ...(yield* Limits.Limits), sessions: 3 })
  }),
)

it.effect.each([{ sessions: 0 }, { queueLength: NaN }, { stopDeadline: -1 }, { hookGrace: "soon" }, { session: 5 }])(
  "the limit %o is refused by name",
  (settings) =>
    Effect.gen(function* () {
      expect(yield* defectOf(limits(settings))).toContain(Object.keys(settings)[0])
    }),
)

it.effect.each(["/refine", "my command", ""])("the command name %j is refused", (name) =>
  Effect.gen(function* () {
    const commands = yield* CommandExecutor.CommandExecutor
    expect(yield* defectOf(commands.register({ name, execute: () => {} }))).toContain("Nobody can type")
  }).pipe(Effect.provide(executor)),
)

it.effect("a Promise that rejects inside an Effect executor fails the command in its own words", () =>
  Effect.gen(function* () {
    const commands = yield* CommandExecutor.CommandExecutor
    const execute = () => Effect.tryPromise(() => Promise.reject(new Error("No disk")))
    const failure = yield* Effect.flip(commands.run({ name: "save", execute }, { sessionId: "s", text: "" }))
    expect(failure.message).toBe("No disk")
  }).pipe(Effect.provide(executor)),
)
