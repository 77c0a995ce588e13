import { Journal } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { askToRun, chat, codeOf, kinds, open, pass, replay, scenario, settle, startHost, states } from "./support.ts"

const cancelled = -32800

describe("a prompt", () => {
  scenario(
    "is answered when the model has it, and echoed under that id",
    function* () {
      const { backend, client, id } = yield* open()
      const admit = yield* backend.hold("admit")
      const held = ScriptedBackend.gate()
      yield* backend.reply(["Hi", held.wait, ScriptedBackend.usage({ input: 7, output: 2 })])
      const call = yield* client.submit(id, "Hello")
      yield* Effect.andThen(admit.reached, client.settle)
      expect([call.answered(), chat(client, id), states(client, id)]).toEqual([false, [], ["running"]])
      yield* admit.open
      const { messageId } = yield* call.response
      expect(client.messages(id)[0]).toEqual({ role: "user", messageId, text: "Hello" })
      yield* held.open
      expect(yield* client.idleAfter(id, messageId)).toMatchObject({
        stopReason: "end_turn",
        usage: { totalTokens: 9 },
      })
      expect(kinds(client).slice(-2)).toEqual(["usage_update", "state_update"])
    },
    { usage: { contextSize: 1000 } },
  )

  scenario("takes text, images, resources and links, and the same text twice is two messages", function* () {
    const { client, id, run } = yield* open()
    const blocks = [
      { type: "text", text: "Look" },
      { type: "image", mimeType: "image/png", data: "AAAA" },
      { type: "resource", resource: { uri: "file:///a", text: "a" } },
      { type: "resource_link", uri: "file:///b", name: "b" },
    ] as const
    const [first, second] = [yield* run(blocks), yield* run(blocks)]
    expect(first.messageId).not.toBe(second.messageId)
    expect(client.updates(id, "user_message").map(({ content }) => content)).toEqual([blocks, blocks])
    expect(states(client, id)).toEqual(["running", "end_turn", "running", "end_turn"])
  })

  scenario("that is malformed is refused, and leaves no trace", function* () {
    const { client, id, inputs, run } = yield* open()
    const text = [{ type: "text", text: "Hi" }]
    for (const params of [
      { prompt: [] },
      { prompt: [{ type: "text", text: " \n" }] },
      { prompt: [...text, { type: "_unknown" }] },
      { prompt: [...text, { type: "audio", mimeType: "audio/wav", data: "AAAA" }] },
      { prompt: [{ type: "resource", resource: { uri: "file:///a" } }] },
      ...["", "k".repeat(256), 42].map((idempotencyKey) => ({ prompt: text, idempotencyKey })),
    ]) {
      expect(yield* codeOf(client.request("session/prompt", { sessionId: id, ...params }))).toBe(-32602)
    }
    expect([chat(client, id), states(client, id), yield* inputs]).toEqual([[], [], []])
    for (const _meta of [{ "com.example/a": 1 }, "no object"]) {
      yield* client.request("session/prompt", { sessionId: id, prompt: text, _meta })
    }
    expect((yield* run("Fine")).stopReason).toBe("end_turn")
  })

  scenario("that the backend refuses gets the error, and is not echoed", function* () {
    const { backend, client, id, run } = yield* open()
    yield* backend.fail("admit", { message: "The disk\n  is full." })
    expect((yield* Effect.flip(client.prompt(id, "Hello", "key"))).message).toContain("The disk is full.")
    expect([chat(client, id), states(client, id)]).toEqual([[], ["running", "error"]])
    yield* run("Hello", "key")
    expect(chat(client, id)).toEqual(["> Hello", "ok"])
  })
})

