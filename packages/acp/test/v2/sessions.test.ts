import type { AcpAgent } from "@acp-lifetime/acp"
import { Backend } from "@acp-lifetime/core"
import { ScriptedBackend, TestClient } from "@acp-lifetime/testing"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import { describe, expect } from "@effect/vitest"
import { Context, Effect } from "effect"
import { askToRun, chat, codeOf, kinds, open, replay, scenario, settle, startHost, states } from "./support.ts"

const info = { name: "editor", version: "1" }
const cwd = "/project"

describe("initialize", () => {
  /** The test client has initialized with v1, and made no other request. So each further `initialize` counts as the first. */
  const negotiating = Effect.fnUntraced(function* () {
    const client = yield* (yield* startHost()).inHost(TestClient.make())
    const initialize = (params: object) => client.request<Record<string, unknown>>("initialize", params)
    const versionFor = (params: object) => Effect.map(initialize(params), ({ protocolVersion }) => protocolVersion)
    return { client, initialize, versionFor }
  })

  scenario("picks the highest version that was asked for, until another request is made", function* () {
    const { client, initialize, versionFor } = yield* negotiating()
    expect(yield* initialize({ protocolVersion: 2, info })).toMatchObject({
      protocolVersion: 2,
      info: { name: "acp-lifetime" },
    })
    expect(yield* versionFor({ protocolVersion: 65535, capabilities: 42 })).toBe(2)
    expect(yield* initialize({ protocolVersion: 1 })).toEqual(client.initialized)
    expect(yield* versionFor({ protocolVersion: 0 })).toBe(1)
    expect(yield* versionFor({ protocolVersion: 2, info: { ...info, later: 1 }, capabilities: { later: {} } })).toBe(2)
    expect(yield* codeOf(client.request("_unknown"))).toBe(-32601)
    for (const protocolVersion of [1, 2]) expect(yield* codeOf(initialize({ protocolVersion, info }))).toBeLessThan(0)
    expect(yield* codeOf(initialize({ protocolVersion: 2, info }))).toBe(-32600)
    expect(kinds(client).filter((kind) => kind !== "answer")).toEqual([])
  })

  scenario("refuses a malformed version, and then takes a good one", function* () {
    const { initialize, versionFor } = yield* negotiating()
    for (const protocolVersion of [undefined, null, "2", -1, 65536]) {
      expect(yield* codeOf(initialize({ protocolVersion, info }))).toBe(-32602)
    }
    expect(yield* codeOf(initialize({ protocolVersion: 2 }))).toBe(-32602)
    expect(yield* versionFor({ protocolVersion: 2, info })).toBe(2)
    expect(yield* codeOf(initialize({}))).toBe(-32602)
  })

  scenario("advertises what the backend can do, and the rest is not found", function* () {
    const { client, id, run } = yield* Effect.updateContext(
      open(),
      (all: Context.Context<Effect.Services<ReturnType<typeof open>>>) =>
        Context.omit(Backend.BackendHistory, Backend.BackendSessions)(all) as typeof all,
    )
    expect(client.initialized.capabilities).toEqual({
      session: { prompt: { image: {}, embeddedContext: {} }, delete: {} },
    })
    const unserved = [
      "session/fork",
      "session/load",
      "session/archive",
      "providers/list",
      "auth/logout",
      "_session/steering",
    ]
    for (const method of unserved) expect(yield* codeOf(client.request(method, { sessionId: id, cwd }))).toBe(-32601)
    for (const method of ["_unknown", "$/unknown", "mcp/message"]) yield* client.notify(method, {})
    expect(yield* client.request("session/list", {})).toEqual({
      sessions: [expect.objectContaining({ sessionId: id, cwd })],
    })
    expect((yield* run("Hello")).stopReason).toBe("end_turn")
  })

  scenario("lists the ways to log in, and a logout holds until the next login", function* () {
    const authMethods: AcpAgent.Options["authMethods"] = () => [
      { id: "key", name: "A key" },
      { id: "tty", name: "In a terminal", type: "terminal", args: ["--login"], env: { A: "b" } },
    ]
    const { client, connect, id, run } = yield* open({ agent: { authMethods } })
    expect(client.initialized.authMethods).toEqual([{ type: "agent", methodId: "key", name: "A key" }])
    const withTerminal = yield* connect({ capabilities: { auth: { terminal: {} } } })
    expect(withTerminal.initialized.authMethods?.[1]).toMatchObject({
      type: "terminal",
      args: ["--login"],
      env: [{ name: "A", value: "b" }],
    })
    for (const methodId of ["tty", "unknown"])
      expect(yield* codeOf(withTerminal.request("auth/login", { methodId }))).toBe(-32602)

    yield* client.request("auth/logout", {})
    expect([yield* codeOf(client.newSession()), yield* codeOf(client.prompt(id, "Hello"))]).toEqual([-32000, -32000])
    yield* withTerminal.newSession()
    yield* client.request("auth/login", { methodId: "key" })
    expect((yield* run("Hello")).stopReason).toBe("end_turn")
  })
})

