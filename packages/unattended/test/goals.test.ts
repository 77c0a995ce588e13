import type { Goals } from "@acp-lifetime/unattended"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { air, scenario, settle, type Setup, start } from "./support.ts"

const open = Effect.fnUntraced(function* (setup: Setup = {}) {
  const host = yield* start({ capabilities: air, ...setup })
  const { client, id } = host
  const states = () => client.updates(id, "session_info_update").map(({ _meta }) => (_meta as any).jetbrains.air.goal)
  return {
    ...host,
    states,
    statuses: () => states().map((goal) => goal?.status ?? null),
    goal: (action: string, objective?: unknown) =>
      Effect.tap(client.request("_session/goal", { sessionId: id, action, objective }), () => settle),
  }
})

const edit = (path: string) => [ScriptedBackend.tool("edit", { input: { path } }), "Edited."]
const never = (reason: string) => ({ check: () => Effect.succeed<Goals.Verdict>({ _tag: "NotMet", reason }) })

scenario("the goal is worked on and checked until the model finds it met", function* () {
  const { backend, client, goal, states, statuses, inputs } = yield* open()
  expect(client.initialized._meta).toMatchObject({
    jetbrains: {
      air: {
        capabilities: ["sessionRewind"],
        goal: { version: 1, controlMethod: "_session/goal", actions: ["set", "pause", "resume", "clear"] },
      },
    },
  })
  yield* backend.reply("Tried.", "Met the reviewer.\r\n**Not met:** one test fails\r\n", "Fixed.", "MET: all pass")
  expect(yield* goal("set", "green tests")).toEqual({})
  expect(statuses()).toEqual(["active", "active", "complete"])
  expect(states().at(-1)).toEqual({
    objective: "green tests",
    status: "complete",
    controlMethod: "_session/goal",
    iterations: 2,
    lastReason: "all pass",
    updatedAt: 0,
  })
  expect((yield* inputs)[2]).toMatch(/green tests.*one test fails/s)
  expect(yield* inputs).toHaveLength(4)
  yield* goal("clear")
  expect(states().at(-1)).toBeNull()
})

scenario(
  "a client without the extension types /goal, and gets a line when it pauses, is blocked or completes",
  function* () {
    const { backend, client, id, busy, type, text } = yield* start()
    expect(JSON.stringify(client.initialized)).not.toContain("goal")
    yield* busy("working", "/goal ship it")
    yield* Effect.andThen(client.cancel(id), settle)
    expect(text().match(/Goal paused/g)).toHaveLength(1)
    yield* backend.reply("Tried.", "BLOCKED: It needs a key.")
    expect(yield* type("/goal Resume")).toContain("Goal blocked: It needs a key.")
    yield* backend.reply("Done.", "met")
    expect(yield* type("/goal resume")).toContain("Goal complete.")
    expect(client.updates(id, "session_info_update")).toEqual([])
  },
)

scenario("the host's check judges each round, and no model is asked", function* () {
  const rounds: Array<string> = []
  const check = ({ objective, reply }: Goals.Round) =>
    Effect.sync((): Goals.Verdict => {
      const count = rounds.push(`${objective}: ${reply}`)
      return count < 5 ? { _tag: "NotMet", reason: `${5 - count} tests fail` } : { _tag: "Met" }
    })
  const { goal, statuses, inputs } = yield* open({ goals: { check } })
  yield* goal("set", "green")
  yield* settle
  expect(rounds).toEqual(Array(5).fill("green: ok"))
  expect(yield* inputs).toHaveLength(5)
  expect(statuses().at(-1)).toBe("complete")
})

scenario("three rounds with no new tool call and the same finding block the goal", function* () {
  const { backend, goal, states } = yield* open({ goals: never("It fails") })
  yield* backend.reply(...["a", "b", "c", "d", "a", "b"].flatMap(edit))
  yield* goal("set", "green")
  yield* Effect.repeat(settle, { until: () => states().at(-1).status !== "active" })
  expect(states().at(-1)).toMatchObject({ status: "blocked", iterations: 7, lastReason: /no progress.*It fails/ })
})

scenario("the budget limits a goal, which goes on under a new one", function* () {
  const { backend, goal, type, states, inputs } = yield* open()
  yield* type("/budget 10 tokens")
  yield* backend.reply(ScriptedBackend.usage({ input: 10 }), "Done.", "MET: yes")
  yield* goal("set", "green")
  expect(states().at(-1)).toMatchObject({ status: "limited" })
  expect(yield* inputs).toHaveLength(1)
  yield* type("/budget off")
  yield* goal("resume")
  expect(states().at(-1)).toMatchObject({ status: "complete" })
})

scenario(
  "Cancel during the host's check interrupts it and pauses the goal, and a failing check blocks it",
  function* () {
    const events: Array<string> = []
    const check = () =>
      events.length === 0
        ? Effect.onInterrupt(Effect.never, () => Effect.sync(() => void events.push("interrupted")))
        : Effect.fail(new Error("npm is missing"))
    const { client, id, goal, statuses, states } = yield* open({ goals: { check } })
    yield* goal("set", "green")
    yield* Effect.andThen(client.cancel(id), settle)
    expect([events, statuses()]).toEqual([["interrupted"], ["active", "paused"]])
    yield* goal("resume")
    expect(states().at(-1)).toMatchObject({ status: "blocked", lastReason: "The check failed. npm is missing" })
  },
)

scenario("a pause lets the round finish and starts no other, and the user's prompt goes before a check", function* () {
  const { backend, client, id, busy, goal, statuses, inputs } = yield* open()
  const first = yield* busy("working", "/goal green")
  yield* goal("pause")
  yield* goal("pause")
  yield* first.finish
  expect([statuses(), (yield* inputs).length]).toEqual([["active", "paused"], 1])

  const second = yield* busy("working", "/goal resume")
  yield* backend.reply("Answer.", "MET: yes")
  yield* Effect.andThen(client.submit(id, "question"), settle)
  yield* second.finish
  expect((yield* inputs).slice(2)).toEqual(["question", expect.stringContaining("Check whether")])
})

scenario("a disconnect does not pause the goal, which goes on when the session is loaded", function* () {
  const first = yield* open()
  const running = yield* first.busy("working", "/goal green")
  yield* first.quit
  yield* running.finish
  yield* first.backend.reply([Effect.sleep("1 second"), "Done."], "MET: yes")
  const second = yield* open({ id: first.id })
  yield* settle
  expect(second.statuses()).toEqual(["active"])
  yield* second.pass("1 second")
  expect(second.statuses()).toEqual(["active", "complete"])
})

scenario("a failed round pauses the goal with the cause", function* () {
  const { backend, goal, states } = yield* open()
  yield* backend.reply(ScriptedBackend.failure("quota", "Out of credit"))
  yield* goal("set", "green")
  expect(states().at(-1)).toMatchObject({ status: "paused", lastReason: "Out of credit" })
})

scenario("a request that makes no sense is refused, and reaches no model", function* () {
  const { goal, inputs, states } = yield* open()
  for (const [action, objective] of [["set"], ["set", " \n"], ["set", 1], ["stop"], ["pause"], ["resume"]]) {
    expect(yield* Effect.flip(goal(action as string, objective))).toMatchObject({ code: -32602 })
  }
  expect(yield* goal("clear")).toEqual({})
  expect([yield* inputs, states()]).toEqual([[], []])
})