describe("during work", () => {
  scenario("a prompt steers the turn, and is answered when the model reads it", function* () {
    const { busy, client, id, inputs } = yield* open()
    const turn = yield* busy()
    const steer = yield* client.submit(id, "Use tabs")
    yield* client.settle
    expect(steer.answered()).toBe(false)
    yield* turn.finish
    yield* client.idleAfter(id, (yield* steer.response).messageId)
    expect(yield* inputs).toEqual(["working", "Use tabs"])
    expect(chat(client, id)).toEqual(["> working", "working", "> Use tabs", "ok"])
    expect(states(client, id)).toEqual(["running", "end_turn"])
  })

  scenario("a command waits its turn, and later prompts keep their order", function* () {
    const { busy, client, id } = yield* open()
    const turn = yield* busy()
    const [command, later] = [yield* client.submit(id, "/rounds 1"), yield* client.submit(id, "later")]
    yield* client.settle
    expect([command.answered(), later.answered()]).toEqual([false, false])
    yield* turn.finish
    yield* client.idleAfter(id, (yield* later.response).messageId)
    expect(chat(client, id)).toEqual(["> working", "working", "> /rounds 1", "ok", "> later", "ok"])
    expect(states(client, id)).toEqual(["running", "end_turn", "running", "end_turn", "running", "end_turn"])
  })

  scenario("a steer that a failed turn never read starts the next", function* () {
    const { backend, client, id } = yield* open()
    const held = ScriptedBackend.gate()
    yield* backend.reply([held.wait, ScriptedBackend.failure("model", "Overloaded")])
    yield* client.prompt(id, "First")
    const steers = [yield* client.submit(id, "Second"), yield* client.submit(id, "Third")]
    yield* Effect.andThen(client.settle, held.open)
    yield* Effect.forEach(steers, ({ response }) => response)
    yield* client.settle
    expect(chat(client, id).filter((line) => line.startsWith(">"))).toEqual(["> First", "> Second", "> Third"])
    expect(states(client, id).at(-1)).toBe("end_turn")
  })

  scenario("a steer behind a prompt that never arrives is sent by itself", function* () {
    const { backend, client, id } = yield* open()
    const barrier = yield* backend.hold("barrier")
    yield* backend.fail("admit", { reason: "uncertain", times: Infinity })
    const [first, steer] = [yield* client.submit(id, "First"), yield* client.submit(id, "Second")]
    yield* Effect.all([client.settle, pass("10 seconds")])
    yield* Effect.all([barrier.reached, backend.heal, barrier.open])
    yield* client.idleAfter(id, (yield* steer.response).messageId)
    expect([yield* codeOf(first.response), chat(client, id)]).toEqual([-32603, ["> Second", "ok"]])
  })

  scenario("Cancel refuses what is not in, spares a later prompt, and ends in cancelled", function* () {
    const { busy, client, id, inputs } = yield* open()
    const turn = yield* busy()
    const held = [yield* client.submit(id, "steer"), yield* client.submit(id, "/rounds 1")]
    yield* client.notify("session/cancel", { sessionId: id, _meta: {} })
    const later = yield* client.submit(id, "later")
    expect(yield* Effect.forEach(held, ({ response }) => codeOf(response))).toEqual([cancelled, cancelled])
    expect((yield* turn.idle).stopReason).toBe("cancelled")
    expect((yield* client.idleAfter(id, (yield* later.response).messageId)).stopReason).toBe("end_turn")
    expect(yield* inputs).toEqual(["working", "later"])

    const before = client.frames.length
    yield* Effect.all([client.cancel(id), client.cancel("unknown"), client.settle])
    expect(kinds(client, before)).toEqual([])
  })

  scenario("$/cancel_request withdraws a prompt that is not in, and stops no work", function* () {
    const { busy, client, id, inputs } = yield* open()
    const turn = yield* busy()
    const held = [yield* client.submit(id, "steer"), yield* client.submit(id, "/rounds 1")]
    for (const call of held) {
      yield* call.cancel
      expect(yield* codeOf(call.response)).toBe(cancelled)
    }
    for (const requestId of [1, 3, 999]) yield* client.notify("$/cancel_request", { requestId })
    yield* turn.finish
    expect((yield* turn.idle).stopReason).toBe("end_turn")
    expect([yield* inputs, chat(client, id)]).toEqual([["working"], ["> working", "working"]])
  })
})

