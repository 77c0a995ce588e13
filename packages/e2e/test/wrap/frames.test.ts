/** Nothing is lost between an editor and a wrapped agent. The same exchange runs with and without the wrapper. */
import { expect, it } from "vitest"
import { choose, chunkOf, type Editor, RpcError } from "../../src/index.ts"
import { startWorld, type World } from "./support.ts"

const _meta = { "vendor/key": { nested: [1, "é"] } }
const sessionId = "the-session"
const modes = { currentModeId: "ask", availableModes: ["ask", "code"].map((id) => ({ id, name: id })) }
const configOptions = [{ id: "fast", name: "Fast", type: "boolean", currentValue: false, _meta }]
const commands = [{ name: "review", description: "Review", input: { hint: "what", _meta }, _meta }]

const updates = [
  { sessionUpdate: "agent_thought_chunk", messageId: "m0", content: { type: "text", text: "Hm." }, _meta },
  { ...chunkOf("One "), messageId: "m1" },
  { ...chunkOf("two."), messageId: "m1", _meta },
  { ...chunkOf(""), _meta },
  { sessionUpdate: "agent_message_chunk", content: { type: "image", mimeType: "image/png", data: "AAAA" } },
  { sessionUpdate: "plan", entries: [{ content: "Edit", priority: "high", status: "pending", _meta }] },
  {
    sessionUpdate: "tool_call",
    toolCallId: "c",
    title: "Edit",
    kind: "edit",
    locations: [{ path: "/a", line: 3 }],
    _meta,
  },
  {
    sessionUpdate: "tool_call_update",
    toolCallId: "c",
    content: [{ type: "diff", path: "/a", oldText: "x", newText: "y" }],
  },
  { sessionUpdate: "tool_call_update", toolCallId: "c", status: "completed", rawOutput: { any: ["thing"] } },
  { sessionUpdate: "current_mode_update", currentModeId: "code" },
  { sessionUpdate: "config_option_update", configOptions },
  { sessionUpdate: "usage_update", used: 5, size: 10, cost: { amount: 1, currency: "EUR" } },
  { sessionUpdate: "session_info_update", title: "A title" },
  { sessionUpdate: "a_kind_of_tomorrow", anything: { at: "all" } },
]

const requestsToEditor = {
  "fs/read_text_file": [
    { path: "/a", line: 2 },
    { content: "text", _meta },
  ],
  "fs/write_text_file": [{ path: "/a", content: "new" }, {}],
  "terminal/create": [{ command: "ls", args: ["-l"] }, { terminalId: "t" }],
  "terminal/wait_for_exit": [{ terminalId: "t" }, { exitCode: 3 }],
  "terminal/release": [{ terminalId: "t" }, {}],
  "elicitation/create": [
    {
      mode: "form",
      message: "Why?",
      requestedSchema: { type: "object", properties: { why: { type: "string" } } },
      _meta,
    },
    { action: "accept", content: { why: "So." }, _meta },
  ],
  "_vendor/ask": [{ question: 1 }, { answer: 2 }],
}

const prompt = [
  { type: "text", text: "Look", annotations: { priority: 1 }, _meta },
  { type: "image", mimeType: "image/png", data: "AAAA", uri: "file:///a.png" },
  { type: "audio", mimeType: "audio/wav", data: "BBBB" },
  { type: "resource_link", uri: "file:///b", name: "b", size: 4, title: "B" },
  { type: "resource", resource: { uri: "file:///c", text: "see", mimeType: "text/plain", _meta } },
  { type: "resource", resource: { uri: "file:///d", blob: "CCCC" } },
]

const mcpServers = [
  { name: "local", command: "/bin/x", args: ["a b"], env: [{ name: "K", value: "v" }], _meta },
  { type: "sse", name: "events", url: "http://127.0.0.1:1/sse", headers: [] },
]

