import { Backend, Sessions } from "@acp-lifetime/core"
import type { OpenPrompt } from "@acp-lifetime/e2e"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { cancelled, connect, endTurn } from "../../acp/test/host.ts"
import { scenario, type World } from "./support.ts"

const used = (tokens: number, dollars?: number) => ({
  sessionUpdate: "usage_update",
  used: tokens,
  size: 1000,
  ...(dollars !== undefined && { cost: { amount: dollars, currency: "USD" } }),
})
const usage = (input: number, output: number) => ({
  usage: { inputTokens: input, outputTokens: output, totalTokens: input + output },
})

function runTool(prompt: OpenPrompt) {
  const toolCallId = crypto.randomUUID()
  prompt.update({ sessionUpdate: "tool_call", toolCallId, title: "ls" })
  prompt.update({ sessionUpdate: "tool_call_update", toolCallId, status: "completed" })
}

const open = Effect.fnUntraced(function* ({ agent, nextPrompt, nth }: World, name = "scripted") {
  agent.introduction = { ...agent.introduction, agentInfo: { name, version: "1" } }
  agent.handle("session/new", (_, run) => {
    run.update("inner", { sessionUpdate: "available_commands_update", availableCommands: [] })
    return { sessionId: "inner" }
  })
  const client = yield* connect({ background: true })
  const id = yield* client.newSession()
  const begin = Effect.fnUntraced(function* (text = "Go") {
    const { response } = yield* client.submit(id, text)
    const prompt = yield* nextPrompt
    /** Waits for the wrapper's Cancel, and answers it. */
    const stopped = Effect.gen(function* () {
      yield* nth("session/cancel")
      prompt.end("cancelled")
      expect(yield* response).toMatchObject(cancelled)
    })
    return { prompt, response, stopped }
  })
  const type = Effect.fnUntraced(function* (text: string) {
    const before = client.text(id).length
    yield* client.prompt(id, text)
    return client.text(id).slice(before).trim()
  })
  return { begin, type, text: () => client.text(id) }
})

scenario("a cap on tokens stops a prompt at the call that reaches it", function* (world) {
  const { begin, type, text } = yield* open(world)
  yield* type("/budget 45 tokens")
  const { prompt, stopped } = yield* begin()
  for (let call = 0; call < 3; call++) prompt.update(used(15))
  yield* stopped
  expect(text()).toContain("The work was stopped. The budget is used up: 45 tokens of 45 tokens.")
})

scenario("a cap in money stops a prompt of an agent that reports a cost for each call", function* (world) {
  const { begin, type, text } = yield* open(world)
  const first = yield* begin()
  first.prompt.update(used(15, 0.5))
  first.prompt.end()
  yield* first.response
  yield* type("/budget $1")

  const second = yield* begin()
  second.prompt.update(used(15, 0.75))
  second.prompt.end("end_turn", usage(20, 5))
  expect(yield* second.response).toMatchObject(endTurn)

  const { prompt, stopped } = yield* begin()
  prompt.update(used(15, 1.5))
  yield* stopped
  expect(text()).toContain("$1.00 of $1.00")
})

scenario("Claude's reports at the start and the end of a call, and their repeats, count as one", function* (world) {
  const { begin, type } = yield* open(world, "@agentclientprotocol/claude-agent-acp")
  yield* type("/budget 1k tokens")
  const { prompt, response } = yield* begin()
  for (const input of [100, 120]) {
    prompt.update(used(input))
    runTool(prompt)
    prompt.update(used(input + 5))
    prompt.update(used(input + 5))
  }
  prompt.end()
  yield* response
  expect(yield* type("/budget")).toBe("Budget: 230 tokens of 1,000 tokens spent.")
})

scenario("a turn's usage is that of the agent's answer, whatever was counted on the way", function* ({ nextPrompt }) {
  const { id } = yield* (yield* Backend.Backend).create({ directory: "/" })
  const { result } = yield* (yield* (yield* Sessions.Sessions).attach(id)).submit({ content: "Go" })
  const prompt = yield* nextPrompt
  prompt.update(used(15))
  prompt.update(used(15))
  prompt.end("end_turn", usage(10, 5))
  expect((yield* result).usage).toMatchObject({ input: 10, output: 5 })
})

scenario("an agent that gives no figures is stopped as its third call begins", function* (world) {
  const { begin, type, text } = yield* open(world)
  yield* type("/budget 45 tokens")
  const { prompt, stopped } = yield* begin()
  for (let call = 0; call < 3; call++) runTool(prompt)
  yield* stopped
  expect(text()).toMatch(/The work was stopped. No tokens were reported.*\/budget off tokens/)
})

scenario("after one reply with no figures, no further prompt reaches the agent", function* (world) {
  const { begin, type } = yield* open(world)
  yield* type("/budget 45 tokens")
  const { prompt, response } = yield* begin()
  prompt.say("Hello.")
  prompt.end()
  yield* response
  expect(yield* type("Again")).toContain("No tokens were reported")
  expect(world.agent.all("session/prompt")).toHaveLength(1)
})

scenario("a command that the agent answers without its model does not count as a missing figure", function* (world) {
  const { begin, type } = yield* open(world)
  yield* type("/budget 45 tokens")
  const { prompt, response } = yield* begin("/about")
  prompt.say("Version 1.")
  prompt.end()
  expect(yield* response).toMatchObject(endTurn)
})

scenario("a reply that is counted only at its end is not said to have been stopped", function* (world) {
  const { begin, type, text } = yield* open(world)
  yield* type("/budget 45 tokens")
  const { prompt, response } = yield* begin()
  prompt.say("Hello.")
  prompt.end("end_turn", usage(100, 80))
  yield* response
  expect(text()).toMatch(/That reply had ended.*180 tokens of 45 tokens/)
  expect(text()).not.toContain("was stopped")
})

scenario("an error that Codex shows as text fails the prompt, and the next one is judged anew", function* (world) {
  const { begin } = yield* open(world, "@agentclientprotocol/codex-acp")
  const failing = yield* begin()
  const _meta = { codex: { threadStatus: { type: "systemError" } } }
  failing.prompt.say("Half a reply.")
  failing.prompt.update({ sessionUpdate: "session_info_update", _meta })
  failing.prompt.say("stream disconnected\n\n")
  failing.prompt.end()
  expect((yield* Effect.flip(failing.response)).message).toMatch(/stream disconnected$/)
  const next = yield* begin()
  next.prompt.end()
  expect(yield* next.response).toMatchObject(endTurn)
})
