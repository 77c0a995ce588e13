/** What any agent gains in its turns: steering, host commands, work with no prompt open, and a stop that holds. */
import { Backend, CommandExecutor, Content, History, Sessions, type Turn, Turns } from "@acp-lifetime/core"
import { chunkOf, Log } from "@acp-lifetime/e2e"
import { TestClientV2 } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { cancelled, connect, endTurn, text } from "../../acp/test/host.ts"
import { scenario, wait, type World } from "./support.ts"

const usage = (tokens: number) => ({ usage: { inputTokens: tokens, outputTokens: 0, totalTokens: tokens } })
const introduceAs = ({ agent }: World, fields: object) =>
  void (agent.introduction = { ...agent.introduction, ...fields })

const offerGoal = ({ agent }: World) =>
  agent.handle("session/new", (_, run) => {
    run.update("s", {
      sessionUpdate: "available_commands_update",
      availableCommands: [{ name: "goal", description: "" }],
    })
    return { sessionId: "s" }
  })

scenario("a steer that the agent comes too late for is its next prompt, in the same turn", function* (world) {
  introduceAs(world, { _meta: { steering: { supported: true } } })
  world.agent.handle("_session/steering", () => ({ outcome: "promptRequired" }))
  const client = yield* connect()
  const sessionId = yield* client.newSession()
  const call = yield* client.submit(sessionId, "Go")
  const first = yield* world.nextPrompt
  expect(yield* client.request("_session/steering", { sessionId, prompt: text("Also") })).toEqual({
    outcome: "injected",
  })
  expect((yield* world.nth("_session/steering")).params?._meta).toEqual({
    steering: { idleBehavior: "promptRequired" },
  })
  first.end("end_turn", usage(1))
  const second = yield* world.nextPrompt
  second.end("end_turn", usage(2))
  expect([second.text, yield* call.response]).toEqual(["Also", { ...endTurn, ...usage(3) }])
})

scenario("a host's command runs several cycles under one prompt, and Cancel ends it in a gap", function* (world) {
  const turns = yield* Turns.Turns
  let signal: AbortSignal | undefined
  yield* (yield* CommandExecutor.CommandExecutor).register({
    name: "rounds",
    execute: Effect.fnUntraced(function* (invocation, options) {
      signal = options.signal
      for (const round of [1, 2, 3])
        yield* Effect.andThen(turns.cycle(invocation, `round ${round}`), Effect.sleep("1 hour"))
    }),
  })
  const client = yield* connect()
  const id = yield* client.newSession()
  const call = yield* client.submit(id, "/rounds")
  for (const round of [1, 2]) {
    if (round > 1) yield* world.pass("1 hour")
    const open = yield* world.nextPrompt
    open.say(`${open.text}. `)
    open.end()
  }
  yield* client.waitForText(id, "round 1. round 2.")
  yield* client.cancel(id)
  expect([yield* call.response, signal?.reason.intent]).toMatchObject([cancelled, "cancel"])
  expect(yield* (yield* History.History).turns(id)).toMatchObject([{ command: { name: "rounds" } }])
})

scenario(
  "what the agent says with no prompt open is a turn of its own, which the next prompt waits for",
  function* (world) {
    const client = yield* connect({ background: true })
    const id = yield* client.newSession()
    const session = yield* (yield* Sessions.Sessions).attach(id)
    world.agent.runs.entries[0]!.update(id, chunkOf("The build is done."))
    yield* client.waitForText(id, "The build is done.")
    expect(yield* session.state).toMatchObject({ _tag: "Running", kind: "wake" })
    const call = yield* client.submit(id, "Thanks")
    yield* world.pass("300 millis")
    ;(yield* world.nextPrompt).end()
    expect(yield* call.response).toEqual(endTurn)
  },
)

scenario("after a Cancel, a round of the agent's goal that still begins is cancelled unseen", function* (world) {
  offerGoal(world)
  const client = yield* connect({ background: true })
  const id = yield* client.newSession()
  const call = yield* client.submit(id, "/goal climb")
  const open = yield* world.nextPrompt
  open.end()
  yield* call.response
  yield* client.cancel(id)
  expect((yield* world.nth("_session/goal")).params).toEqual({ sessionId: id, action: "pause" })
  yield* world.nth("session/cancel")
  open.say("One more round.")
  yield* world.nth("session/cancel", 1)
  const next = yield* client.submit(id, "Hello")
  const hello = yield* world.nextPrompt
  hello.say("Hi.")
  hello.end()
  expect([yield* next.response, client.text(id)]).toEqual([endTurn, "Hi."])
})

scenario("a goal that was stopped while the agent was down is stopped before the next prompt", function* (world) {
  introduceAs(world, { agentInfo: { name: "OpenCode", version: "2" } })
  offerGoal(world)
  const client = yield* connect()
  const id = yield* client.newSession()
  const call = yield* client.submit(id, "/goal climb")
  const open = yield* world.nextPrompt
  process.kill(open.run.pid, "SIGKILL")
  yield* Effect.flip(call.response)
  yield* (yield* (yield* Sessions.Sessions).attach(id)).stop("cancel")
  const next = yield* client.submit(id, "Hello")
  const pause = yield* world.nextPrompt
  pause.say("Paused.")
  pause.end()
  const hello = yield* world.nextPrompt
  hello.end()
  expect([pause.text, hello.text, yield* next.response, client.text(id)]).toEqual(["/goal pause", "Hello", endTurn, ""])
})

