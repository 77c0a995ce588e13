import { Backend } from "@acp-lifetime/core"
import { ScriptedBackend, type TestClient } from "@acp-lifetime/testing"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { cancelled, endTurn, open, scenario, text, timeline } from "./host.ts"

const { gate, retry, tool } = ScriptedBackend

const zed = { clientInfo: { name: "zed", version: "0.226.4" }, background: true }
const codeCompanion = { clientInfo: { name: "CodeCompanion.nvim", version: "1.0.0" }, background: true }
const another = { clientInfo: { name: "another", version: "1" }, background: true }

const pings = (client: TestClient.TestClient) =>
  client.frames.filter(({ method }) => method === "_acp-lifetime/ping").length

/** Opens a session, and answers the request that Zed is sent as Zed does. */
const openAs = Effect.fnUntraced(function* (options: TestClient.Options) {
  const host = yield* open(options)
  const answerPing = Effect.flatMap(
    Effect.suspend(() => host.client.asked(pings(host.client))),
    (ping) => ping.fail({ code: -32601, message: "Method not found" }),
  )
  yield* host.client.settle
  if (options.clientInfo === zed.clientInfo) yield* answerPing
  /** Starts a cycle that no prompt of this client's asked for. */
  const wake = Effect.flatMap(Backend.Backend, (backend) =>
    backend.admit({ sessionId: host.id, inputId: "elsewhere", turnId: "wake:1", content: [] }),
  )
  return { ...host, answerPing, wake }
})

describe("blank lines", () => {
  for (const [options, gap] of [
    [zed, "\n\n"],
    [codeCompanion, "\n\n"],
    [another, ""],
  ] as const) {
    scenario(`${options.clientInfo.name} gets ${JSON.stringify(gap)} between cycles, live and on load`, function* () {
      const { answerPing, backend, client, id, wake } = yield* openAs(options)
      yield* backend.reply("first", ["<", "a>"], "<b>", "<woken>")
      yield* client.prompt(id, "Hi")
      const loop = yield* client.submit(id, "/loop 2")
      yield* client.waitForText(id, "<a>")
      yield* client.settle
      yield* TestClock.adjust("10 minutes")
      yield* loop.response
      yield* wake
      yield* client.waitForText(id, "<woken>")
      const thread = `first<a>${gap}<b>${gap}<woken>`
      expect(client.text(id)).toBe(thread)

      yield* client.settle
      yield* client.loadSession(id)
      expect(client.text(id)).toBe(thread + thread)
      const typed = client.updates(id, "user_message_chunk").map(({ content }) => content)
      expect(typed).toEqual([...text("Hi"), ...text("/loop 2")])
      yield* client.settle
      if (options === zed) yield* answerPing
    })
  }

  scenario("a tool call between two messages needs none", function* () {
    const { backend, client, id } = yield* openAs(zed)
    yield* backend.reply(["before", tool("read")], "after")
    yield* client.prompt(id, "Hi")
    expect(client.text(id)).toBe("beforeafter")
  })
})

describe("Zed's command list", () => {
  scenario("is sent again once Zed has answered a request, and has a hint for each command", function* () {
    const { answerPing, client, id } = yield* openAs(zed)
    const lists = () => client.updates(id, "available_commands_update")
    yield* client.settle
    expect(lists()).toHaveLength(2)
    yield* client.loadSession(id)
    yield* client.settle
    expect(lists()).toHaveLength(3)
    yield* answerPing
    yield* client.settle
    expect([lists().length, pings(client)]).toEqual([4, 2])
    expect(lists()[3]?.availableCommands.filter(({ input }) => !input?.hint)).toEqual([])
  })

  scenario("is as it was for another client", function* () {
    const { client, id } = yield* openAs(another)
    const [list, ...more] = client.updates(id, "available_commands_update")
    expect([list?.availableCommands.find(({ name }) => name === "loop")?.input, more, pings(client)]).toEqual([
      undefined,
      [],
      0,
    ])
  })
})