describe("a repeated idempotencyKey", () => {
  scenario("gives the first id and runs nothing, for a prompt, a steer and a command", function* () {
    const { busy, client, id, inputs, run } = yield* open()
    const first = yield* run("Hello", "secret-1")
    const command = yield* run("/rounds 1", "secret-2")
    const turn = yield* busy()
    const steers = [yield* client.submit(id, "steer", "secret-3"), yield* client.submit(id, "steer", "secret-3")]
    expect(yield* client.prompt(id, "Something else", "secret-1")).toEqual({ messageId: first.messageId })
    expect(yield* client.prompt(id, "/rounds 1", "secret-2")).toEqual({ messageId: command.messageId })
    yield* turn.finish
    const [steer, again] = yield* Effect.forEach(steers, ({ response }) => response)
    yield* turn.idle
    expect([again, yield* client.prompt(id, "steer", "secret-3")]).toEqual([steer, steer])
    expect(yield* inputs).toEqual(["Hello", "round 1", "working", "steer"])
    yield* client.resumeSession(id, replay)
    expect(JSON.stringify(client.frames.filter(({ from }) => from === "agent"))).not.toContain("secret")
  })

  scenario("is withdrawn by either request, and is then unused", function* () {
    const { busy, client, id, run } = yield* open()
    const turn = yield* busy()
    const calls = [yield* client.submit(id, "/rounds 1", "key"), yield* client.submit(id, "/rounds 1", "key")]
    yield* calls[1]!.cancel
    expect(yield* Effect.forEach(calls, ({ response }) => codeOf(response))).toEqual([cancelled, cancelled])
    yield* Effect.andThen(turn.finish, turn.idle)
    expect((yield* run("/rounds 1", "key")).stopReason).toBe("end_turn")
  })

  scenario("is known after a restart, with or without a replay", function* () {
    const { busy, client, id, inputs, quit, run } = yield* open()
    const sent = [
      ["Hello", "a"],
      ["/rounds 1", "b"],
      ["steer", "c"],
      ["/undo", "d"],
    ] as const
    const ids = [(yield* run(...sent[0])).messageId, (yield* run(...sent[1])).messageId]
    const turn = yield* busy()
    const steer = yield* client.submit(id, ...sent[2])
    yield* Effect.all([client.settle, turn.finish, turn.idle])
    yield* run("To be undone")
    ids.push((yield* steer.response).messageId, (yield* run(...sent[3])).messageId)
    const before = yield* inputs
    yield* quit

    for (const how of [{}, replay]) {
      const host = yield* startHost()
      const next = yield* host.connect()
      yield* next.resumeSession(id, how)
      const from = next.frames.length
      for (const [index, [text, key]] of sent.entries()) {
        expect(yield* next.prompt(id, text, key)).toEqual({ messageId: ids[index] })
      }
      yield* next.settle
      expect(kinds(next, from).filter((kind) => kind !== "available_commands_update")).toEqual(sent.map(() => "answer"))
      if (how === replay)
        expect(next.messages(id).map(({ messageId }) => messageId)).toEqual(expect.arrayContaining(ids.slice(0, 3)))
      yield* host.quit
    }
    expect(yield* inputs).toEqual(before)
  })

  scenario("is a new one in another session, a fork included", function* () {
    const { client, id, inputs, run } = yield* open()
    yield* run("Hello", "key")
    const fork = yield* client.request<{ sessionId: string }>("session/fork", { sessionId: id, cwd: "/project" })
    for (const other of [fork.sessionId, yield* client.newSession()]) {
      yield* client.idleAfter(other, (yield* client.prompt(other, "Hello", "key")).messageId)
    }
    expect(yield* inputs).toEqual(["Hello", "Hello", "Hello"])
  })

  scenario("keeps its place before a Cancel and a later prompt, while the history is read", function* () {
    const { backend, client, connect, id, inputs } = yield* open()
    yield* client.disconnect
    const next = yield* connect()
    yield* next.resumeSession(id)
    const read = yield* backend.hold("snapshot")
    const stopped = yield* next.submit(id, "stopped", "a")
    yield* next.cancel(id)
    const calls = [yield* next.submit(id, "first", "b"), yield* next.submit(id, "second")]
    yield* read.open
    expect(yield* codeOf(stopped.response)).toBe(cancelled)
    yield* Effect.all([...calls.map(({ response }) => response), next.settle])
    expect((yield* inputs).join("+")).toBe("first+second")
  })

  scenario("of a command that is no turn is stored in version 1, until the session is deleted", function* () {
    const { client, id, inHost, run } = yield* open()
    const journal = yield* inHost(Journal.Journal)
    const { messageId } = yield* run("/status", "key")
    expect(yield* journal.read(id, "local-commands")).toEqual({ version: 1, turnIds: [messageId] })
    yield* journal.write(id, "local-commands", { version: 2 })
    expect((yield* Effect.flip(client.prompt(id, "/undo", "other"))).message).toContain("local-commands")
    yield* client.request("session/delete", { sessionId: id })
    expect(yield* journal.read(id, "local-commands")).toBeUndefined()
  })
})