const choices = ["a", "b"].map((value) => ({ value, name: value }))
const options = [{ id: "model", name: "Model", category: "model", value: "a", choices } as const]

describe("a session", () => {
  scenario(
    "has its options and commands in the answer that opens it",
    function* () {
      const client = yield* (yield* startHost()).connect()
      const made = yield* client.request<V2.NewSessionResponse>("session/new", { cwd })
      const { sessionId, ...catalog } = made
      expect(kinds(client).slice(0, 2)).toEqual(["answer", "answer"])
      expect(made.configOptions).toEqual([
        { configId: "model", name: "Model", category: "model", type: "select", currentValue: "a", options: choices },
      ])
      expect(made.availableCommands).toContainEqual({
        type: "command",
        name: "rounds",
        description: "",
        input: { type: "text", hint: "how many" },
      })
      expect(JSON.stringify(made)).not.toContain("two words")
      expect(yield* client.resumeSession(sessionId)).toEqual(catalog)
      expect(yield* client.request("session/fork", { sessionId, cwd })).toMatchObject(catalog)
      expect(yield* client.newSession({ mcpServers: [] })).not.toBe(sessionId)
    },
    { options, commands: [{ name: "two words", execute: () => Effect.void }] },
  )

  scenario(
    "changes an option for all its clients, and a bad change for none",
    function* () {
      const { client, connect, id } = yield* open()
      const other = yield* connect()
      yield* other.resumeSession(id)
      const set = (params: object) =>
        client.request("session/set_config_option", { sessionId: id, configId: "model", type: "id", ...params })
      for (const bad of [
        { configId: "x", value: "b" },
        { value: "x" },
        { type: "boolean", value: true },
        { type: "_x", value: "b" },
      ]) {
        expect(yield* codeOf(set(bad))).toBe(-32602)
      }
      expect(yield* client.resumeSession(id)).toMatchObject({ configOptions: [{ currentValue: "a" }] })
      const changed = { configOptions: [{ configId: "model", currentValue: "b" }] }
      expect(yield* set({ value: "b" })).toMatchObject(changed)
      expect(client.updates(id, "config_option_update")).toMatchObject([changed])
      expect(yield* other.waitForUpdate(id, "config_option_update")).toMatchObject(changed)
    },
    { options },
  )

  scenario("takes absolute directories, and the MCP servers that were advertised", function* () {
    const attached: Array<unknown> = []
    const attach = (_: unknown, workspace: unknown) => Effect.sync(() => void attached.push(workspace))
    const { client, id } = yield* open({ services: Context.make(Backend.BackendWorkspace, { attach }) })
    expect(client.initialized.capabilities?.session).toMatchObject({
      mcp: { stdio: {}, http: {} },
      additionalDirectories: {},
    })
    const stdio = { type: "stdio", name: "a", command: "/bin/a", env: [{ name: "KEY", value: "canary" }] } as const
    const workspace = {
      additionalDirectories: ["/lib"],
      mcpServers: [
        { ...stdio, env: [...stdio.env] },
        { type: "http" as const, name: "b", url: "http://127.0.0.1/b" },
      ],
    }
    yield* client.newSession(workspace)
    yield* client.resumeSession(id, workspace)
    const expected = {
      additionalDirectories: ["/lib"],
      mcpServers: [
        { _tag: "Stdio", args: [], env: { KEY: "canary" } },
        { _tag: "Http", headers: {} },
      ],
    }
    expect(attached.slice(1)).toMatchObject([expected, expected])
    for (const bad of [
      { cwd: "project" },
      { systemPrompt: { mode: "append", content: [{ type: "text", text: "Be brief." }] } },
      { additionalDirectories: ["lib"] },
      { mcpServers: [stdio, stdio] },
      ...["sse", "acp", "_other"].map((type) => ({
        mcpServers: [{ type, name: "c", url: "http://127.0.0.1/c", serverId: "c" }],
      })),
    ]) {
      expect(yield* codeOf(client.request("session/new", { cwd, ...bad }))).toBe(-32602)
    }
    expect(JSON.stringify(client.frames.filter(({ from }) => from === "agent"))).not.toContain("canary")
  })

  scenario("is listed by its directory, until it is deleted", function* () {
    const { client, id } = yield* open()
    const list = (params: object) => client.request<V2.ListSessionsResponse>("session/list", params)
    yield* client.newSession({ cwd: "/project/sub" })
    expect((yield* list({})).sessions).toHaveLength(2)
    expect((yield* list({ cwd })).sessions).toMatchObject([{ sessionId: id, cwd }])
    expect(yield* list({ cwd: "/elsewhere" })).toEqual({ sessions: [] })
    for (const bad of [{ cwd: "project" }, { cursor: "_never issued" }, { archived: "only" }])
      expect(yield* codeOf(list(bad))).toBe(-32602)
    for (const sessionId of [id, id, "unknown"])
      expect(yield* client.request("session/delete", { sessionId })).toEqual({})
    expect((yield* list({ cwd })).sessions).toEqual([])
    expect(yield* Effect.flip(client.resumeSession(id))).toMatchObject({ code: -32002, data: { sessionId: id } })
  })

  scenario("that is unknown or closed is not found", function* () {
    const { client, id } = yield* open()
    for (const sessionId of [id, id, "unknown"])
      expect(yield* client.request("session/close", { sessionId })).toEqual({})
    const params = {
      cwd,
      prompt: [{ type: "text", text: "Hi" }],
      configId: "a",
      type: "id",
      value: "b",
      terminalId: "t",
      toolCallId: "c",
    }
    const onOpen = ["session/prompt", "session/set_config_option", "terminal/cancel", "tool_call/cancel"]
    for (const [sessionId, methods] of [
      [id, onOpen],
      ["unknown", [...onOpen, "session/resume", "session/fork"]],
    ] as const) {
      for (const method of methods) {
        expect(yield* Effect.flip(client.request(method, { sessionId, ...params }))).toMatchObject({
          code: -32002,
          data: { sessionId },
        })
      }
    }
  })

  for (const method of ["session/close", "session/delete"]) {
    scenario(`ends its work, its requests and its held prompts before the answer to ${method}`, function* () {
      const { backend, client, id } = yield* open()
      yield* backend.reply(askToRun)
      yield* client.prompt(id, "Go")
      const ask = yield* client.asked()
      const held = [yield* client.submit(id, "steer"), yield* client.submit(id, "/rounds 1")]
      yield* client.request(method, { sessionId: id })
      expect([states(client, id).at(-1), ask.state()]).toEqual(["cancelled", "withdrawn"])
      expect(yield* Effect.forEach(held, ({ response }) => codeOf(response))).toEqual([-32800, -32800])
      expect((yield* backend.called("interrupt")).args).toContainEqual({ background: true })
    })
  }

  scenario("keeps its work when a long-lived host closes it, but not the prompts that are not in", function* () {
    const { busy, client, id, inputs } = yield* open({
      agent: { onClose: "detach" },
      whenUnattended: "continue",
      shared: true,
    })
    const turn = yield* busy()
    const held = [yield* client.submit(id, "steer"), yield* client.submit(id, "/rounds 1")]
    yield* client.request("session/close", { sessionId: id })
    expect(yield* Effect.forEach(held, ({ response }) => codeOf(response))).toEqual([-32800, -32800])
    yield* client.resumeSession(id)
    expect(client.state(id)?.state).toBe("running")
    yield* turn.finish
    expect([(yield* turn.idle).stopReason, yield* inputs]).toEqual(["end_turn", ["working"]])
  })
})

