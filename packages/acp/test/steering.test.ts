import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { cancelled, endTurn, open, scenario, text, timeline } from "./host.ts"

const { failure, gate, tool, usage } = ScriptedBackend
const injected = { outcome: "injected" }
const promptRequired = { outcome: "promptRequired", reason: "noRunningTurn" }
const optIn = { steering: { idleBehavior: "promptRequired" } }

describe("_session/steering", () => {
  scenario("is advertised at the top of the initialize result", function* () {
    const { client } = yield* open()
    expect(client.initialized._meta).toMatchObject({ steering: { supported: true } })
  })

  scenario("joins the running turn in order, with one answer and no interrupt", function* () {
    const { backend, calls, client, id, inputs } = yield* open()
    const slow = gate()
    yield* backend.reply(tool("shell", { wait: slow.wait }))
    const call = yield* client.submit(id, "start")
    yield* slow.reached
    const admit = yield* backend.hold("admit")
    const steers = yield* Effect.forEach(["one", "two"], (message) =>
      client.start("_session/steering", { sessionId: id, prompt: text(message), _meta: optIn }),
    )
    yield* admit.open
    expect(yield* Effect.forEach(steers, ({ response }) => response)).toEqual([injected, injected])
    yield* slow.open
    expect(yield* call.response).toEqual(endTurn)
    expect([yield* inputs, yield* calls("interrupt")]).toEqual([[["start"], ["one", "two"]], []])
  })

  scenario("keeps the prompt open until a steer that missed the cycle has been read", function* () {
    const { backend, busy, client, id } = yield* open()
    const call = yield* busy()
    const admit = yield* backend.hold("admit")
    const steer = yield* client.start("_session/steering", { sessionId: id, prompt: text("late") })
    yield* call.finish
    yield* client.settle
    expect([call.answered(), steer.answered()]).toEqual([false, false])
    yield* admit.open
    yield* call.response
    expect([steer.answered(), timeline(client)]).toEqual([true, ["working", "ok", "end_turn"]])
  })

  scenario("reaches a command in its idle gap", function* () {
    const { client, id, inputs, steer } = yield* open()
    const call = yield* client.submit(id, "/loop 2")
    yield* client.settle
    expect(yield* steer("aside", optIn)).toEqual(injected)
    yield* client.settle
    yield* TestClock.adjust("10 minutes")
    yield* call.response
    expect(yield* inputs).toEqual([["round 1"], ["aside"], ["round 2"]])
  })

  scenario("leaves a permission request open", function* () {
    const { backend, client, id, steer } = yield* open()
    yield* backend.reply(tool("shell", { permission: { action: "shell" } }))
    const call = yield* client.submit(id, "start")
    const ask = yield* client.asked()
    expect(yield* steer("aside")).toEqual(injected)
    yield* client.settle
    expect(ask.state()).toBe("open")
    yield* ask.choose("allow_once")
    expect(yield* call.response).toEqual(endTurn)
  })

  scenario("on an idle session leaves the message with a client that opted in", function* () {
    const { calls, steer } = yield* open()
    expect([yield* steer("Hi", optIn), yield* calls("admit")]).toEqual([promptRequired, []])
  })

  scenario("on an idle session otherwise starts a turn, which the next steer joins and Cancel stops", function* () {
    const { backend, client, hooks, id, steer } = yield* open()
    yield* backend.reply(["working", gate().wait])
    expect([yield* steer("one"), yield* steer("two")]).toEqual([{ outcome: "startedNewTurn" }, injected])
    yield* client.waitForText(id, "working")
    yield* client.cancel(id)
    expect([yield* client.prompt(id, "next"), hooks]).toEqual([endTurn, ["cancel"]])
  })

  scenario("says so in the conversation if the turn that it started fails", function* () {
    const { backend, client, id, steer } = yield* open()
    yield* backend.reply(failure("provider", "Overloaded"))
    yield* steer("Hi")
    yield* client.waitForText(id, "Overloaded")
    expect(client.text(id)).toMatch(/^The turn failed\./)
  })

  scenario("that a Cancel finds unread does not leak into the next prompt", function* () {
    const { busy, client, id, inputs, steer } = yield* open()
    const call = yield* busy()
    yield* Effect.all([steer("one"), steer("two")])
    yield* client.cancel(id)
    yield* call.response
    yield* client.prompt(id, "next")
    expect(yield* inputs).toEqual([["working"], ["next"]])
  })

  scenario("that a Cancel overtakes starts nothing", function* () {
    const { backend, busy, client, id, inputs } = yield* open()
    const call = yield* busy()
    const admit = yield* backend.hold("admit")
    const steers = yield* Effect.forEach(["one", "two"], (message) =>
      client.start("_session/steering", { sessionId: id, prompt: text(message) }),
    )
    yield* client.cancel(id)
    yield* admit.open
    yield* call.response
    yield* Effect.forEach(steers, ({ response }) => response)
    yield* client.settle
    expect(yield* inputs).toEqual([["working"]])
  })

  scenario("that the backend refuses is an error, and the turn goes on", function* () {
    const { backend, busy, steer } = yield* open()
    const call = yield* busy()
    yield* backend.fail("admit", { message: "Disk full" })
    expect(yield* Effect.flip(steer("one"))).toMatchObject({ code: -32603, message: "Internal error: Disk full" })
    yield* call.finish
    expect(yield* call.response).toEqual(endTurn)
  })

  scenario("refuses an empty prompt, an unknown idleBehavior and an unknown session", function* () {
    const { calls, client, id } = yield* open()
    for (const params of [
      undefined,
      { sessionId: id, prompt: [] },
      { sessionId: id, prompt: "Hi" },
      { sessionId: id, prompt: text("Hi"), _meta: { steering: { idleBehavior: "queue" } } },
    ]) {
      expect((yield* Effect.flip(client.request("_session/steering", params))).code).toBe(-32602)
    }
    const unknown = client.request("_session/steering", { sessionId: "nobody", prompt: text("Hi") })
    expect(yield* Effect.flip(unknown)).toMatchObject({ code: -32002, data: { sessionId: "nobody" } })
    expect(yield* calls("admit")).toEqual([])
  })
})

