import type { InProcessBackend } from "@acp-lifetime/model"
import { ScriptedBackend, type TestClient } from "@acp-lifetime/testing"
import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { cancelled, connect, endTurn, open, scenario, text } from "./host.ts"

const { gate, tool } = ScriptedBackend
const MiB = 1024 * 1024

const sizes = ({ frames }: TestClient.Connection) =>
  frames.filter(({ from }) => from === "agent").map((frame) => Buffer.byteLength(JSON.stringify(frame)))
const sum = (numbers: ReadonlyArray<number>) => numbers.reduce((a, b) => a + b, 0)
const lines = (count: number) => Array.from({ length: count }, (_, index) => `line ${index}\n`)

describe("a client that stops reading", () => {
  scenario(
    "costs a bounded number of events, loses no text, and holds up neither the subscription nor other clients",
    function* () {
      const { backend, calls, client, id } = yield* open()
      const [first, second] = [lines(35_000), lines(10)]
      yield* backend.reply([...first, tool("read", { output: "read" })], second)
      yield* client.pause
      const call = yield* client.submit(id, "Hi")
      yield* backend.emitted("CycleEnded")
      // This turn's events come through the same subscription, after all of the first's.
      const other = yield* connect()
      expect(yield* other.prompt(yield* other.newSession(), "Hi")).toEqual(endTurn)
      yield* client.resume
      expect(yield* call.response).toEqual(endTurn)
      expect(client.text(id) === [...first, ...second].join("")).toBe(true)
      expect(client.updates(id, "tool_call_update").at(-1)?.status).toBe("completed")
      // The rest of the text comes from a snapshot, in one piece.
      expect(client.updates(id).length).toBeLessThan(250)
      expect(yield* calls("connect")).toHaveLength(1)
    },
    { limits: { bufferedEvents: 100 } },
  )

  scenario(
    "can still stop the model, and loses no text of that turn however long it stays away",
    function* () {
      const { backend, client, id } = yield* open()
      const held = gate()
      yield* backend.reply([...lines(500), held.wait])
      yield* client.pause
      const call = yield* client.submit(id, "Hi")
      yield* held.reached
      yield* client.cancel(id)
      yield* backend.emitted("CycleEnded")
      yield* client.settle
      yield* TestClock.adjust("1 minute")
      yield* client.resume
      expect([yield* call.response, client.text(id)]).toEqual([cancelled, lines(500).join("")])
    },
    { limits: { bufferedEvents: 100 } },
  )
})

