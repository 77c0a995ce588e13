/** The four Layers work in any order, and are never shared between two `Sessions`. */
import { Lifetime, Sessions, type Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Budgets, Goals, Loops, SessionCommands } from "@acp-lifetime/unattended"
import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect, Fiber, Layer } from "effect"
import { KeyValueStore } from "effect/persistence"
import { TestClock } from "effect/testing"
import { scenario, settle, start } from "./support.ts"

const lifetime = () => Layer.fresh(Layer.provideMerge(Lifetime.layer, ScriptedBackend.layer({ otherwise: () => "ok" })))

const budgets = Budgets.layer()
const goals = Goals.layer({ check: () => Effect.never })

/** Opens a session as a host without ACP does. */
const open = Effect.gen(function* () {
  const sessions = yield* Sessions.Sessions
  const { id } = yield* sessions.create({ directory: "/project" })
  const outcomes: Array<Turn.Outcome> = []
  const session = yield* sessions.attach(id, {
    onUpdate: (update) =>
      update._tag === "TurnEnded" ? Effect.sync(() => void outcomes.push(update.outcome)) : Effect.void,
  })
  const type = Effect.fnUntraced(function* (content: string) {
    const sent = yield* session.send({ content })
    yield* settle
    return sent._tag === "Answered" ? sent.text : ""
  })
  return { type, outcomes }
})

const orders = {
  "in reverse order": Loops.layer.pipe(
    Layer.provideMerge(budgets),
    Layer.provideMerge(goals),
    Layer.provideMerge(SessionCommands.layer),
  ),
  "side by side": Layer.mergeAll(SessionCommands.layer, goals, budgets, Loops.layer),
}

for (const [name, layers] of Object.entries(orders)) {
  describe(name, () => {
    const provide = Effect.provide(Layer.provideMerge(layers, lifetime()))

    it.effect("a scheduled loop spends the time budget, and /status tells of both", () =>
      Effect.gen(function* () {
        const { type } = yield* open
        yield* type("/budget 10s")
        yield* type("/loop 1h tick")
        expect(yield* type("/status")).toMatch(/Loop 1: "tick".*\n- Budget: /)
        yield* Effect.andThen(TestClock.adjust("10 seconds"), settle)
        expect(yield* type("/loop")).toContain("No loop is scheduled")
      }).pipe(provide),
    )

    it.effect("a goal that the budget stops is limited, and its turn has the budget as its cause", () =>
      Effect.gen(function* () {
        const { type, outcomes } = yield* open
        yield* (yield* ScriptedBackend.ScriptedBackend).reply(["working", Effect.never])
        yield* type("/budget 10s")
        yield* type("/goal win")
        yield* Effect.andThen(TestClock.adjust("10 seconds"), settle)
        expect(yield* type("/status")).toContain('Goal: "win" is limited')
        expect(outcomes).toMatchObject([{ _tag: "Stopped", intent: "cancel", cause: { code: "budget" } }])
      }).pipe(provide),
    )
  })
}

type Unattended = Layer.Layer<never, never, Lifetime.Services>
const each: Record<string, Unattended> = { Loops: Loops.layer, SessionCommands: SessionCommands.layer, budgets, goals }

for (const [name, layer] of Object.entries(each)) {
  it.effect(`${name} on a second Sessions fails with the cause, and works in Layer.fresh`, () =>
    Effect.gen(function* () {
      const host = () => Layer.provideMerge(layer, lifetime())
      const commands = Sessions.Sessions.use((sessions) =>
        sessions.create({ directory: "/project" }).pipe(
          Effect.flatMap(({ id }) => sessions.attach(id)),
          Effect.flatMap((session) => session.commands.list),
          Effect.map((all) => all.map((command) => command.name)),
          Effect.scoped,
        ),
      )
      const cause = yield* Layer.build(Layer.merge(host(), host())).pipe(Effect.sandbox, Effect.flip)
      expect(Cause.pretty(cause)).toMatch(/another acp-lifetime\/Sessions.*Layer\.fresh/)
      const both = Effect.all([commands, Effect.provide(commands, Layer.fresh(host()))])
      const [first, second] = yield* Effect.provide(both, host())
      expect(second).toEqual(first)
    }),
  )
}

scenario("after a restart, a stored loop starts no round before the session's budget has been read", function* () {
  const first = yield* start()
  yield* first.type("/budget 1000 tokens")
  yield* first.type("/loop 1m tick")
  yield* first.quit
  yield* TestClock.adjust("1 minute")

  const store = yield* KeyValueStore.KeyValueStore
  const slow = ScriptedBackend.gate()
  const get = (key: string) => Effect.andThen(key.includes("budget") ? slow.wait : Effect.void, store.get(key))
  const starting = yield* start({ id: first.id }).pipe(
    Effect.provideService(KeyValueStore.KeyValueStore, { ...store, get }),
    Effect.forkChild,
  )
  yield* Effect.andThen(slow.reached, settle)
  expect(yield* first.inputs).toEqual(["tick"])
  yield* Effect.all([slow.open, Fiber.join(starting), settle])
  expect(yield* first.inputs).toEqual(["tick", "tick"])
})
