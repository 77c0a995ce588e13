import { type InterruptionIntent, Turns } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { KeyValueStore } from "effect/persistence"
import { cancelled, endTurn } from "../../acp/test/host.ts"
import { scenario, settle, start } from "./support.ts"

const tokens = { input: 10, output: 5, reasoning: 0, cacheRead: 0, cacheWrite: 0 }
const spend = ScriptedBackend.usage(tokens)
/** Each model call spends 15 tokens. */
const spending = { otherwise: () => ["ok", spend] }

scenario(
  "at the cap the turn is cancelled, the user is told, and nothing runs until the cap is lifted",
  function* () {
    const { backend, client, id, type, inputs, text, hooks } = yield* start()
    yield* type("before the cap")
    expect(yield* type("/budget 40 Tokens")).toBe("The budget is 40 tokens from now on. The cap ends with the editor.")
    const step = [spend, ScriptedBackend.tool("read")]
    yield* backend.reply(step, step, step, Effect.never)
    const running = yield* client.submit(id, "work")
    const queued = yield* client.submit(id, "queued")
    expect(yield* running.response).toMatchObject(cancelled)
    expect(text()).toMatch(/The work was stopped.*45 tokens of 40 tokens.*\/budget off/)
    expect(yield* queued.response).toEqual(cancelled)
    expect(hooks).toEqual(["cancel"])

    const calls = (yield* inputs).length
    expect(yield* client.prompt(id, "again")).toEqual(cancelled)
    for (const line of ["again", "/bg again", "/loop 1m again", "/goal again"]) {
      expect(yield* type(line)).toMatch(/budget is used up/)
    }
    expect(yield* type("/budget")).toContain("45 tokens of 40 tokens spent")
    expect(yield* inputs).toHaveLength(calls)
    expect(yield* type("/budget off")).toBe("The budget is off.")
    yield* client.submit(id, "free")
    yield* settle
    expect((yield* inputs).at(-1)).toBe("free")
    yield* type("/stop")
  },
  spending,
)

scenario(
  "a turn whose last step reaches the cap does not end as end_turn",
  function* () {
    const { client, id, type, text } = yield* start()
    yield* type("/budget 30 tokens")
    expect(yield* client.prompt(id, "one")).toMatchObject(endTurn)
    expect(yield* client.prompt(id, "two")).toMatchObject(cancelled)
    expect(text()).toContain("30 tokens of 30 tokens")
  },
  spending,
)

scenario(
  "an executor hears of the cap as a cancel",
  function* () {
    const { client, id, commands, inHost, type, inputs } = yield* start()
    const turns = yield* inHost(Turns.Turns)
    let heard: InterruptionIntent.Signal | undefined
    yield* commands.register({
      name: "forever",
      execute: (call, { signal }) => ((heard = signal), Effect.forever(turns.cycle(call, "more"))),
    })
    yield* type("/budget 40 tokens")
    expect(yield* client.prompt(id, "/forever")).toMatchObject(cancelled)
    expect(heard?.reason?.intent).toBe("cancel")
    expect(yield* inputs).toHaveLength(3)
  },
  spending,
)

scenario(
  "loops and wakes count, and a wake past the cap is stopped",
  function* () {
    const { backend, id, type, pass, inputs, text } = yield* start()
    yield* type("/budget 40 tokens")
    yield* Effect.andThen(backend.wake(id, "report"), settle)
    yield* type("/loop 1m tick")
    yield* pass("1 minute", 4)
    expect(yield* inputs).toEqual(["report", "tick", "tick"])
    expect(text()).toContain('The loop "tick" was stopped')

    yield* backend.reply(Effect.never)
    yield* Effect.andThen(backend.wake(id, "late report"), settle)
    expect(text().match(/The work was stopped/g)).toHaveLength(2)
    expect(yield* type("/status")).toContain("No turn is running")
  },
  spending,
)

scenario("a subagent's steps count, and the cap stops background work", function* () {
  const { backend, id, type } = yield* start({ budgets: { price: () => 0.1 } })
  yield* type("/budget $0.80")
  const job = yield* backend.background(id)
  const step = (index: number, cost?: number) =>
    ({ _tag: "StepEnded", sessionId: "child", messageId: `m${index}`, usage: tokens, cost }) as const
  yield* backend.emit(
    { _tag: "ChildStarted", sessionId: id, childId: "child" },
    { _tag: "CycleStarted", sessionId: "child", at: 1 },
    step(1, 0.7),
  )
  yield* settle
  expect(yield* type("/budget")).toBe("Budget: $0.70 of $0.80 spent.")
  yield* backend.emit(step(2))
  expect((yield* backend.called("interrupt")).args).toContainEqual({ background: true })
  yield* Effect.andThen(job.finish("report"), settle)
  expect(yield* backend.requests).toEqual([])
})