describe("a turn without text", () => {
  const register = ({ commands }: Effect.Success<ReturnType<typeof open>>) =>
    commands.register({
      name: "goal",
      execute: ({ text }) => (text === "" ? Effect.fail(new Error("Usage: /goal <objective>")) : Effect.void),
    })

  for (const editor of [zed, codeCompanion]) {
    scenario(`gets a line in ${editor.clientInfo.name}`, function* () {
      const host = yield* openAs(editor)
      const { backend, client, id } = host
      yield* register(host)
      yield* backend.reply([], "Hello")
      for (const line of ["/goal", "/goal clear", "Say nothing", "Say hello"]) yield* client.prompt(id, line)
      expect(timeline(client).filter((each) => !each.startsWith("_"))).toEqual([
        "Could not run `/goal`. Usage: /goal <objective>",
        "end_turn",
        "Ran `/goal clear`.",
        "end_turn",
        "The model ended its turn without a reply.",
        "end_turn",
        "Hello",
        "end_turn",
      ])
    })
  }

  scenario("gets none in another client, and a usage error stays an error", function* () {
    const host = yield* openAs(another)
    yield* register(host)
    expect((yield* Effect.flip(host.client.prompt(host.id, "/goal"))).code).toBe(-32603)
    yield* host.client.prompt(host.id, "/goal clear")
    expect(timeline(host.client)).toEqual(["end_turn"])
  })
})

describe("CodeCompanion's prompts", () => {
  const context = text("Sharing `AGENTS.md`: be brief")

  scenario("a command after context runs, with the context apart from its arguments", function* () {
    const { client, commands, id } = yield* openAs(codeCompanion)
    const runs: Array<unknown> = []
    yield* commands.register({ name: "greet", execute: ({ text, attachments }) => void runs.push([text, attachments]) })
    yield* client.prompt(id, [...context, ...text("/greet bob")])
    expect(runs).toEqual([["bob", [{ _tag: "Text", text: "Sharing `AGENTS.md`: be brief", audience: "assistant" }]]])
  })

  scenario("another client's blocks are still one text", function* () {
    const { client, id, inputs, signals } = yield* openAs(another)
    yield* client.prompt(id, [...context, ...text("/loop 1")])
    expect([signals, yield* inputs]).toEqual([[], [["Sharing `AGENTS.md`: be brief\n/loop 1"]]])
  })

  scenario("cancelled messages that come again neither run nor reach the model twice", function* () {
    const { backend, client, id, inputs, signals } = yield* openAs(codeCompanion)
    const sent = [...context]
    for (const line of ["/loop", "wait"]) {
      const held = gate()
      yield* backend.reply([line, held.wait])
      sent.push(...text(line))
      const call = yield* client.submit(id, sent)
      yield* held.reached
      yield* client.cancel(id)
      expect(yield* call.response).toEqual(cancelled)
    }
    yield* client.prompt(id, [...sent, ...text("never mind")])
    expect(signals).toHaveLength(1)
    expect((yield* inputs).at(-1)).toEqual(["Sharing `AGENTS.md`: be brief\nnever mind"])
  })

  scenario("a cancelled command runs again only if the user typed it again", function* () {
    const { backend, client, id, signals } = yield* openAs(codeCompanion)
    const cancelLoop = Effect.gen(function* () {
      const held = gate()
      yield* backend.reply(["working", held.wait])
      const call = yield* client.submit(id, "/loop 1")
      yield* held.reached
      yield* client.cancel(id)
      yield* call.response
    })
    yield* cancelLoop
    yield* client.prompt(id, "/loop 1")
    expect([signals.length, timeline(client).at(-2)]).toEqual([1, expect.stringContaining("No new message")])
    yield* cancelLoop
    yield* client.prompt(id, [...text("/loop 1"), ...text("/loop 1")])
    expect(signals).toHaveLength(3)
  })
})

describe("a request that comes with no prompt open", () => {
  const asking = tool("shell", { permission: { action: "shell", resources: ["ls"] } })

  scenario("is put to CodeCompanion again under each prompt, until the user has answered", function* () {
    const { backend, client, id, wake } = yield* openAs(codeCompanion)
    yield* backend.reply(asking, "woken", "answer")
    yield* wake
    const ignored = yield* client.asked(1)
    // This prompt ends at once, and CodeCompanion then cancels what it was showing.
    yield* client.prompt(id, [])
    yield* (yield* client.asked(2)).respond({ outcome: { outcome: "cancelled" } })
    const call = yield* client.submit(id, "Hi")
    const again = yield* client.asked(3)
    expect([again.params, ignored.state()]).toEqual([ignored.params, "withdrawn"])
    yield* again.choose("allow_once")
    expect(yield* call.response).toMatchObject(endTurn)
    expect(client.text(id)).toMatch(/woken\n\nanswer$/)
  })

  scenario("is put to another client once", function* () {
    const { backend, client, id, wake } = yield* openAs(another)
    yield* backend.reply(asking, "woken", "answer")
    yield* wake
    const ask = yield* client.asked(1)
    const call = yield* client.submit(id, "Hi")
    yield* client.settle
    expect(ask.state()).toBe("open")
    yield* ask.choose("allow_once")
    yield* call.response
  })
})