describe("the state", () => {
  scenario("is one span of running for a command, through its gaps and its waits for the user", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply("One", askToRun, "Two", "Three")
    const { messageId } = yield* client.prompt(id, "/rounds 3")
    yield* pass("10 minutes")
    const ask = yield* client.asked()
    expect(states(client, id)).toEqual(["running", "requires_action"])
    yield* ask.choose("allow_once")
    yield* pass("10 minutes")
    yield* client.idleAfter(id, messageId)
    expect(states(client, id)).toEqual(["running", "requires_action", "running", "end_turn"])
    expect(chat(client, id)).toEqual(["> /rounds 3", "One", "Two", "Three"])
  })

  scenario("is cancelled for a command that is stopped in a gap", function* () {
    const { client, id } = yield* open()
    const { messageId } = yield* client.prompt(id, "/rounds 2")
    yield* Effect.andThen(settle, client.cancel(id))
    expect((yield* client.idleAfter(id, messageId)).stopReason).toBe("cancelled")
  })

  scenario("gives the true reason for a failure, a limit and a refusal", function* () {
    const { backend, run } = yield* open()
    const reasons = {
      model: { stopReason: "error", error: { code: -32603, message: expect.stringContaining("sk-key") } },
      auth: { stopReason: "error", error: { code: -32000, message: expect.not.stringContaining("sk-key") } },
      "output-limit": { stopReason: "max_tokens" },
      "content-filter": { stopReason: "refusal" },
    }
    for (const [code, reason] of Object.entries(reasons)) {
      yield* backend.reply(ScriptedBackend.failure(code, "Bad sk-key"))
      expect(yield* run("Go")).toMatchObject(reason)
    }
  })

  scenario("is not cancelled when a budget ends the work", function* () {
    const { backend, client, id, run } = yield* open()
    yield* run("/budget 10 tokens")
    yield* backend.reply([ScriptedBackend.usage({ input: 50 }), ScriptedBackend.tool("read")], Effect.never)
    expect((yield* run("Go")).stopReason).toBe("max_tokens")
    expect((yield* Effect.flip(client.prompt(id, "More"))).data).toEqual({ reason: "blocked" })
    yield* run("/budget off tokens")
    yield* run("/budget 1m")
    yield* backend.reply(Effect.never)
    const { messageId } = yield* client.prompt(id, "Go")
    yield* pass("1 minute")
    expect(yield* client.idleAfter(id, messageId)).toMatchObject({
      stopReason: "error",
      error: { data: { errorName: "budget" } },
    })
  })

  scenario("is reported for wakes, loop rounds and goal rounds, with no prompt open", function* () {
    const { backend, client, id, run } = yield* open()
    const since = (from: number) => states(client, id).slice(from)
    yield* backend.reply(ScriptedBackend.failure("model", "Overloaded"))
    yield* Effect.andThen(backend.wake(id, "The build is done"), settle)
    expect([since(0), chat(client, id)]).toEqual([["running", "error"], []])

    yield* run("/loop 5m --times 3 check")
    yield* settle
    const beforeRounds = since(0).length
    yield* Effect.all([pass("5 minutes"), pass("5 minutes")])
    expect(since(beforeRounds)).toEqual(["running", "end_turn", "running", "end_turn"])

    const beforeGoal = since(0).length
    yield* backend.reply([askToRun])
    yield* client.request("_session/goal", { sessionId: id, action: "set", objective: "Ship it" })
    yield* Effect.all([client.asked(), client.settle, client.cancel(id), settle])
    expect(since(beforeGoal)).toEqual(["running", "requires_action", "running", "cancelled"])
  })

  scenario("goes through running for a command that calls no model, unless work goes on", function* () {
    const { busy, client, id, run } = yield* open()
    yield* run("/status")
    expect([states(client, id), chat(client, id)[0]]).toEqual([["running", "end_turn"], "> /status"])
    const turn = yield* busy()
    yield* Effect.andThen(client.prompt(id, "/status"), client.settle)
    expect(states(client, id).slice(2)).toEqual(["running"])
    yield* client.prompt(id, "/stop")
    expect((yield* turn.idle).stopReason).toBe("cancelled")
  })

  scenario("stays running while another call can go on", function* () {
    const { backend, client, id } = yield* open()
    const other = ScriptedBackend.gate()
    yield* backend.reply((step) => {
      const reading = step.tool({ name: "read" }, () => Effect.as(other.wait, "read"))
      const asking = step.tool({ name: "shell" }, (call) => Effect.as(call.permission({ action: "shell" }), "ran"))
      return Effect.as(Effect.all([reading, asking], { concurrency: 2 }), "continue" as const)
    })
    const { messageId } = yield* client.prompt(id, "Go")
    const ask = yield* client.asked()
    yield* client.settle
    expect(states(client, id)).toEqual(["running"])
    yield* Effect.andThen(other.open, client.settle)
    expect(states(client, id)).toEqual(["running", "requires_action"])
    yield* Effect.andThen(ask.choose("allow_once"), client.idleAfter(id, messageId))
  })
})