describe("session/resume", () => {
  scenario("replays, and then sends replay_complete and the state", function* () {
    const { backend, client, connect, id, run } = yield* open()
    yield* backend.reply([ScriptedBackend.thought("Hm"), "One, ", "two", ScriptedBackend.tool("read")], "Three")
    yield* run("Count")
    yield* run("/rounds 1")
    yield* backend.emit({
      _tag: "RetryScheduled",
      sessionId: id,
      attempt: 1,
      at: 0,
      failure: { code: "x", message: "x" },
    })
    const live = client.messages(id)
    const anchors = client.updates(id, "cursor_update")
    for (const each of [client, yield* connect()]) {
      const from = each.frames.length
      yield* each.resumeSession(id, replay)
      const sent = kinds(each, from)
      expect(sent.slice(sent.indexOf("replay_complete"), sent.indexOf("answer"))).toEqual([
        "replay_complete",
        "session_info_update",
        "state_update",
      ])
      expect(sent.filter((kind) => kind === "state_update" || kind === "notice")).toEqual(["state_update"])
      expect(each.messages(id)).toEqual(live)
      expect(each.updates(id, "cursor_update").slice(-2)).toEqual(anchors)
    }
  })

  scenario("without replayFrom sends the state alone, and refuses any other start", function* () {
    const { client, connect, id, run } = yield* open()
    yield* run("Hello")
    for (const each of [client, yield* connect()]) {
      const from = each.frames.length
      yield* each.resumeSession(id, { replayFrom: null })
      expect(kinds(each, from).slice(0, 3)).toEqual(["session_info_update", "state_update", "answer"])
      expect(each.state(id)).toEqual({ sessionUpdate: "state_update", state: "idle", background: [] })
    }
    for (const replayFrom of [{ type: "_later" }, "start", {}, { type: 5 }]) {
      expect(yield* codeOf(client.request("session/resume", { sessionId: id, cwd, replayFrom }))).toBe(-32602)
    }
  })

  scenario("in the middle of work says so, and asks an open request again", function* () {
    const { backend, client, connect, id } = yield* open({ whenUnattended: "continue" })
    const held = ScriptedBackend.gate()
    yield* backend.reply(["So ", held.wait, "far", askToRun], "Done")
    const { messageId } = yield* client.prompt(id, "Go")
    yield* held.reached
    yield* client.resumeSession(id, replay)
    expect([client.state(id)?.state, client.text(id)]).toEqual(["running", "So "])
    yield* Effect.all([held.open, client.asked(), client.disconnect])

    const next = yield* connect()
    yield* next.resumeSession(id, replay)
    expect(states(next, id)).toEqual(["requires_action"])
    yield* (yield* next.asked()).choose("allow_once")
    yield* next.idleAfter(id, messageId)
    expect(chat(next, id)).toEqual(["> Go", "So far", "Done"])
  })
})

