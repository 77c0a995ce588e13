/** The sessions that the backend stores, and the fixture of that format's version 1. */
import { readFileSync } from "node:fs"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { KeyValueStore } from "effect/persistence"
import { connect, endTurn } from "../../acp/test/host.ts"
import { scenario } from "./support.ts"

const fixture = new URL("./fixtures/wrapped-session-v1.json", import.meta.url)
const forking = { loadSession: true, sessionCapabilities: { fork: {} } }
const cursor = (cursorId: string) => ({ sessionUpdate: "cursor_update", cursorId, capabilities: { fork: {} } })
const call = { sessionUpdate: "tool_call", toolCallId: "c", title: "Read", kind: "read", status: "completed" }

scenario("an undo has the agent fork at its own cursor, and the session goes on there under its id", function* (world) {
  const { agent } = world
  agent.introduction = { ...agent.introduction, agentCapabilities: forking }
  agent.handle("session/new", () => ({ sessionId: "first" }))
  agent.handle("session/fork", () => ({ sessionId: "forked" }))
  agent.handle("session/load", () => ({}))
  const client = yield* connect()
  const id = yield* client.newSession()
  for (const word of ["apple", "banana"]) {
    const sent = yield* client.submit(id, word)
    const open = yield* world.nextPrompt
    for (const update of [cursor(`before ${word}`), { ...call, toolCallId: word }]) open.update(update)
    open.say(`I like ${word}s.`)
    open.end()
    yield* sent.response
  }
  yield* client.prompt(id, "/undo")
  expect((yield* world.nth("session/fork")).params).toMatchObject({ sessionId: "first", cursorId: "before banana" })
  const sent = yield* client.submit(id, "cherry")
  const open = yield* world.nextPrompt
  open.end()
  expect([id, open.sessionId, yield* sent.response]).toEqual(["first", "forked", endTurn])
})

scenario(
  "a session that was stored in version 1 opens whole, in the agent's session that it had moved to",
  function* (world) {
    const store = yield* KeyValueStore.KeyValueStore
    const records: Record<string, string> = JSON.parse(readFileSync(fixture, "utf8"))
    yield* Effect.forEach(Object.entries(records), ([key, value]) => store.set(key, value))
    world.agent.handle("session/load", () => ({}))
    const client = yield* connect()
    expect(yield* client.request("session/list", {})).toMatchObject({
      sessions: [{ sessionId: "first", title: "apple" }],
    })
    yield* client.loadSession("first")
    expect(client.updates("first").slice(0, 4)).toMatchObject([
      { sessionUpdate: "user_message_chunk", content: { text: "apple" } },
      { ...call, toolCallId: "apple" },
      { sessionUpdate: "agent_message_chunk", content: { text: "I like apples." } },
      { sessionUpdate: "user_message_chunk", content: { text: "cherry" } },
    ])
    expect(world.agent.all("session/load")).toMatchObject([{ params: { sessionId: "forked" } }])
  },
)
