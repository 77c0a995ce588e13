import { TestClientV2, type TestClient } from "@acp-lifetime/testing"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { expect, it } from "@effect/vitest"
import { Cause, Effect, Exit } from "effect"

type Script = ReadonlyArray<TestClient.Message>

const results: Readonly<Record<string, object>> = {
  initialize: { protocolVersion: 2, info: { name: "agent", version: "1" } },
  "session/new": { sessionId: "s" },
}

/** An agent that writes `script` for the third request. */
const playing =
  (script: Script, answers = results) =>
  (stream: Acp.Stream) =>
    Effect.promise(async () => {
      const writer = stream.writable.getWriter()
      for await (const message of stream.readable) {
        if (!("id" in message && "method" in message)) continue
        for (const reply of message.id === 3 ? script : [{ id: message.id, result: answers[message.method] }]) {
          await writer.write({ jsonrpc: "2.0", ...reply } as Acp.AnyMessage)
        }
      }
    })

const update = (sessionUpdate: string, fields: object = {}, sessionId = "s") => ({
  method: "session/update",
  params: { sessionId, update: { sessionUpdate, ...fields } },
})
const state = (state: string, fields: object = {}) => update("state_update", { state, background: [], ...fields })
const running = state("running")
const idle = state("idle", { stopReason: "end_turn" })
const echo = update("user_message", { messageId: "m", content: [] })
const accepted = { id: 3, result: { messageId: "m" } }
const answered = { id: 3, result: {} }
const call = (fields: object) => update("tool_call_update", { toolCallId: "c", title: "Read", ...fields })
const terminal = update("terminal_update", { terminalId: "t" })
const listed = { background: [{ type: "terminal", terminalId: "t" }] }
const ask = {
  id: "a",
  method: "session/request_permission",
  params: { sessionId: "s", title: "Run", options: [{ optionId: "o", name: "Yes", kind: "allow_once" }] },
}
const turn = (...during: Script): Script => [running, echo, accepted, ...during, idle]

/** The rule that the agent breaks in its answer to the request, if any. */
const verdictOn = (request: "prompt" | "replay" | "close", script: Script) =>
  Effect.gen(function* () {
    const client = yield* TestClientV2.connect(playing(script))
    const sessionId = yield* client.newSession()
    if (request === "prompt") yield* client.submit(sessionId, "Hi")
    else if (request === "close") yield* client.start("session/close", { sessionId })
    else yield* client.start("session/resume", { sessionId, cwd: "/", replayFrom: { type: "start" } })
    yield* Effect.andThen(client.settle, client.verify)
  }).pipe(
    Effect.scoped,
    Effect.exit,
    Effect.map((exit) => (Exit.isFailure(exit) ? Cause.pretty(exit.cause) : undefined)),
  )

it.effect("passes an agent that keeps the rules", () =>
  Effect.gen(function* () {
    const withShell = [running, echo, accepted, terminal, state("idle", { stopReason: "end_turn", ...listed })]
    for (const script of [turn(call({ status: "completed" })), withShell]) {
      expect(yield* verdictOn("prompt", script)).toBeUndefined()
    }
    const replay = [echo, update("replay_complete"), idle, answered]
    // A live state may still be on its way when the client asks for a replay.
    for (const script of [replay, [state("running", listed), ...replay]]) {
      expect(yield* verdictOn("replay", script)).toBeUndefined()
    }
  }),
)

it.effect("dies if the agent answers with v1", () =>
  Effect.gen(function* () {
    const client = TestClientV2.connect(playing([], { initialize: { protocolVersion: 1 } }))
    expect(Cause.pretty(yield* Effect.flip(Effect.sandbox(Effect.scoped(client))))).toContain("version 1 of ACP")
  }),
)

const faults: ReadonlyArray<readonly [string, Script, ("replay" | "close")?]> = [
  ["lacks messageId", turn(update("agent_message_chunk", { content: { type: "text", text: "Hi" } }))],
  ["has the key later", turn(call({ status: "completed", later: 1 }))],
  ["no variant that the schema has", turn(update("tool_call", { toolCallId: "c", title: "Read" }))],
  ["v2 has no fs/read_text_file", turn({ id: "a", method: "fs/read_text_file", params: { sessionId: "s" } })],
  ["never answered", [running, echo, idle]],
  ["never echoed", [running, accepted, idle]],
  ["never becomes idle", [running, echo, accepted]],
  ["without a stop reason", [running, echo, accepted, state("idle")]],
  ["nothing that the client sent stops it", [running, echo, accepted, state("idle", { stopReason: "cancelled" })]],
  ["was cancelled", [{ id: 3, error: { code: -32800, message: "Cancelled" } }]],
  ["while the tool call c is open", turn(call({}))],
  ["from completed to in_progress", turn(call({ status: "completed" }), call({ status: "in_progress" }))],
  ["while the terminal t is open", turn(terminal)],
  ["is not base64", turn(terminal, update("terminal_output_chunk", { terminalId: "t", data: "é" }))],
  ["listed before it is announced", turn(state("running", listed))],
  ["no list of background work", turn(update("state_update", { state: "running" }))],
  ["idle while request a", turn(ask)],
  ["names the session child", turn(update("state_update", { state: "running" }, "child"))],
  ["begins without an anchor", turn(update("cursor_update", { cursorId: "x" }))],
  ["while the tool call c is open", [call({}), update("replay_complete"), idle, answered], "replay"],
  ["ends no replay", turn(update("replay_complete"))],
  ["before its replay_complete", [idle, answered], "replay"],
  ["before its state_update", [update("replay_complete"), answered], "replay"],
  ["closed before it was idle", [running, answered], "close"],
  ["does not have open", [answered, idle], "close"],
]

for (const [words, script, request = "prompt"] of faults) {
  it.effect(`names a broken rule: ${words}`, () =>
    Effect.map(verdictOn(request, script), (verdict) => expect(verdict).toContain(words)),
  )
}