scenario(
  "the agent's /goal pause takes the place of the round that would resume its goal at a reset",
  function* (world) {
    introduceAs(world, { agentInfo: { name: "OpenCode", version: "2" } })
    offerGoal(world)
    const client = yield* connect({ background: true })
    const id = yield* client.newSession()
    const call = yield* client.submit(id, "/goal climb")
    const open = yield* world.nextPrompt
    open.run.send({ id: open.id, error: { code: -32003, message: "Spent" } })
    yield* Effect.flip(call.response)
    const session = yield* (yield* Sessions.Sessions).attach(id)
    expect(yield* session.queue.list).toMatchObject([{ request: { command: { text: "resume" } } }])
    const pausing = yield* client.submit(id, "/goal pause")
    const next = yield* world.nextPrompt
    next.end()
    expect(next.text).toBe("/goal pause")
    expect([yield* pausing.response, yield* session.queue.list]).toEqual([endTurn, []])
  },
)

scenario("a host without ACP sees text and tool calls, and answers a request by its kind", function* (world) {
  const seen = new Log<Turn.Update>()
  const { id } = yield* (yield* Backend.Backend).create({ directory: "/project" })
  const session = yield* (yield* Sessions.Sessions).attach(id, {
    onUpdate: (update) => Effect.sync(() => seen.push(update)),
  })
  const { result } = yield* session.submit({ content: Content.from("Go") })
  const open = yield* world.nextPrompt
  open.say("Hello.")
  const options = ["reject_once", "allow_always", "allow_once"].map((kind, index) => ({
    optionId: `${index}`,
    name: "",
    kind,
  }))
  const asking = open.run.request("session/request_permission", {
    sessionId: id,
    toolCall: { toolCallId: "c" },
    options,
  })
  const request = yield* wait(seen.waitFor(({ _tag }) => _tag === "PermissionAsked"))
  yield* session.answer(Object(request).requestId, { _tag: "Permission", decision: "once" })
  expect((yield* wait(asking)).result).toEqual({ outcome: { outcome: "selected", optionId: "2" } })
  open.update({ sessionUpdate: "tool_call_update", toolCallId: "c", status: "completed" })
  open.end()
  expect((yield* result).outcome).toEqual({ _tag: "Completed" })
  expect(seen.entries.map(({ _tag }) => _tag)).toEqual(
    expect.arrayContaining(["TextDelta", "ToolStarted", "ToolCalled", "ToolEnded"]),
  )
})

scenario("a v2 client is shown the agent's work in the forms of v2", function* (world) {
  const modes = { currentModeId: "ask", availableModes: ["ask", "code"].map((id) => ({ id, name: id })) }
  world.agent.handle("session/new", () => ({ sessionId: "s", modes }))
  world.agent.handle("session/set_mode", () => ({}))
  const client = yield* TestClientV2.make()
  expect(client.initialized.info).toMatchObject({ name: "scripted" })
  const id = yield* client.newSession()
  const changed = yield* client.request("session/set_config_option", {
    sessionId: id,
    configId: "mode",
    type: "id",
    value: "code",
  })
  expect(changed).toMatchObject({ configOptions: [{ configId: "mode", currentValue: "code" }] })

  const { messageId } = yield* client.prompt(id, "Go")
  const open = yield* world.nextPrompt
  open.update({ sessionUpdate: "agent_thought_chunk", messageId: "m", content: { type: "text", text: "Hm." } })
  open.update({ ...chunkOf("Editing."), messageId: "m" })
  open.update({ sessionUpdate: "plan", entries: [{ content: "Edit", priority: "high", status: "pending" }] })
  const content = [{ type: "diff", path: "/a", oldText: "x\n", newText: "y\n" }]
  open.update({ sessionUpdate: "tool_call", toolCallId: "c", title: "Edit", kind: "edit", content })
  const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }]
  const asking = open.run.request("session/request_permission", {
    sessionId: id,
    toolCall: { toolCallId: "c" },
    options,
  })
  const outcome = { outcome: "selected", optionId: "yes" }
  yield* (yield* client.asked()).respond({ outcome })
  expect((yield* wait(asking)).result).toEqual({ outcome })
  open.update({ sessionUpdate: "tool_call_update", toolCallId: "c", status: "completed" })
  open.say(" Done.")
  open.end()
  expect(yield* client.idleAfter(id, messageId)).toMatchObject(endTurn)
  expect(client.text(id)).toBe("Editing. Done.")
  expect(client.updates(id, "state_update").map(({ state }) => state)).toEqual([
    "running",
    "requires_action",
    "running",
    "idle",
  ])
  expect(client.updates(id, "plan_update")).toHaveLength(1)
  expect(JSON.stringify(client.updates(id, "tool_call_update"))).toContain("-x\\n+y")
})
