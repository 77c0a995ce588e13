import { Backend } from "@acp-lifetime/core"
import { ScriptedBackend, type TestClient } from "@acp-lifetime/testing"
import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { cancelled, connect, endTurn, open, scenario, timeline } from "./host.ts"

const { gate, tool, usage } = ScriptedBackend
const guarded = tool("shell", { permission: { action: "shell" } })

type Stop = (client: TestClient.TestClient, sessionId: string, call: TestClient.Call<unknown>) => Effect.Effect<unknown>

const stops: Record<string, Stop> = {
  cancel: (client, sessionId) => client.cancel(sessionId),
  "request-cancel": (_client, _sessionId, call) => call.cancel,
  close: (client, sessionId) => client.start("session/close", { sessionId }),
  delete: (client, sessionId) => client.start("session/delete", { sessionId }),
}

for (const [intent, stop] of Object.entries(stops)) {
  describe(`a ${intent}`, () => {
    scenario("in an idle gap aborts the executor, fires the hook once, and starts no cycle", function* () {
      const { client, hooks, id, inputs, signals } = yield* open()
      const call = yield* client.submit(id, "/loop")
      yield* client.settle
      yield* stop(client, id, call)
      expect(yield* call.response).toEqual(cancelled)
      yield* TestClock.adjust("1 hour")
      expect([signals[0]?.reason.intent, hooks, yield* inputs]).toEqual([intent, [intent], [["round 1"]]])
    })

    scenario("is answered after the tool call is closed and its request withdrawn", function* () {
      const { backend, client, id } = yield* open()
      yield* backend.reply(["so far", guarded])
      const call = yield* client.submit(id, "/loop")
      const ask = yield* client.asked()
      yield* stop(client, id, call)
      expect(yield* call.response).toEqual(cancelled)
      expect(ask.state()).toBe("withdrawn")
      expect(timeline(client).slice(-3).toSorted()).toEqual(["$/cancel_request", "cancelled", "tool failed"])
    })

    scenario("does the same by the deadline if the backend has gone silent", function* () {
      const { backend, client, id } = yield* open()
      yield* backend.reply(guarded)
      const call = yield* client.submit(id, "Hi")
      const ask = yield* client.asked()
      yield* backend.link.pause
      for (const method of ["announce", "interrupt", "barrier"] as const) yield* backend.hold(method)
      yield* stop(client, id, call)
      yield* TestClock.adjust("5 seconds")
      expect([yield* call.response, ask.state()]).toEqual([cancelled, "withdrawn"])
      yield* TestClock.adjust("10 seconds")
    })

    scenario("takes effect when the connection closes right behind it", function* () {
      const { backend, busy, calls, client, hooks, id } = yield* open()
      const call = yield* busy()
      const announce = yield* backend.hold("announce")
      yield* stop(client, id, call)
      yield* client.disconnect
      yield* announce.open
      yield* client.closed
      expect(hooks).toEqual([intent])
      expect(yield* calls("interrupt", "remove")).toEqual(intent === "delete" ? ["interrupt", "remove"] : ["interrupt"])
    })
  })
}

describe("session/cancel", () => {
  scenario("fires the hook on an idle session, and ignores an unknown one", function* () {
    const { client, hooks, id } = yield* open()
    yield* client.cancel("nobody")
    yield* client.cancel(id)
    yield* client.settle
    expect(hooks).toEqual(["cancel"])
  })

  scenario("is answered within the deadline though the usage cannot be read either", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply([usage({ input: 1 }), tool("read")], ["working", gate().wait])
    const call = yield* client.submit(id, "Hi")
    yield* client.waitForText(id, "working")
    for (const method of ["interrupt", "barrier", "usage"] as const) yield* backend.hold(method)
    yield* client.cancel(id)
    yield* TestClock.adjust("5 seconds")
    yield* client.settle
    yield* TestClock.adjust("1 second")
    expect(yield* call.response).toMatchObject(cancelled)
    yield* TestClock.adjust("10 seconds")
  })

  scenario("makes `cancelled` of a finished turn that has not been answered yet", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(usage({ input: 1 }))
    const read = yield* backend.hold("usage")
    const call = yield* client.submit(id, "Hi")
    yield* read.reached
    yield* client.cancel(id)
    yield* read.open
    expect(yield* call.response).toMatchObject({ ...cancelled, usage: { inputTokens: 1 } })
  })

  scenario("followed by the client's own cancelled outcome is one stop", function* () {
    const { backend, client, hooks, id } = yield* open()
    yield* backend.reply(guarded)
    const call = yield* client.submit(id, "Hi")
    const ask = yield* client.asked()
    yield* client.cancel(id)
    yield* ask.respond({ outcome: { outcome: "cancelled" } })
    expect(yield* call.response).toEqual(cancelled)
    expect([yield* client.prompt(id, "Next"), hooks]).toEqual([endTurn, ["cancel"]])
  })

  scenario("fences a command that cannot hear it, and the next prompt runs normally", function* () {
    const { backend, client, id, inputs } = yield* open()
    yield* backend.command({
      name: "deaf",
      onStop: "ignore",
      execute: (run) => Effect.forever(Effect.andThen(run.cycle("again"), Effect.sleep("1 minute"))),
    })
    yield* client.settle
    const call = yield* client.submit(id, "/deaf")
    yield* client.settle
    yield* client.cancel(id)
    expect(yield* call.response).toEqual(cancelled)
    yield* TestClock.adjust("1 hour")
    expect([yield* client.prompt(id, "Next"), yield* inputs]).toEqual([endTurn, [["again"], ["Next"]]])
  })
})