async function exchange({ agent }: World, editor: Editor) {
  const from = agent.received.entries.length
  editor.checksFrames = false
  agent.handle("session/new", (_, run) => {
    run.update(sessionId, { sessionUpdate: "available_commands_update", availableCommands: commands })
    return { sessionId, modes, configOptions, _meta }
  })
  for (const method of ["authenticate", "session/set_mode", "_vendor/do"]) agent.handle(method, () => ({ _meta }))
  agent.handle("session/set_config_option", () => ({ configOptions }))
  agent.handle("logout", () => {
    throw new RpcError({ code: -32099, message: "Not now", data: _meta })
  })
  for (const [method, [, result]] of Object.entries(requestsToEditor)) editor.handle(method, () => result)
  editor.onPermission(choose("reject_always"))

  const capabilities = {
    fs: { readTextFile: true, writeTextFile: true },
    terminal: true,
    elicitation: { form: {} },
    _meta,
  }
  const introduction = await editor.initialize(capabilities, { name: "an-editor", version: "1" })
  await editor.request("authenticate", { methodId: "key", _meta })
  await editor.request("session/new", { cwd: editor.cwd, mcpServers, additionalDirectories: ["/more"], _meta })
  await editor.request("session/set_mode", { sessionId, modeId: "code" })
  await editor.request("session/set_config_option", { sessionId, configId: "fast", type: "boolean", value: true })
  editor.notify("_vendor/tell", { sessionId, news: 1 })
  await editor.request("_vendor/do", { sessionId, what: [] })
  await editor.request("logout", {}).catch(() => {})

  const answer = editor.request("session/prompt", { sessionId, prompt, _meta })
  const open = await agent.nextPrompt()
  const { run } = open
  for (const update of updates) open.update(update)
  run.send({ method: "session/update", params: { sessionId, update: chunkOf(" Three."), _meta } })
  run.send({ method: "_vendor/news", params: { sessionId, news: 2 } })
  for (const [method, [params]] of Object.entries(requestsToEditor)) await run.request(method, { sessionId, ...params })
  await run.request("_vendor/unknown", {})
  const options = [{ optionId: "never", name: "Never", kind: "reject_always", _meta }]
  await run.request("session/request_permission", {
    sessionId,
    toolCall: { toolCallId: "d", title: "Rm" },
    options,
    _meta,
  })
  open.end("max_turn_requests", { usage: { inputTokens: 1, outputTokens: 2, totalTokens: 3 }, _meta })
  await answer

  const failed = editor.prompt(sessionId, "/review this")
  const command = await agent.nextPrompt()
  command.run.send({ id: command.id!, error: { code: 429, message: "Slow down", data: _meta } })
  await failed.catch(() => {})

  const plain = ({
    method,
    params,
    result,
    error,
  }: {
    method?: string
    params?: unknown
    result?: unknown
    error?: unknown
  }) => ({ method, params, result, error })
  const isCommands = ({ params }: { params?: unknown }) =>
    Object(params).update?.sessionUpdate === "available_commands_update"
  const [initialize, ...toAgent] = agent.received.entries.slice(from).map(plain)
  return {
    introduction,
    initialize,
    commands: editor.updates(sessionId, "available_commands_update").at(-1)?.availableCommands,
    toAgent,
    toEditor: editor.frames
      .filter((frame) => frame.from === "agent" && !isCommands(frame))
      .slice(1)
      .map(plain),
  }
}