describe("what is sent", () => {
  scenario("grows linearly with a tool's output, though each report of progress holds all of it", function* () {
    const { backend, client, id } = yield* open()
    let output = ""
    const print = Effect.fnUntraced(function* (call: InProcessBackend.ToolContext) {
      for (const line of lines(2000)) yield* call.progress({ output: (output += line) })
      return output
    })
    yield* backend.reply((step) => Effect.asVoid(step.tool({ name: "shell" }, print)))
    yield* client.prompt(id, "Hi")
    expect(sum(sizes(client))).toBeGreaterThan(output.length)
    expect(sum(sizes(client))).toBeLessThan(2 * output.length)
  })

  scenario("of an oversized tool call is cut, with a note, live and on load", function* () {
    const { backend, client, id } = yield* open()
    // JSON spends six bytes on each of these.
    const huge = "\u0001".repeat(6 * MiB)
    const output = [
      { _tag: "Text", text: `start ${huge}` },
      { _tag: "Media", mime: "image/png", data: "A".repeat(33 * MiB) },
    ] as const
    const permission = { action: "write", resources: [huge] }
    yield* backend.reply(tool("write", { input: { path: "a.txt", huge }, permission, output, metadata: { huge } }))
    const call = yield* client.submit(id, "Hi")
    yield* (yield* client.asked()).choose("allow_once")
    yield* call.response
    yield* client.loadSession(id)

    expect(Math.max(...sizes(client))).toBeLessThan(16 * MiB)
    const results = client.updates(id, "tool_call_update").filter(({ status }) => status === "completed")
    const shown = results.map(({ content }) =>
      content?.map((item) => (item.type === "content" && item.content.type === "text" ? item.content.text : "")),
    )
    expect(shown.map((texts) => texts?.map((each) => each.replaceAll("\u0001", "")))).toEqual(
      Array.from({ length: 2 }, () => [
        expect.stringMatching(/^start \n\[Cut: \d+ more characters are too large to show\.\]$/),
        "[Cut: a part of the result is too large to show.]",
      ]),
    )
    expect(client.updates(id, "tool_call").at(-1)?.rawInput).toMatchObject({ path: "a.txt" })
  })

  scenario("of an oversized reply is split between characters, and loses nothing", function* () {
    const { backend, client, id } = yield* open()
    const reply = `a${"😀".repeat(9 * MiB)}`
    yield* backend.reply(reply)
    yield* client.prompt(id, "Hi")
    expect(client.text(id) === reply).toBe(true)
    const chunks = client.updates(id, "agent_message_chunk")
    expect(chunks.every(({ content }) => content.type === "text" && !/\p{Surrogate}/u.test(content.text))).toBe(true)
    expect(Math.max(...sizes(client))).toBeLessThan(8 * MiB)
  })

  scenario("of an oversized failure is cut", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(ScriptedBackend.failure("provider", "x".repeat(33 * MiB)))
    expect((yield* Effect.flip(client.prompt(id, "Hi"))).message).toMatch(/^Internal error: x+\n\[Cut: /)
  })
})

describe("past a limit, the refusal needs neither the backend nor the clock:", () => {
  scenario(
    "the size of a prompt, command or steer, with its attachments",
    function* () {
      const { calls, client, id, steer } = yield* open()
      const image = { type: "image", mimeType: "image/png", data: "A".repeat(60) } as const
      for (const request of [
        client.prompt(id, "x".repeat(101)),
        client.prompt(id, `/loop ${"x".repeat(101)}`),
        client.prompt(id, [...text("x".repeat(41)), image]),
        steer("x".repeat(101)),
      ]) {
        expect(yield* Effect.flip(request)).toMatchObject({ code: -32602, data: { reason: "too-large" } })
      }
      expect(yield* calls("admit")).toEqual([])
      expect(yield* client.prompt(id, "x".repeat(100))).toEqual(endTurn)
    },
    { limits: { promptSize: 100 } },
  )

  scenario(
    "the prompts and the steers that wait",
    function* () {
      const { busy, client, id, steer } = yield* open()
      const call = yield* busy()
      const [first, second] = [yield* client.submit(id, "a"), yield* client.submit(id, "b")]
      yield* Effect.all([steer("a"), steer("b")])
      for (const request of [client.prompt(id, "c"), steer("c")]) {
        expect(yield* Effect.flip(request)).toMatchObject({ code: -32603, data: { reason: "queue-full" } })
      }
      yield* first.cancel
      const third = yield* client.submit(id, "c")
      yield* call.finish
      expect([yield* second.response, yield* third.response]).toEqual([endTurn, endTurn])
    },
    { limits: { queueLength: 2 } },
  )
})

scenario(
  "a session past the limit is refused and not left in the backend, and closing one makes room",
  function* () {
    const { client, id } = yield* open()
    for (const request of [client.newSession(), client.request("session/fork", { sessionId: id, cwd: "/project" })]) {
      expect(yield* Effect.flip(request)).toMatchObject({ code: -32603, data: { reason: "too-many-sessions" } })
    }
    expect(yield* client.request("session/list", {})).toMatchObject({ sessions: [{ sessionId: id }] })
    yield* client.request("session/close", { sessionId: id })
    yield* client.newSession()
  },
  { limits: { sessions: 1 } },
)
