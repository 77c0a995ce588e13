import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { KeyValueStore } from "effect/persistence"
import { endTurn } from "../../acp/test/host.ts"
import { scenario, settle, start } from "./support.ts"

scenario("a loop answers at once, runs a round now, and repeats as often as it was told", function* () {
  const { busy, pass, inputs, text } = yield* start()
  const first = yield* busy("round one", "/loop 10 min --times 3 check CI")
  expect(yield* first.response).toEqual(endTurn)
  yield* pass("2 minutes")
  yield* first.finish
  yield* pass("479 seconds")
  expect(yield* inputs).toHaveLength(1)
  yield* pass("1 second")
  expect(yield* inputs).toHaveLength(2)
  yield* pass("10 minutes", 3)
  expect(yield* inputs).toEqual(["check CI", "check CI", "check CI"])
  expect(text()).toContain("has ended after 3 rounds")
})

scenario("the user's prompts go first, and the rounds that fell due meanwhile become one", function* () {
  const { client, id, busy, type, pass, inputs } = yield* start()
  yield* type("/loop 1m tick")
  const running = yield* busy("mine")
  yield* pass("1 minute", 5)
  yield* client.submit(id, "mine too")
  yield* settle
  yield* running.finish
  expect(yield* inputs).toEqual(["tick", "mine", "mine too", "tick"])
  yield* pass("59 seconds")
  expect(yield* inputs).toHaveLength(4)
})

scenario(
  "rounds never overlap, be they of one loop or of two",
  function* () {
    const { busy, type, pass, inputs } = yield* start()
    const slow = yield* busy("slow", "/loop 1m a")
    yield* type("/loop 1h /remote")
    yield* pass("1 minute", 5)
    expect(yield* inputs).toEqual(["a"])
    yield* slow.finish
    expect(yield* inputs).toEqual(["a", "b", "a"])
  },
  { commands: [{ name: "remote", execute: ({ cycle }) => cycle("b") }] },
)

for (const stop of ["Cancel", "/stop", "/loop off", "/loop Cancel", "close"]) {
  scenario(`${stop} between rounds ends the loop for good`, function* () {
    const { client, id, type, pass, inputs, text, quit } = yield* start()
    yield* type("/loop 1m tick")
    if (stop === "Cancel") yield* client.cancel(id)
    else if (stop === "close") yield* client.request("session/close", { sessionId: id })
    else yield* type(stop)
    yield* settle
    expect(text()).toMatch(/The loop "tick" was stopped|Ended 1 loop/)
    yield* pass("1 minute", 2)
    yield* quit
    yield* start({ id })
    yield* pass("1 minute", 2)
    expect(yield* inputs).toEqual(["tick"])
  })
}

scenario("Cancel in a round ends the loop, and says so once", function* () {
  const { client, id, busy, pass, inputs, text } = yield* start()
  yield* busy("round", "/loop 1m tick")
  yield* client.cancel(id)
  yield* settle
  yield* pass("1 minute", 2)
  expect(yield* inputs).toEqual(["tick"])
  expect(text().match(/was stopped/g)).toHaveLength(1)
})

scenario("taking back one prompt spares the loop, but a Cancel during that stop does not", function* () {
  const { backend, client, id, busy, type, pass, inputs } = yield* start()
  yield* type("/loop 1m tick")
  yield* Effect.andThen((yield* busy("one")).cancel, settle)
  yield* pass("1 minute")
  const second = yield* busy("two")
  const interrupt = yield* backend.hold("interrupt")
  yield* Effect.andThen(second.cancel, interrupt.reached)
  yield* Effect.andThen(client.cancel(id), settle)
  yield* Effect.andThen(interrupt.open, settle)
  yield* pass("1 minute", 2)
  expect(yield* inputs).toEqual(["tick", "one", "tick", "two"])
})

scenario("three failures in a row end the loop, and a success starts the count again", function* () {
  const { backend, type, pass, inputs, text } = yield* start()
  const fail = ScriptedBackend.failure("quota", "Out of credit")
  yield* backend.reply(fail, fail, "fine", fail, fail, fail)
  yield* type("/loop 1m tick")
  yield* pass("1 minute", 8)
  expect(yield* inputs).toHaveLength(6)
  expect(text().match(/Out of credit/g)).toHaveLength(5)
  expect(text()).toContain("because 3 rounds in a row failed")
})

