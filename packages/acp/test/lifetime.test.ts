import { ScriptedBackend, type TestClient } from "@acp-lifetime/testing"
import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { cancelled, endTurn, open, scenario, timeline } from "./host.ts"

const { failure, gate, retry, thought, tool, usage } = ScriptedBackend
const guarded = tool("shell", { permission: { action: "shell" } })

describe("a command", () => {
  scenario("streams the text, tools and requests of every cycle into one prompt, across long gaps", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(["one", usage({ input: 10, output: 1 })], guarded, ["two", usage({ input: 20, output: 2 })])
    const call = yield* client.submit(id, "/loop 2")
    yield* client.waitForText(id, "one")
    yield* client.settle
    expect(call.answered()).toBe(false)
    yield* TestClock.adjust("10 minutes")
    yield* (yield* client.asked()).choose("allow_once")
    expect(yield* call.response).toEqual({ ...endTurn, usage: { inputTokens: 30, outputTokens: 3, totalTokens: 33 } })
    expect(timeline(client)).toEqual([
      "one",
      "usage_update",
      "tool_call",
      "tool in_progress",
      "session/request_permission",
      "tool completed",
      "two",
      "usage_update",
      "end_turn",
    ])
  })

  scenario("that returns before its cycle has started is answered after that cycle", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.command({ name: "template", execute: (run) => run.admit(run.text) })
    yield* client.waitForUpdate(id, "available_commands_update", (it) => JSON.stringify(it).includes("template"))
    yield* backend.link.pause
    const call = yield* client.submit(id, "/template go")
    yield* client.settle
    expect(call.answered()).toBe(false)
    yield* backend.link.resume
    yield* call.response
    expect(timeline(client)).toEqual(["ok", "end_turn"])
  })

  scenario("that throws during its last cycle fails with its message, after that cycle", function* () {
    const { backend, client, id } = yield* open()
    const held = gate()
    const execute = (run: ScriptedBackend.RemoteRun) =>
      run.admit("go").pipe(Effect.andThen(held.reached), Effect.andThen(Effect.die(new Error("Out of budget"))))
    yield* backend.command({ name: "throw", execute })
    yield* client.waitForUpdate(id, "available_commands_update", (it) => JSON.stringify(it).includes("throw"))
    yield* backend.reply([held.wait, "last words"])
    const call = yield* client.submit(id, "/throw")
    yield* client.settle
    yield* held.open
    const error = yield* Effect.flip(call.response)
    expect([error.code, error.message]).toEqual([-32603, expect.stringContaining("Out of budget")])
    expect(client.text(id)).toBe("last words")
  })

  scenario("that starts no cycle ends at once", function* () {
    const { client, id, inputs } = yield* open()
    expect(yield* client.prompt(id, "/loop 0")).toEqual(endTurn)
    expect(yield* inputs).toEqual([])
  })

  scenario("has the outcome of its latest cycle", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(failure("provider", "Overloaded"), "recovered")
    const call = yield* client.submit(id, "/loop 2")
    yield* client.settle
    yield* TestClock.adjust("10 minutes")
    expect(yield* call.response).toEqual(endTurn)
  })

  scenario("gets its text and attachments as they were sent, however the line was typed", function* () {
    const { client, commands, id, inputs } = yield* open()
    const seen: Array<unknown> = []
    yield* commands.register({ name: "café", execute: (it) => void seen.push([it.text, it.attachments]) })
    for (const line of ["/café a  b", "  /café\ta  b\r\n", "/café\r\na  b", "/cafe\u0301 a  b"]) {
      yield* client.prompt(id, line)
    }
    expect(seen.splice(0)).toEqual(Array.from({ length: 4 }, () => ["a  b", []]))
    const link = { uri: "file:///project/a.ts", name: "a.ts" }
    yield* client.prompt(id, [
      { type: "text", text: "/café " },
      { type: "resource_link", ...link },
    ])
    expect(seen).toEqual([["", [{ _tag: "Link", ...link }]]])

    yield* client.prompt(id, "/usr/bin is missing")
    expect(yield* inputs).toEqual([["/usr/bin is missing"]])
  })
})

