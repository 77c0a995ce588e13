/** Loops, goals, budgets and an editor at a usage limit. The pause itself is in `packages/core/test/pause.test.ts`. */
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { scenario, settle, start } from "./support.ts"

const { gate, usageLimit } = ScriptedBackend
const hour = 3_600_000
const goOn = expect.stringContaining("Continue from where you stopped")
const told = /Paused until \w{3} \d+, \d\d:\d\d .*A usage limit was reached: The quota is spent\./

scenario("a loop sends nothing until the reset, and no attempt counts as a failed round", function* () {
  const { backend, type, pass, inputs, text } = yield* start()
  yield* backend.reply(usageLimit(), usageLimit(), usageLimit(), usageLimit(hour))
  yield* type("/loop 10s --times 2 tick")
  yield* pass("1 minute", 59)
  expect(yield* inputs).toHaveLength(4)
  expect(yield* type("/status")).toMatch(told)
  yield* pass("1 minute")
  expect((yield* inputs).slice(4)).toEqual([goOn, "tick"])
  expect(text()).toContain("has ended after 2 rounds")
  expect(text()).not.toContain("failed")
})

scenario("a plain prompt fails, and holds back the next round of a loop, also over a restart", function* () {
  const { id, backend, client, type, pass, quit } = yield* start()
  yield* type("/loop 10m tick")
  yield* backend.reply(usageLimit(hour))
  expect(yield* Effect.flip(client.prompt(id, "plain"))).toMatchObject({ data: { errorName: "usage-limit" } })
  yield* Effect.all([settle, pass("20 minutes"), quit])
  const next = yield* start({ id })
  expect(next.text()).toMatch(told)
  yield* next.pass("39 minutes")
  expect(yield* next.inputs).toHaveLength(2)
  yield* next.pass("1 minute")
  expect((yield* next.inputs).slice(2)).toEqual([expect.stringMatching(/tick$/)])
})

scenario("a round that was cut short goes on once after a restart", function* () {
  const { id, backend, type, quit } = yield* start()
  yield* backend.reply(usageLimit(hour))
  yield* Effect.andThen(type("/loop 8h tick"), quit)
  const { pass, inputs, type: typeAgain } = yield* start({ id })
  yield* pass("30 minutes", 3)
  expect(yield* inputs).toEqual(["tick", goOn])
  expect(yield* typeAgain("/loop")).toContain("Round 2 is due")
})

for (const [work, end] of [
  ["/loop 10m tick", "/loop off"],
  ["/loop 10m tick", "/stop"],
  ["/goal green", "/goal pause"],
  ["/bg work", "/stop"],
] as const) {
  scenario(`${end} ends the pause of ${work} for good`, function* () {
    const { backend, type, pass, inputs } = yield* start()
    yield* backend.reply(usageLimit(hour))
    expect(yield* type(work)).toMatch(told)
    yield* Effect.andThen(type(end), pass("1 hour", 2))
    expect(yield* inputs).toHaveLength(1)
    expect(yield* type("/status")).toContain("No turn is running.")
  })
}

scenario("a goal stays active through a pause, and is then checked", function* () {
  const { backend, type, pass, inputs, text } = yield* start()
  yield* backend.reply(usageLimit(hour), "Done", "MET: it is green")
  yield* Effect.andThen(type("/goal green"), pass("1 hour"))
  expect(yield* inputs).toEqual([expect.stringContaining("green"), goOn, expect.stringContaining("Check whether")])
  expect(text()).toContain("Goal complete")
  expect(text()).not.toContain("Goal paused")
})

scenario("a loop that the user starts after a failed prompt tries at once", function* () {
  const { id, backend, client, type, inputs } = yield* start()
  yield* backend.reply(usageLimit(hour))
  yield* Effect.andThen(Effect.flip(client.prompt(id, "plain")), type("/loop 10m tick"))
  expect(yield* inputs).toHaveLength(2)
})

scenario("an editor's queued prompts stay open through the pause", function* () {
  const { id, backend, client, pass, text } = yield* start()
  const held = gate()
  yield* backend.reply([held.wait, usageLimit(hour)])
  const calls = [yield* client.submit(id, "a"), yield* client.submit(id, "b")]
  yield* Effect.all([settle, held.open, settle])
  expect(text()).toMatch(told)
  yield* pass("1 hour")
  for (const { response } of calls) expect(yield* response).toMatchObject({ stopReason: "end_turn" })
})

scenario("a pause spends no time of a cap, and the cap holds again after it", function* () {
  const { backend, type, pass, text } = yield* start()
  yield* backend.reply(usageLimit(hour), gate().wait)
  yield* Effect.all([type("/budget 10m"), type("/loop 1m tick"), pass("1 hour")])
  expect(yield* type("/budget")).toBe("Budget: 0s of 10m spent.")
  yield* pass("30 seconds", 20)
  expect(text()).toContain("The work was stopped")
})

scenario("a budget that the last call used up leaves no pause", function* () {
  const { backend, type, pass, inputs } = yield* start()
  yield* backend.reply([ScriptedBackend.usage({ input: 20 }), usageLimit(hour)])
  yield* Effect.all([type("/budget 10 tokens"), type("/bg work"), pass("2 hours")])
  expect(yield* inputs).toEqual(["work"])
  expect(yield* type("/status")).toContain("No turn is running.")
})

for (const work of ["/bg work", "/goal green"]) {
  scenario(`${work} goes on at the reset after a restart`, function* () {
    const { id, backend, type, quit } = yield* start({ whenUnattended: "continue" })
    yield* backend.reply(usageLimit(hour), "Went on", "Nothing is left", "MET: it is green")
    yield* Effect.andThen(type(work), quit)
    const { pass, inputs, text } = yield* start({ id, whenUnattended: "continue" })
    yield* pass("59 minutes")
    expect(yield* inputs).toHaveLength(1)
    yield* pass("1 minute")
    expect((yield* inputs)[1]).toEqual(goOn)
    expect(text()).toContain(work === "/bg work" ? "Went on" : "Goal complete")
    expect(text()).not.toMatch(/cut off|failed/)
  })
}

scenario("a thread has a remark, and no message of the user's, where the model was told to continue", function* () {
  const first = yield* start()
  yield* first.backend.reply(usageLimit(hour), "Went on")
  yield* Effect.all([first.type("/bg work"), first.pass("1 hour"), first.quit])
  for (const { client, id, text } of [first, yield* start({ id: first.id })]) {
    expect(text()).toMatch(/Paused until.*Trying again.*Went on/s)
    expect(JSON.stringify(client.updates(id))).not.toContain("Continue from where")
  }
})

scenario("a thread says until when the agent itself waits to try again, if that is long", function* () {
  const { backend, type, pass, text } = yield* start()
  const failure = { code: "provider", message: "Slow down." }
  const waits = (["5 seconds", "10 minutes"] as const).map((after) =>
    ScriptedBackend.retry({ attempt: 2, after, failure }),
  )
  yield* backend.reply(waits)
  yield* Effect.andThen(type("/bg work"), pass("5 seconds"))
  expect(text().match(/The agent waits until \w{3} \d+, \d\d:\d\d .*to try again\. Slow down\./g)).toHaveLength(1)
})
