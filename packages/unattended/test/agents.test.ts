/** Budgets, goals and `/status` use the services of each session's own agent. */
import { Agents, Backend, Budgets, Goals, InProcessBackend, Lifetime, Sessions, Unattended } from "acp-lifetime"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"

const plain = InProcessBackend.layer({ step: ({ text }) => text("ok") })

const able = Layer.mergeAll(
  plain,
  Layer.succeed(Backend.BackendUsage, { read: () => Effect.succeed({ priced: true, cost: 3 }) }),
  Layer.succeed(Backend.BackendGoals, {
    get: () => Effect.succeed({ objective: "the backend's own", status: "paused" }),
    command: () => Effect.succeed({ name: "goal", text: "" }),
    pause: () => Effect.void,
    clear: () => Effect.void,
  }),
)

const host = Unattended.layer().pipe(
  Layer.provideMerge(Lifetime.layer),
  Layer.provide(Agents.layer((agent) => (agent === "able" ? able : plain))),
)

const open = (agent: string) =>
  Sessions.Sessions.use((sessions) =>
    Effect.flatMap(sessions.create({ directory: "/project", agent }), ({ id }) => sessions.attach(id)),
  )

it.effect("a cap in money holds only on the agent that has a price, whose cost `/status` shows", () =>
  Effect.gen(function* () {
    const budgets = yield* Budgets.Budgets
    const [priced, unpriced] = [yield* open("able"), yield* open("plain")]
    const cap = { unit: "dollars", value: 2 } as const
    yield* budgets.set(priced.info.id, cap)
    expect(yield* Effect.flip(budgets.set(unpriced.info.id, cap))).toMatchObject({ reason: "invalid" })
    expect(yield* priced.send({ content: "/status" })).toMatchObject({ text: expect.stringContaining("Cost: $3") })
    expect(yield* unpriced.send({ content: "/status" })).toMatchObject({ text: expect.not.stringContaining("Cost") })
  }).pipe(Effect.provide(host)),
)

it.effect("a backend pursues its own goals, while the library pursues those of an agent that cannot", () =>
  Effect.gen(function* () {
    const goals = yield* Goals.Goals
    const [pursuing, other] = [yield* open("able"), yield* open("plain")]
    expect((yield* pursuing.commands.list).map(({ name }) => name)).not.toContain("goal")
    expect(yield* other.send({ content: "/goal green" })).toMatchObject({ _tag: "Answered" })
    expect((yield* goals.get(pursuing.info.id))?.objective).toBe("the backend's own")
    expect((yield* goals.get(other.info.id))?.objective).toBe("green")
  }).pipe(Effect.provide(host)),
)