describe("intent ends with its run", () => {
  for (const released of [false, true]) {
    const usageRead = released ? "returns first" : "is still held"
    scenario(`a request cancelled in its final usage read, which ${usageRead}, marks no later quit`, function* () {
      const { backend, calls, client, hooks, id, signals } = yield* open()
      yield* backend.reply(["first", usage({ input: 1 })], ["second", gate().wait])
      const read = yield* backend.hold("usage")
      const first = yield* client.submit(id, "Hi")
      yield* read.reached
      yield* client.settle
      yield* first.cancel
      yield* client.submit(id, "/loop")
      if (released) yield* Effect.andThen(read.open, client.waitForText(id, "second"))
      yield* client.settle
      yield* client.disconnect
      yield* client.closed
      expect([hooks, yield* calls("interrupt", "announce")]).toEqual([[], []])
      expect(signals.map(({ reason }) => reason.intent)).toEqual(["disconnect"])
    })
  }

  scenario("a late $/cancel_request leaves the next prompt alone", function* () {
    const { busy, client, hooks, id } = yield* open()
    const first = yield* client.submit(id, "Hi")
    yield* first.response
    const second = yield* busy()
    yield* first.cancel
    yield* second.finish
    expect([yield* second.response, hooks]).toEqual([endTurn, []])
  })

  scenario("a Cancel stops the prompt just before it, and not the one just after", function* () {
    const { backend, client, id, inputs } = yield* open()
    yield* backend.delay("announce", "1 second")
    const admit = yield* backend.hold("admit")
    const [before, , after] = yield* Effect.all(
      [client.submit(id, "before"), client.cancel(id), client.submit(id, "after")],
      { concurrency: 3 },
    )
    yield* TestClock.adjust("1 second")
    yield* admit.open
    expect([yield* before.response, yield* after.response]).toEqual([cancelled, endTurn])
    expect((yield* inputs).at(-1)?.at(-1)).toBe("after")
  })
})

describe("a disconnect", () => {
  for (const phase of ["during work", "in an idle gap", "at a permission request"]) {
    scenario(`${phase} aborts the signal, and neither interrupts, answers nor fires a hook`, function* () {
      const { backend, calls, client, hooks, id, signals } = yield* open()
      yield* backend.reply(phase === "during work" ? gate().wait : phase === "in an idle gap" ? "ok" : guarded)
      yield* client.submit(id, "/loop")
      yield* client.submit(id, "queued")
      yield* client.settle
      yield* client.disconnect
      yield* client.closed
      yield* TestClock.adjust("1 hour")
      expect(signals[0]?.reason.intent).toBe("disconnect")
      expect([hooks, yield* calls("admit", "interrupt", "announce", "answer")]).toEqual([[], ["admit"]])
      const { running } = yield* (yield* Backend.Backend).snapshot(id, { after: 0 })
      expect(running).toBe(phase !== "in an idle gap")
    })
  }

  scenario("leaves a command running that asked for it", function* () {
    const { client, commands, id } = yield* open()
    let finished = false
    const execute = () => Effect.map(Effect.sleep("1 hour"), () => (finished = true))
    yield* commands.register({ name: "stay", onDisconnect: "continue", execute })
    yield* client.submit(id, "/stay")
    yield* client.disconnect
    yield* client.closed
    yield* TestClock.adjust("1 hour")
    expect(finished).toBe(true)
  })

  scenario("leaves an open request for the next client to answer", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(guarded, "done")
    yield* client.submit(id, "Hi")
    yield* client.asked()
    yield* client.disconnect

    const next = yield* connect({ background: true })
    yield* next.loadSession(id)
    yield* (yield* next.asked()).choose("allow_once")
    yield* next.waitForText(id, "done")
    expect(timeline(next)).toEqual(["> Hi", "tool_call", "session/request_permission", "tool completed", "done"])
  })

  scenario("is not held up by a client that had stopped reading", function* () {
    const { backend, client, hooks, id } = yield* open()
    yield* backend.reply(["unread", gate().wait])
    yield* client.pause
    yield* client.submit(id, "Hi")
    yield* client.disconnect
    yield* client.closed
    expect(hooks).toEqual([])
  })
})
