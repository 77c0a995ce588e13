/** The goal plugin, whole, with no OpenCode and on the test clock. */
import { expect, it } from "@effect/vitest"
import { PluginHarness } from "acp-lifetime/testing"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import plugin from "../src/goal/index.ts"

/** A model that finishes in cycle 13, which with a pause of five minutes is an hour in. */
const finishing: PluginHarness.Options["model"] = ({ input, callTool }) =>
  Effect.as(input.includes("cycle 13") ? callTool("finish_goal") : Effect.void, "Worked on it.")

const pursue = Effect.fnUntraced(function* (model = finishing) {
  const harness = yield* PluginHarness.make(plugin, { options: { interval: "5 minutes" }, model })
  const session = yield* harness.newSession
  const { result } = yield* session.run("pursue", "Ship it")
  return { harness, session, result, goal: () => harness.storage.get(session.id) }
})

it.effect("pursues a goal for an hour", () =>
  Effect.gen(function* () {
    const { harness, session, result, goal } = yield* pursue()
    yield* TestClock.adjust("59 minutes")
    expect(goal()).toMatchObject({ status: "active", cycles: 12 })
    yield* TestClock.adjust("1 minute")
    yield* result
    yield* session.stop("cancel")
    expect(yield* session.cycles).toHaveLength(13)
    expect(yield* harness.rpc("example.pursue", "get", { sessionID: session.id })).toEqual({
      goal: { objective: "Ship it", status: "completed", cycles: 13 },
    })
  }),
)

it.effect("stays active through a disconnect, and resumes its count", () =>
  Effect.gen(function* () {
    const { session, goal } = yield* pursue()
    yield* TestClock.adjust("12 minutes")
    yield* session.stop("disconnect")
    yield* TestClock.adjust("1 day")
    expect(goal()).toMatchObject({ status: "active", cycles: 3 })
    yield* session.run("pursue", "resume")
    yield* TestClock.adjust("45 minutes")
    expect(goal()).toMatchObject({ status: "completed", cycles: 13 })
  }),
)

it.effect.each(["cancel", "request-cancel", "close", "delete"] as const)("starts no cycle after %s", (intent) =>
  Effect.gen(function* () {
    const { session, result, goal } = yield* pursue()
    yield* TestClock.adjust("1 minute")
    yield* session.stop(intent)
    yield* TestClock.adjust("1 hour")
    yield* result
    expect(yield* session.cycles).toHaveLength(1)
    expect(goal()).toEqual(intent === "delete" ? undefined : { objective: "Ship it", status: "cancelled", cycles: 1 })
  }),
)

it.effect("gives up after a failed cycle, and stays active", () =>
  Effect.gen(function* () {
    const { session, result, goal } = yield* pursue(() => Effect.fail("The provider is down"))
    yield* result
    expect(yield* session.cycles).toMatchObject([{ outcome: "failed" }])
    expect(goal()).toMatchObject({ status: "active", cycles: 1 })
  }),
)
