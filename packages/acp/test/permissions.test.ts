import type { Backend } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { expect } from "@effect/vitest"
import { endTurn, open, scenario } from "./host.ts"

const remove = ScriptedBackend.tool("shell", { permission: { action: "shell", resources: ["rm a"] } })
const selected = (optionId: string) => ({ outcome: { outcome: "selected", optionId } })
const namesOf = (params: unknown) =>
  (params as Acp.RequestPermissionRequest).options.map(({ optionId, name }) => `${optionId}: ${name}`)

/** Has the backend ask as OpenCode does, and returns the request that the client gets. */
function* askedWith(patterns: Array<string>, clientInfo?: Acp.Implementation) {
  const { backend, busy, client, id } = yield* open({ clientInfo })
  const turn = yield* busy()
  const request = { sessionId: id, requestId: "request", action: "edit", resources: ["a.ts"] }
  yield* backend.emit({ _tag: "PermissionAsked", ...request, always: { patterns, reach: "project" } })
  const ask = yield* client.asked()
  yield* ask.respond(selected("session"))
  const { args } = yield* backend.called("answer")
  yield* turn.finish
  yield* turn.response
  return { params: ask.params as Acp.RequestPermissionRequest, answer: args[2] as Backend.Answer }
}

scenario(
  "a backend whose `always` lasts for the session says so, and a rejection can let the turn go on",
  function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(remove, "went on")
    const { response } = yield* client.submit(id, "go")
    const ask = yield* client.asked()
    expect(namesOf(ask.params)).toEqual([
      "once: Allow once",
      'always: Always allow shell "rm a" in this session',
      "reject: Reject",
      "continue: Reject and carry on",
    ])
    yield* ask.respond(selected("continue"))
    expect([yield* response, client.text(id)]).toEqual([endTurn, "went on"])
    expect(client.updates(id, "tool_call_update").at(-1)).toMatchObject({ status: "failed" })
  },
)

scenario(
  "a pattern that matches everything is named in words, and the session's option reaches the backend",
  function* () {
    const { params, answer } = yield* askedWith(["*"])
    expect(namesOf(params).slice(1, 3)).toEqual([
      "always: Always allow any edit in this project",
      "session: Allow any edit for this session",
    ])
    expect(answer).toEqual({ _tag: "Permission", decision: "session" })
  },
)

scenario("a request that can save nothing offers no lasting grant", function* () {
  const { params } = yield* askedWith([])
  expect(params.options.map(({ optionId }) => optionId)).toEqual(["once", "reject", "continue"])
})

scenario("CodeCompanion gets one option of each kind, and the grant in the title", function* () {
  const { params } = yield* askedWith(["*"], { name: "CodeCompanion.nvim", version: "1.0.0" })
  expect(params.options.map(({ optionId }) => optionId)).toEqual(["once", "always", "reject"])
  expect(params.toolCall.title).toBe('edit a.ts ("Always" allows any edit in this project)')
})