describe("a prompt", () => {
  scenario("shows thoughts and retries, and reports usage before its answer", function* () {
    const { backend, client, id } = yield* open({ capabilities: { session: { notices: {} } } })
    const again = retry({ attempt: 1, after: "2 seconds", failure: { code: "provider", message: "Overloaded" } })
    yield* backend.reply([again, thought("hm"), "yes", usage({ input: 7 })])
    const call = yield* client.submit(id, "Hi")
    yield* client.waitForUpdate(id, "notice")
    yield* TestClock.adjust("2 seconds")
    yield* call.response
    expect(timeline(client)).toEqual(["notice", "agent_thought_chunk", "yes", "usage_update", "end_turn"])
    expect(client.updates(id, "usage_update")).toMatchObject([{ used: 7, size: 1000 }])
  })

  scenario("is answered without the usage if reading it hangs or fails", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(usage({ input: 1 }), usage({ input: 1 }))
    const held = yield* backend.hold("usage")
    const call = yield* client.submit(id, "Hi")
    yield* held.reached
    yield* TestClock.adjust("1 second")
    yield* call.response
    yield* backend.fail("usage")
    yield* client.prompt(id, "Hi")
    expect(timeline(client)).toEqual(["end_turn", "end_turn"])
  })

  scenario("turns each failure into its stop reason or error, and the next one works", function* () {
    const { backend, client, id } = yield* open()
    const codes = ["output-limit", "content-filter", "provider", "auth"]
    yield* backend.reply(...codes.map((code) => failure(code, `No: ${code} sk-123`)))
    expect(yield* client.prompt(id, "a")).toEqual({ stopReason: "max_tokens" })
    expect(yield* client.prompt(id, "b")).toEqual({ stopReason: "refusal" })
    expect(yield* Effect.flip(client.prompt(id, "c"))).toMatchObject({
      code: -32603,
      message: "Internal error: No: provider sk-123",
      data: { errorName: "provider" },
    })
    const auth = yield* Effect.flip(client.prompt(id, "d"))
    expect([auth.code, auth.message]).toEqual([-32000, expect.not.stringContaining("sk-123")])
    expect(yield* client.prompt(id, "e")).toEqual(endTurn)
  })
})

describe("a permission request", () => {
  const refusals = {
    Reject: (ask) => ask.choose("reject_once"),
    "a cancelled outcome": (ask) => ask.respond({ outcome: { outcome: "cancelled" } }),
    "an unknown option": (ask) => ask.respond({ outcome: { outcome: "selected", optionId: "yes" } }),
    "an empty answer": (ask) => ask.respond(null),
    "an error": (ask) => ask.fail({ code: -32800, message: "Request cancelled" }),
  } satisfies Record<string, (ask: TestClient.Ask) => Effect.Effect<void>>

  for (const [name, refuse] of Object.entries(refusals)) {
    scenario(`is not approved by ${name}`, function* () {
      const { backend, client, id } = yield* open()
      yield* backend.reply(guarded)
      const call = yield* client.submit(id, "Hi")
      yield* refuse(yield* client.asked())
      expect(yield* call.response).toEqual(cancelled)
      expect(timeline(client).slice(-2)).toEqual(["tool failed", "cancelled"])
    })
  }

  scenario("is shown one at a time, and none follows a Reject", function* () {
    const { backend, client, id } = yield* open()
    const parallel: ScriptedBackend.Action = (step) =>
      Effect.forEach(
        ["a", "b", "c"],
        (action) => step.tool({ name: action }, (call) => Effect.as(call.permission({ action }), "done")),
        { concurrency: 3, discard: true },
      )
    yield* backend.reply(parallel)
    const asks = () => timeline(client).filter((entry) => entry === "session/request_permission").length
    const call = yield* client.submit(id, "Hi")
    yield* client.settle
    expect(asks()).toBe(1)
    yield* (yield* client.asked(1)).choose("allow_once")
    const second = yield* client.asked(2)
    yield* backend.link.pause
    yield* second.choose("reject_once")
    yield* client.settle
    yield* backend.link.resume
    expect([yield* call.response, asks()]).toEqual([cancelled, 2])
  })

  scenario("keeps its answer through a failure of the backend", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(guarded)
    yield* backend.fail("answer", { reason: "unavailable" })
    const call = yield* client.submit(id, "Hi")
    yield* (yield* client.asked()).choose("allow_once")
    yield* TestClock.adjust("1 second")
    expect(yield* call.response).toEqual(endTurn)
  })
})

describe("a question", () => {
  const ask = tool("ask", { question: { title: "Which?", fields: [{ key: "name", type: "string" }] } })

  scenario("goes to a client with forms, and its answer to the model", function* () {
    const { backend, client, id } = yield* open({ capabilities: { elicitation: { form: {} } } })
    yield* backend.reply(ask)
    const call = yield* client.submit(id, "Hi")
    yield* (yield* client.asked()).respond({ action: "accept", content: { name: "Ada" } })
    yield* call.response
    expect(JSON.stringify((yield* backend.requested(2)).history)).toContain("Ada")
  })

  scenario("is asked again if the backend refuses the answer, and at last dismissed", function* () {
    const { backend, client, id } = yield* open({ capabilities: { elicitation: { form: {} } } })
    yield* backend.reply(ask)
    yield* backend.fail("answer", { reason: "invalid", times: 3 })
    const call = yield* client.submit(id, "Hi")
    for (const count of [1, 2, 3]) {
      yield* (yield* client.asked(count)).respond({ action: "accept", content: { name: "Ada" } })
    }
    yield* call.response
    expect((yield* backend.called("answer", 4)).args.at(-1)).toMatchObject({ _tag: "Dismiss" })
  })

  scenario("does not hold up a client without them", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(ask)
    expect(yield* client.prompt(id, "Hi")).toEqual(endTurn)
    expect(timeline(client)).not.toContain("elicitation/create")
  })
})