it("passes every frame on as it is, in both directions and in order", async () => {
  const world = await startWorld()
  world.agent.introduction = {
    protocolVersion: 1,
    agentInfo: { name: "scripted", title: "Scripted", version: "1" },
    agentCapabilities: {
      promptCapabilities: { audio: true },
      mcpCapabilities: { sse: true },
      auth: { logout: {} },
      _meta,
    },
    authMethods: [{ id: "key", name: "A key", _meta }],
    _meta,
  }
  const alone = await exchange(world, world.editorOn(world.launchOf(world.agent.command())))
  const behind = await exchange(world, world.editor())

  expect(alone.toEditor.length).toBeGreaterThan(updates.length + Object.keys(requestsToEditor).length)
  expect(behind.toEditor).toEqual(alone.toEditor)
  expect(behind.toAgent).toEqual(alone.toAgent)
  expect(behind.introduction).toMatchObject(alone.introduction)
  expect(behind.initialize?.params).toMatchObject(alone.initialize?.params as object)
  expect(behind.commands).toEqual(expect.arrayContaining(commands))
})

it("replays the same frames at a load, also after a restart, and no state that has passed", async () => {
  const world = await startWorld()
  const first = world.editor()
  await exchange(world, first)
  await first.close()
  const editor = world.editor()
  editor.checksFrames = false
  await editor.initialize()
  await editor.loadSession(sessionId)

  const isState = /^(current_mode|config_option|usage|session_info|available_commands)_update$/
  const shown = editor.updates(sessionId).filter(({ sessionUpdate }) => !isState.test(sessionUpdate))
  const [typed, reply] = [shown.slice(0, prompt.length), shown.slice(prompt.length, -3)]
  expect(typed).toMatchObject([{ content: { text: "Look" } }, ...prompt.slice(1).map((content) => ({ content }))])
  expect(reply).toEqual(
    [...updates.filter(({ sessionUpdate }) => !isState.test(String(sessionUpdate))), chunkOf(" Three.")].slice(
      0,
      reply.length,
    ),
  )
  expect(editor.text(sessionId)).toMatch(/^One two\. Three\.The turn failed\. .*Slow down.*\n\n$/)
  expect(shown.at(-2)).toMatchObject({ sessionUpdate: "user_message_chunk", content: { text: "/review this" } })
})

it("withdraws a request in either direction when its sender does", async () => {
  const world = await startWorld()
  const { editor, id } = await world.open()
  world.agent.handle("_vendor/slow", () => undefined)
  const slow = editor.request("_vendor/slow", { sessionId: id })
  const { run, id: requestId } = await world.agent.nth("_vendor/slow")
  editor.cancelRequest(slow)
  expect((await world.agent.nth("$/cancel_request")).params).toEqual({ requestId })
  await expect(slow).rejects.toMatchObject({ code: -32800 })

  const answer = editor.prompt(id, "Go")
  const open = await world.agent.nextPrompt()
  const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }]
  const asking = run.request("session/request_permission", { sessionId: id, toolCall: { toolCallId: "c" }, options })
  const asked = await editor.waitFor(({ method }) => method === "session/request_permission")
  run.send({ method: "$/cancel_request", params: { requestId: asking.id } })
  expect((await editor.waitFor(({ method }) => method === "$/cancel_request")).params).toEqual({ requestId: asked.id })
  open.end()
  await answer
})

it("keeps a second permission request open when the first is rejected", async () => {
  const world = await startWorld()
  const { editor, id } = await world.open()
  const answer = editor.prompt(id, "Go")
  const open = await world.agent.nextPrompt()
  const options = (["allow_once", "reject_once"] as const).map((kind) => ({ optionId: kind, name: kind, kind }))
  const ask = (toolCallId: string) =>
    open.run.request("session/request_permission", { sessionId: id, toolCall: { toolCallId }, options })
  editor.onPermission(async (request, context) => {
    await editor.waitForText(id, "Both asked.")
    return choose(request.toolCall.toolCallId === "a" ? "reject_once" : "allow_once")(request, context)
  })
  const asked = [ask("a"), ask("b")]
  open.say("Both asked.")
  expect(await Promise.all(asked)).toMatchObject(
    ["reject_once", "allow_once"].map((optionId) => ({ result: { outcome: { optionId } } })),
  )
  open.end()
  expect(await answer).toMatchObject({ stopReason: "end_turn" })
})