describe("a question with choices", () => {
  const options = ["Red", "Green", "Blue"].map((label) => ({ value: label.toLowerCase(), label }))
  const fields = [
    { key: "one", type: "string", description: "Which colour?", options, custom: true },
    { key: "many", type: "multiselect", title: "Accents", options },
    { key: "dark", type: "boolean" },
  ] as const
  const asking = tool("question", { question: { title: "Theme", fields } })

  /** Picks the option of this name in the `count`th request after the ping, and returns that request's title. */
  const pick = Effect.fnUntraced(function* (client: TestClient.TestClient, count: number, name: string) {
    const ask = yield* client.asked(1 + count)
    const { toolCall, options } = ask.params as Acp.RequestPermissionRequest
    const optionId = options.find((option) => option.name === name)?.optionId
    yield* ask.respond({ outcome: { outcome: "selected", optionId } })
    return toolCall.title
  })

  scenario("is put to Zed as permission requests, one for each choice", function* () {
    const { backend, client, id } = yield* openAs(zed)
    yield* backend.reply(asking, "Done")
    const call = yield* client.submit(id, "Hi")
    const names = ["Green", "Blue", "Red", "Done", "No"]
    const titles = yield* Effect.forEach(names, (name, index) => pick(client, index + 1, name))
    yield* call.response
    expect(titles).toEqual(["Which colour?", "Accents", "Accents", "Accents", "Theme"])
    expect(client.updates(id, "tool_call_update").at(-1)?.content).toMatchObject([
      { content: { text: expect.stringContaining('{"one":"green","many":["blue","red"],"dark":false}') } },
    ])
  })

  scenario("ends the turn if Zed's user would rather write a message", function* () {
    const { backend, client, id } = yield* openAs(zed)
    yield* backend.reply(asking)
    const call = yield* client.submit(id, "Hi")
    yield* pick(client, 1, "Answer in a message instead")
    expect(yield* call.response).toEqual(cancelled)
  })

  scenario("gets a call of its own in Zed if no tool asks it", function* () {
    const { backend, client, id } = yield* openAs(zed)
    yield* backend.reply([(step) => Effect.asVoid(step.question({ title: "Theme", fields: [fields[0]] })), "Done"])
    const call = yield* client.submit(id, "Hi")
    yield* pick(client, 1, "Red")
    yield* call.response
    expect(timeline(client).slice(1, 4)).toEqual(["tool_call", "session/request_permission", "tool completed"])
  })

  for (const options of [codeCompanion, another]) {
    scenario(`is dismissed for ${options.clientInfo.name}, which may not show the options' names`, function* () {
      const { backend, client, id } = yield* openAs(options)
      yield* backend.reply(asking, "Done")
      expect(yield* client.prompt(id, "Hi")).toMatchObject(endTurn)
      expect(timeline(client)).not.toContain("session/request_permission")
    })
  }
})

describe("for every client", () => {
  scenario("an empty prompt calls no model", function* () {
    const { client, id, inputs, steer } = yield* open()
    for (const prompt of [[], text(""), [...text(" \r\n"), ...text("\u00a0")]]) {
      expect(yield* client.prompt(id, prompt)).toEqual(endTurn)
    }
    expect((yield* Effect.flip(steer(" "))).code).toBe(-32602)
    expect(yield* inputs).toEqual([])
  })

  for (const [capabilities, shown] of [
    [{}, "Retrying after a rate limit (attempt 2): Slow down\n\n"],
    [{ session: { notices: {} } }, "notice"],
  ] as const) {
    scenario(`a rate limit is shown while it lasts, as ${shown.trim()}`, function* () {
      const { backend, client, id } = yield* open({ capabilities })
      const failure = { code: "provider", message: "Slow down", details: { status: 429 } }
      yield* backend.reply([retry({ attempt: 2, after: "1 minute", failure }), "Done"])
      const call = yield* client.submit(id, "Hi")
      yield* client.settle
      expect(timeline(client)).toEqual([shown, expect.stringMatching(/^The agent waits until .+ to try again\./)])
      yield* TestClock.adjust("1 minute")
      yield* call.response
    })
  }
})