describe("what a turn shows", () => {
  scenario("is upserts: plans, compactions and notices need no opt-in, and no id is used twice", function* () {
    const { backend, client, id, run } = yield* open()
    const entries = [{ content: "Test", priority: "high", status: "pending" }]
    const planning = ScriptedBackend.tool("plan", { callId: "0", metadata: { acp: { plan: entries } } })
    const compacting: ScriptedBackend.Action = (step) =>
      Effect.all(
        [
          step.report({ _tag: "CompactionStarted", compactionId: "c", reason: "auto" }),
          step.report({ _tag: "CompactionEnded", summary: "Short" }),
        ],
        { discard: true },
      )
    yield* backend.reply(planning, [
      compacting,
      ScriptedBackend.retry({ attempt: 1, after: 0, failure: { code: "x", message: "Busy" } }),
      planning,
    ])
    yield* run("Go")
    const plan = { plan: { type: "items", planId: "plan", entries } }
    expect(client.updates(id, "plan_update")).toMatchObject([plan, plan])
    expect(client.updates(id, "compaction_update").map(({ status }) => status)).toEqual(["in_progress", "completed"])
    expect(client.updates(id, "notice")).toMatchObject([{ severity: "warning", description: "Busy" }])
    expect(new Set(client.updates(id, "tool_call_update").map(({ toolCallId }) => toolCallId)).size).toBe(2)

    for (const text of ["First", "Second"]) {
      yield* Effect.all([
        backend.emit({ _tag: "Remark", sessionId: id, text }),
        settle,
        client.resumeSession(id, replay),
      ])
    }
    expect(chat(client, id).slice(-2)).toEqual(["First", "Second"])
  })

  scenario("has a command's cursor before that command, though another message was echoed since", function* () {
    const { backend, client, id } = yield* open()
    const admit = yield* backend.hold("admit")
    const { messageId } = yield* client.prompt(id, "/rounds 1")
    yield* Effect.all([client.prompt(id, "/status"), client.settle, admit.open, client.idleAfter(id, messageId)])
    expect(client.updates(id, "cursor_update")).toMatchObject([{ anchor: { messageId, position: "before" } }])
  })

  scenario("has a cursor before each user message, at which the session forks", function* () {
    const { client, id, run } = yield* open()
    const ids = [(yield* run("One")).messageId, (yield* run("/rounds 1")).messageId]
    const cursors = client.updates(id, "cursor_update")
    expect(cursors).toMatchObject(
      ids.map((messageId) => ({
        capabilities: { fork: {} },
        anchor: { type: "user_message", messageId, position: "before" },
      })),
    )
    const fork = (cursorId: unknown) =>
      client.request<V2.ForkSessionResponse>("session/fork", { sessionId: id, cwd, cursorId })
    expect(yield* codeOf(fork("never announced"))).toBe(-32602)
    yield* run("/undo")
    expect(client.updates(id, "cursor_update").at(-1)).toMatchObject({
      cursorId: cursors[1]?.cursorId,
      capabilities: null,
    })
    yield* run("/redo")
    yield* client.request("session/close", { sessionId: id })
    const { sessionId } = yield* fork(cursors[1]?.cursorId)
    yield* client.idleAfter(sessionId, (yield* client.prompt(sessionId, "Two")).messageId)
    const forked = yield* (yield* startHost()).connect()
    yield* forked.resumeSession(sessionId, replay)
    expect(chat(forked, sessionId)).toEqual(["> One", "ok", "> Two", "ok"])
  })
})