scenario("a loop survives restarts, repeats no round, and makes up none that it missed", function* () {
  const first = yield* start()
  const { id, pass, inputs } = first
  yield* first.type("/loop 10m --times 4 tick")
  yield* pass("4 minutes")
  yield* first.quit

  const second = yield* start({ id })
  yield* pass("5 minutes")
  expect(yield* inputs).toHaveLength(1)
  const held = ScriptedBackend.gate()
  yield* second.backend.reply(held.wait)
  yield* pass("1 minute")
  yield* held.reached
  yield* second.quit
  yield* Effect.andThen(held.open, settle)

  const third = yield* start({ id })
  yield* settle
  expect(yield* inputs).toHaveLength(2)
  yield* third.quit
  yield* pass("5 hours")

  const fourth = yield* start({ id })
  yield* settle
  expect(yield* inputs).toHaveLength(3)
  yield* pass("10 minutes", 3)
  expect(yield* inputs).toHaveLength(4)
  expect(fourth.text()).toContain("has ended after 4 rounds")
})

scenario("a host that continues unattended work keeps a loop going with no client", function* () {
  const { client, type, pass, inputs } = yield* start({ whenUnattended: "continue" })
  yield* type("/loop 1m tick")
  yield* Effect.andThen(client.disconnect, settle)
  yield* pass("1 minute", 2)
  expect(yield* inputs).toHaveLength(3)
})

scenario("a line that cannot be read names the cause, and reaches no model", function* () {
  const { type, pass, inputs } = yield* start()
  expect(yield* type("/loop 10 check CI")).toContain("has no unit")
  expect(yield* type("/loop 10m")).toContain("nothing to repeat")
  expect(yield* type("/loop 0s go")).toContain("shortest interval")
  expect(yield* type("/loop 1m /loop 1m go")).toContain("send it by itself")
  expect(yield* type("/loop")).toContain("No loop is scheduled")
  yield* pass("1 hour")
  expect(yield* inputs).toEqual([])
  for (let count = 0; count < 10; count++) yield* type("/loop 1h go")
  expect(yield* type("/loop 1h go")).toContain("already has 10 loops")
})

scenario("the records of version 1 are read", function* () {
  const { id, quit } = yield* start()
  yield* quit
  const store = yield* KeyValueStore.KeyValueStore
  const { default: records } = yield* Effect.promise(() => import("./version-1.json", { with: { type: "json" } }))
  for (const [name, record] of Object.entries(records)) {
    yield* store.set(`acp-lifetime.journal.${name}.${id}`, JSON.stringify(record))
  }
  const status = yield* (yield* start({ id })).type("/status")
  expect(status).toContain('Loop 1: "/review main" every 10m. Round 3 of 5 is due in 5m.')
  expect(status).toContain('Goal: "Make the tests pass" is blocked (It needs a key).')
  expect(status).toContain("Budget: $0.75 of $2.00 spent.")
})

scenario("a Cancel just behind a session's first loop ends it, however slowly the store reads", function* () {
  const store = yield* KeyValueStore.KeyValueStore
  let isSlow = false
  const get = (key: string) =>
    Effect.suspend(() => (isSlow ? Effect.delay(store.get(key), "1 second") : store.get(key)))
  const { client, id, pass, inputs } = yield* Effect.provideService(start(), KeyValueStore.KeyValueStore, {
    ...store,
    get,
  })
  isSlow = true
  yield* client.submit(id, "/loop 1m tick")
  yield* client.cancel(id)
  yield* pass("1 minute", 3)
  expect((yield* inputs).length).toBeLessThanOrEqual(1)
})

scenario("`/loop off N` ends one loop, and the others keep their numbers through a restart", function* () {
  const first = yield* start()
  const { id } = first
  for (const word of ["a", "b"]) yield* first.type(`/loop 1m ${word}`)
  expect(yield* first.type("/loop 1m c")).toContain("`/loop off 3`")
  expect(yield* first.type("/loop off 1")).toBe('Ended loop 1, "a".')
  expect(yield* first.type("/loop off 1")).toContain("There is no loop 1.")
  expect(yield* first.type("/loop off 0")).toContain("There is no loop 0.")
  expect(yield* first.type("/loop off 2 3")).toMatch(/^No loop was ended\..*got "2 3"/)
  yield* first.pass("1 minute")
  expect((yield* first.inputs).slice(3).toSorted()).toEqual(["b", "c"])
  yield* first.quit

  const next = yield* start({ id })
  expect(yield* next.type("/loop")).toMatch(/^- Loop 2: "b".*\n- Loop 3: "c".*$/)
  expect(yield* next.type("/loop  Stop #3 ")).toBe('Ended loop 3, "c".')
  yield* next.pass("1 minute")
  expect((yield* next.inputs).slice(5)).toEqual(["b"])
})