describe("a second prompt", () => {
  scenario("waits, and shows nothing until the first is answered", function* () {
    const { backend, busy, calls, client, id } = yield* open()
    const first = yield* busy()
    yield* backend.reply("second", "third")
    yield* client.submit(id, "b")
    const third = yield* client.submit(id, "c")
    yield* client.settle
    expect(yield* calls("admit")).toHaveLength(1)
    yield* first.finish
    yield* third.response
    expect(timeline(client)).toEqual(["working", "end_turn", "second", "end_turn", "third", "end_turn"])
  })

  scenario("keeps that order when its turn has run while the first's answer was held up", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(["first", usage({ input: 1 })], "second")
    const read = yield* backend.hold("usage")
    yield* client.submit(id, "a")
    const second = yield* client.submit(id, "b")
    yield* client.settle
    yield* read.open
    yield* second.response
    expect(timeline(client)).toEqual(["first", "usage_update", "end_turn", "second", "end_turn"])
  })

  scenario("is withdrawn by $/cancel_request, and never reaches the backend", function* () {
    const { busy, client, hooks, id, inputs } = yield* open()
    const first = yield* busy()
    const second = yield* client.submit(id, "withdrawn")
    const third = yield* client.submit(id, "kept")
    yield* second.cancel
    expect([yield* second.response, first.answered()]).toEqual([cancelled, false])
    yield* first.finish
    yield* third.response
    expect([yield* inputs, hooks]).toEqual([[["working"], ["kept"]], []])
  })

  scenario("runs when $/cancel_request stops the first", function* () {
    const { busy, client, id } = yield* open()
    const first = yield* busy()
    const second = yield* client.submit(id, "b")
    yield* first.cancel
    expect([yield* first.response, yield* second.response]).toEqual([cancelled, endTurn])
  })

  scenario("is answered by session/cancel too", function* () {
    const { busy, client, hooks, id, inputs } = yield* open()
    const all = [yield* busy(), yield* client.submit(id, "b"), yield* client.submit(id, "/loop")]
    yield* client.cancel(id)
    expect(yield* Effect.forEach(all, ({ response }) => response)).toEqual([cancelled, cancelled, cancelled])
    expect([yield* inputs, hooks]).toEqual([[["working"]], ["cancel"]])
  })

  scenario("does not keep a later, steered prompt from its answer", function* () {
    const { busy, client, id, steer } = yield* open()
    const first = yield* busy("first")
    const second = yield* client.submit(id, "second")
    yield* Effect.andThen(first.finish, second.response)
    const third = yield* busy("third")
    yield* Effect.andThen(steer("aside"), third.finish)
    expect(yield* third.response).toEqual(endTurn)
  })

  scenario("in another session does not wait", function* () {
    const { busy, client } = yield* open()
    const first = yield* busy()
    expect(yield* client.prompt(yield* client.newSession(), "Hi")).toEqual(endTurn)
    yield* first.finish
  })
})
