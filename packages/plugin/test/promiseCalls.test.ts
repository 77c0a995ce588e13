/** How a Promise plugin's calls pass through the kit and the adapter of the installed `@opencode/plugin`. */
import { type LifetimePlugin, withLifetime } from "@acp-lifetime/plugin"
import { PluginHarness } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"

const loadPromisePlugin = Effect.gen(function* () {
  let ctx!: LifetimePlugin.PromiseContext
  const harness = yield* PluginHarness.make(withLifetime({ id: "calls", setup: (given) => void (ctx = given) }))
  return { ctx, session: yield* harness.newSession }
})

it.effect.each(["prompt", "synthetic"] as const)("%s obeys the signal in its second argument", (method) =>
  Effect.gen(function* () {
    const { ctx, session } = yield* loadPromisePlugin
    const send = (text: string, signal: AbortSignal) => ctx.session[method]({ sessionID: session.id, text }, { signal })
    yield* Effect.promise(async () => {
      await expect(send("Aborted", AbortSignal.abort(new Error("Too late")))).rejects.toThrow("Too late")
      await send("Wanted", new AbortController().signal)
      await ctx.session.wait({ sessionID: session.id })
    })
    expect(yield* session.cycles).toEqual([{ inputs: ["Wanted"], outcome: "succeeded" }])
  }),
)

it.effect("a call of a part that the harness lacks names that part", () =>
  Effect.gen(function* () {
    const { ctx, session } = yield* loadPromisePlugin
    const listed = ctx.session.form.list({ sessionID: session.id })
    yield* Effect.promise(() => expect(listed).rejects.toThrow("PluginHarness has no ctx.session.form.list"))
  }),
)

it.effect("a plugin can read members that only a later OpenCode has, as a later adapter will", () =>
  Effect.gen(function* () {
    let calls: Array<() => Effect.Effect<void>> = []
    const effect = (ctx: any) => Effect.sync(() => void (calls = [ctx.later.list, ctx.session.later.list]))
    yield* PluginHarness.make(withLifetime({ id: "later", effect }))
    const messages = yield* Effect.forEach(calls, (call) =>
      Effect.catchDefect(call(), (e) => Effect.succeed(String(e))),
    )
    expect(messages).toEqual([
      expect.stringContaining("has no ctx.later.list"),
      expect.stringContaining("has no ctx.session.later.list"),
    ])
  }),
)
