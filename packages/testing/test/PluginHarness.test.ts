/** What is the harness's own. `plugin/test/harness.test.ts` compares the rest with a real server. */
import { CommandExecutor } from "@acp-lifetime/core"
import { type LifetimePlugin, withLifetime } from "@acp-lifetime/plugin"
import { expect, it } from "@effect/vitest"
import { Cause, Effect, Stream } from "effect"
import { TestClock } from "effect/testing"
import { PluginHarness } from "../src/index.ts"

/** A session of a plugin whose one command is `/go`. */
const sessionWith = (
  execute: (ctx: LifetimePlugin.EffectContext, sessionID: string) => Effect.Effect<unknown, unknown>,
  options?: PluginHarness.Options,
) => {
  const plugin = withLifetime({
    id: "test",
    effect: (ctx) =>
      CommandExecutor.CommandExecutor.use((commands) =>
        commands.register({ name: "go", execute: ({ sessionId }) => execute(ctx, sessionId) }),
      ),
  })
  return Effect.flatMap(PluginHarness.make(plugin, options), (harness) => harness.newSession)
}

const cycle = (ctx: LifetimePlugin.EffectContext, sessionID: string) =>
  Effect.andThen(ctx.session.prompt({ sessionID, text: "Go on" }), ctx.session.wait({ sessionID }))

it.effect("fits every cycle and pause into one adjustment of the clock", () =>
  Effect.gen(function* () {
    const session = yield* sessionWith((ctx, id) => Effect.forever(Effect.delay(cycle(ctx, id), "50 minutes")), {
      model: () => Effect.as(Effect.sleep("10 minutes"), "Done."),
    })
    yield* session.run("go")
    yield* TestClock.adjust("1 day")
    expect(yield* session.cycles).toEqual(
      Array.from({ length: 24 }, () => ({ inputs: ["Go on"], outcome: "succeeded" })),
    )
  }),
)

it.effect("returns from a command only when the plugin has done all that needs no time", () =>
  Effect.gen(function* () {
    let steps = 0
    const step = Effect.andThen(
      Effect.yieldNow,
      Effect.sync(() => steps++),
    )
    const session = yield* sessionWith(() => Effect.replicateEffect(step, 1500))
    yield* session.run("go")
    expect(steps).toBe(1500)
  }),
)

it.effect("can stop a loop that never pauses", () =>
  Effect.gen(function* () {
    const session = yield* sessionWith((ctx, id) => Effect.forever(cycle(ctx, id)))
    const { result } = yield* session.run("go")
    yield* session.stop("cancel")
    yield* result
    const { length } = yield* session.cycles
    yield* TestClock.adjust("1 hour")
    expect(length).toBeGreaterThan(1)
    expect(yield* session.cycles).toHaveLength(length)
  }),
)

it.effect("tells a plugin of each cycle's start and end", () =>
  Effect.gen(function* () {
    const seen: Array<string> = []
    const session = yield* sessionWith((ctx, id) =>
      Effect.all(
        [Stream.runForEach(ctx.event.subscribe(), ({ type }) => Effect.sync(() => seen.push(type))), cycle(ctx, id)],
        { concurrency: 2 },
      ),
    )
    yield* session.run("go")
    expect(seen).toEqual(["session.execution.started", "session.execution.succeeded"])
  }),
)

it.effect("names a part of the context that it lacks, and a command that the plugin lacks", () =>
  Effect.gen(function* () {
    const session = yield* sessionWith((ctx) => ctx.vcs.branch.list())
    const error = yield* Effect.flip((yield* session.run("go")).result)
    expect(error.message).toContain("PluginHarness has no ctx.vcs.branch.list")
    const cause = yield* Effect.flip(Effect.sandbox(session.run("og")))
    expect(Cause.pretty(cause)).toContain("The plugin has no command /og")
  }),
)
