import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { Agent, Goals, pursue, settle } from "../src/goal/Goal.ts"
import * as Store from "../src/goal/Store.ts"

/** A goal with a pause of five minutes, whose model finishes in cycle 13, an hour in. */
const setup = Effect.fnUntraced(function* (succeeds = true) {
  const stored = new Map<string, unknown>()
  const goals = Store.make({
    get: (key) => Effect.sync(() => stored.get(key)),
    set: (key, value) => Effect.sync(() => void stored.set(key, value)),
  })
  const withGoals = Effect.provideService(Goals, goals)
  const cycle = (text: string) =>
    Effect.as(text.includes("cycle 13") ? withGoals(settle("s", "completed")) : Effect.void, succeeds)
  yield* goals.set("s", { objective: "Ship it", status: "active", cycles: 0 })
  const start = pursue("s", "5 minutes").pipe(Effect.provideService(Agent, { cycle }), withGoals, Effect.forkChild)
  return { start, goal: goals.get("s"), cancel: withGoals(settle("s", "cancelled")) }
})

it.effect("pursues a goal for an hour", () =>
  Effect.gen(function* () {
    const { start, goal, cancel } = yield* setup()
    const loop = yield* start
    yield* TestClock.adjust("59 minutes")
    expect(yield* goal).toMatchObject({ status: "active", cycles: 12 })
    yield* TestClock.adjust("1 minute")
    yield* Fiber.join(loop)
    yield* cancel
    expect(yield* goal).toMatchObject({ status: "completed", cycles: 13 })
  }),
)

it.effect("stays active when interrupted, and resumes its count", () =>
  Effect.gen(function* () {
    const { start, goal } = yield* setup()
    const first = yield* start
    yield* TestClock.adjust("12 minutes")
    yield* Fiber.interrupt(first)
    yield* TestClock.adjust("1 day")
    expect(yield* goal).toMatchObject({ status: "active", cycles: 3 })
    yield* start
    yield* TestClock.adjust("45 minutes")
    expect(yield* goal).toMatchObject({ status: "completed", cycles: 13 })
  }),
)

it.effect("starts no cycle once cancelled", () =>
  Effect.gen(function* () {
    const { start, goal, cancel } = yield* setup()
    const loop = yield* start
    yield* TestClock.adjust("1 minute")
    yield* cancel
    yield* TestClock.adjust("1 hour")
    yield* Fiber.join(loop)
    expect(yield* goal).toMatchObject({ status: "cancelled", cycles: 1 })
  }),
)

it.effect("gives up after a failed cycle, and stays active", () =>
  Effect.gen(function* () {
    const { start, goal } = yield* setup(false)
    yield* Fiber.join(yield* start)
    expect(yield* goal).toMatchObject({ status: "active", cycles: 1 })
  }),
)