scenario("a v1 and a v2 client share a session, and each sees all of it once", function* () {
  const { backend, client, connectV1, id } = yield* open({ shared: true })
  const v1 = yield* connectV1()
  yield* v1.loadSession(id)
  const held = ScriptedBackend.gate()
  yield* backend.reply(["A", held.wait], askToRun, "B", "C", Effect.never)
  const first = yield* v1.submit(id, "From v1")
  yield* held.reached
  const steer = yield* client.submit(id, "From v2")
  yield* Effect.all([client.settle, held.open, steer.response])
  const [asV1, asV2] = [yield* v1.asked(), yield* client.asked()]
  expect([Object.keys(Object(asV1.params)), Object.keys(Object(asV2.params))]).toEqual([
    ["sessionId", "toolCall", "options"],
    ["sessionId", "title", "options", "subject"],
  ])
  yield* asV1.choose("allow_once")
  expect([(yield* first.response).stopReason, asV2.state()]).toEqual(["end_turn", "withdrawn"])
  yield* client.idleAfter(id, (yield* client.prompt(id, "/rounds 1")).messageId)
  const stopped = yield* v1.submit(id, "Stop me")
  yield* Effect.all([backend.requested(5), client.cancel(id)])
  expect((yield* stopped.response).stopReason).toBe("cancelled")
  yield* client.settle

  expect(chat(client, id)).toEqual(["> From v1", "A", "> From v2", "B", "> /rounds 1", "C", "> Stop me"])
  expect(states(client, id)).toEqual([
    "running",
    "requires_action",
    "running",
    "end_turn",
    "running",
    "end_turn",
    "running",
    "cancelled",
  ])
  expect(v1.updates(id, "user_message_chunk").map(({ content }) => Object(content).text)).toEqual([
    "From v2",
    "/rounds 1",
  ])
  expect(v1.text(id)).toBe("ABC")
})