describe("a permission request", () => {
  scenario("has a title and its call, and is withdrawn by Cancel", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(askToRun)
    const { messageId } = yield* client.prompt(id, "Go")
    const ask = yield* client.asked()
    const { toolCallId } = client.updates(id, "tool_call_update")[0]!
    expect(ask.params).toMatchObject({ title: "shell make", subject: { type: "tool_call", toolCall: { toolCallId } } })
    const optionIds = Object(ask.params).options.map(({ optionId }: { optionId: string }) => optionId)
    expect(optionIds).toEqual([...new Set(optionIds)])
    yield* client.cancel(id)
    expect((yield* client.idleAfter(id, messageId)).stopReason).toBe("cancelled")
    expect([ask.state(), client.updates(id, "tool_call_update").at(-1)?.status]).toEqual(["withdrawn", "cancelled"])
    const before = client.frames.length
    yield* Effect.andThen(ask.choose("allow_once"), client.settle)
    expect(kinds(client, before)).toEqual([])
  })

  scenario("is approved by nothing but an option that allows", function* () {
    const { backend, client, id } = yield* open()
    const outcomes = [
      { outcome: "cancelled" },
      { outcome: "selected", optionId: "never offered" },
      { outcome: "_custom" },
    ]
    for (const [index, outcome] of outcomes.entries()) {
      yield* backend.reply(askToRun)
      const { messageId } = yield* client.prompt(id, "Go")
      yield* (yield* client.asked(index + 1)).respond({ outcome })
      expect((yield* client.idleAfter(id, messageId)).stopReason).toBe("cancelled")
      expect(client.updates(id, "tool_call_update").at(-1)?.status).toBe("failed")
    }
  })

  scenario("for an answer is a form, only for a client that has forms", function* () {
    const { backend, client, connect, id, run } = yield* open()
    const question = ScriptedBackend.tool("ask", {
      question: { title: "Name?", fields: [{ key: "name", type: "string" }] },
    })
    yield* backend.reply(question, "Done", question)
    yield* run("Go")
    expect(kinds(client)).not.toContain("elicitation/create")
    expect(client.updates(id, "notice")).toHaveLength(1)

    const forms = yield* connect({ capabilities: { elicitation: { form: {} } } })
    const other = yield* forms.newSession()
    const { messageId } = yield* forms.prompt(other, "Go")
    yield* (yield* forms.asked()).respond({ action: "accept", content: { name: "Ada" } })
    yield* forms.idleAfter(other, messageId)
    expect(states(forms, other)).toEqual(["running", "requires_action", "running", "end_turn"])
    expect(JSON.stringify(forms.updates(other, "tool_call_update").at(-1))).toContain("Ada")
  })

  scenario("for a secret is not shown, even to a client that has forms", function* () {
    const { backend, connect } = yield* open()
    const question = { title: "Payment", fields: [{ key: "card", type: "string", title: "Card number" }] } as const
    yield* backend.reply(ScriptedBackend.tool("ask", { question }), "Done")
    const forms = yield* connect({ capabilities: { elicitation: { form: {} } } })
    const id = yield* forms.newSession()
    yield* forms.idleAfter(id, (yield* forms.prompt(id, "Go")).messageId)
    expect(kinds(forms)).not.toContain("elicitation/create")
    expect(forms.updates(id, "notice")).toMatchObject([{ title: "A question could not be shown" }])
  })
})