scenario("time counts while a turn runs or a loop is scheduled, and not while the session is idle", function* () {
  const { busy, type, pass, inputs, text } = yield* start()
  yield* type("/budget 30m")
  yield* pass("1 hour")
  const first = yield* busy()
  yield* pass("10 minutes")
  yield* first.finish
  yield* pass("1 hour")
  const second = yield* busy()
  yield* pass("1199 seconds")
  expect(yield* type("/budget")).toBe("Budget: 29m 59s of 30m spent.")
  yield* pass("1 second")
  expect(yield* second.response).toEqual(cancelled)

  expect(yield* type("/budget 25 min")).toContain("It replaces the cap of 30m")
  yield* type("/loop 10m tick")
  yield* pass("5 minutes", 8)
  expect((yield* inputs).slice(2)).toEqual(["tick", "tick", "tick"])
  expect(text()).toContain("25m of 25m")
})

scenario("time counts while a subagent works that began before the session's first budget", function* () {
  const { backend, id, type, pass } = yield* start()
  yield* backend.emit(
    { _tag: "ChildStarted", sessionId: id, childId: "child" },
    { _tag: "CycleStarted", sessionId: "child", at: 1 },
  )
  yield* settle
  yield* type("/budget 1m")
  yield* pass("20 seconds")
  expect(yield* type("/budget")).toBe("Budget: 20s of 1m spent.")
})

scenario("the time that was spent before a quit still counts after it", function* () {
  const { id, busy, type, pass, quit } = yield* start()
  yield* type("/budget 1m")
  const running = yield* busy("working", "/bg work")
  yield* pass("20 seconds")
  yield* Effect.andThen(quit, running.finish)
  expect(yield* (yield* start({ id })).type("/budget")).toBe("Budget: 20s of 1m spent.")
})

scenario("a cap in money on a model with no price is refused, and the earlier cap stays", function* () {
  const { type, inputs } = yield* start()
  yield* type("/budget 1k tokens")
  expect(yield* type("/budget $2")).toMatch(/not changed.*has no price/)
  expect(yield* type("/budget 200k")).toMatch(/not changed.*has no unit/)
  expect(yield* type("/budget")).toContain("of 1,000 tokens")
  expect(yield* inputs).toEqual([])
})

scenario("a default in money that cannot be kept lets no work start", function* () {
  const { type, inputs } = yield* start({ budgets: { default: { unit: "dollars", value: 2 } } })
  expect(yield* type("work")).toMatch(/has no price.*\/budget off/)
  yield* type("/budget off")
  yield* type("now")
  expect(yield* inputs).toEqual(["now"])
})

scenario(
  "each session has the default for itself, and a restart forgets neither spending nor /budget off",
  function* () {
    const budgets = { default: { unit: "tokens", value: 40 } } as const
    const first = yield* start({ budgets })
    yield* first.type("work")
    const other = yield* first.client.newSession()
    yield* first.client.prompt(other, "/budget")
    expect(first.client.text(other)).toContain("Budget: 0 tokens of 40 tokens spent.")
    yield* first.client.prompt(other, "/budget off")
    yield* first.quit
    expect(yield* (yield* start({ budgets, id: first.id })).type("/budget")).toContain("15 tokens of 40 tokens")
    expect(yield* (yield* start({ budgets, id: other })).type("/budget")).toContain("No budget is set")
  },
  spending,
)

scenario("a stored budget that cannot be read lets no work start", function* () {
  const { id, quit, inputs } = yield* start()
  yield* quit
  yield* (yield* KeyValueStore.KeyValueStore).set(`acp-lifetime.journal.budget.${id}`, '{"version":2}')
  expect(yield* (yield* start({ id })).type("work")).toContain("budget is unknown")
  expect(yield* inputs).toEqual([])
})

const totals = { usage: { ...tokens, input: 1000 } }

scenario(
  "a cap counts what only the backend's totals show, such as a title, or work while the session was closed",
  function* () {
    const spendUnseen = (input: number) => (totals.usage = { ...totals.usage, input: totals.usage.input + input })
    const first = yield* start()
    yield* first.type("/budget 100 tokens")
    spendUnseen(15 + 7)
    yield* first.type("work")
    expect(yield* first.type("/budget")).toContain("22 tokens of 100 tokens")
    yield* first.quit

    spendUnseen(80)
    const { type, inputs } = yield* start({ id: first.id })
    expect(yield* type("more")).toContain("102 tokens of 100 tokens")
    expect(yield* inputs).toEqual(["work"])
  },
  { ...spending, usage: totals },
)
