import { AcpTranslation } from "@acp-lifetime/acp"
import { Lifetime } from "@acp-lifetime/core"
import { ScriptedBackend, TestClient } from "@acp-lifetime/testing"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect, Layer } from "effect"
import { TestClock } from "effect/testing"

const agent = Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(Layer.provideMerge(ScriptedBackend.layer()))

describe("with an AcpAgent", () => {
  it.effect("answers a permission request, and follows a turn through an hour of TestClock", () =>
    Effect.gen(function* () {
      const backend = yield* ScriptedBackend.ScriptedBackend
      const shell = ScriptedBackend.tool("shell", { permission: { action: "shell" } })
      yield* backend.reply(shell, ["Hel", "lo", Effect.sleep("1 hour"), "!"])
      const client = yield* TestClient.make()
      const sessionId = yield* client.newSession()
      const call = yield* client.submit(sessionId, "Hi")
      const ask = yield* client.asked()
      yield* ask.choose("allow_once")
      yield* client.waitForText(sessionId, "Hello")
      expect([ask.state(), call.answered()]).toEqual(["answered", false])
      yield* TestClock.adjust("1 hour")
      expect(yield* call.response).toEqual({ stopReason: "end_turn" })
      expect(client.text(sessionId)).toBe("Hello!")
    }).pipe(Effect.scoped, Effect.provide(agent)),
  )

  it.effect("reads nothing while paused, and ends its waits after a disconnect", () =>
    Effect.gen(function* () {
      const client = yield* TestClient.make()
      const sessionId = yield* client.newSession()
      yield* client.pause
      const first = yield* client.submit(sessionId, "Hi")
      yield* client.settle
      expect([client.text(sessionId), first.answered()]).toEqual(["", false])
      yield* client.resume
      yield* first.response
      expect(client.text(sessionId)).toBe("ok")

      yield* client.disconnect
      yield* client.closed
      const cause = yield* Effect.flip(Effect.sandbox(client.prompt(sessionId, "Hi")))
      expect(Cause.pretty(cause)).toContain("stopped serving")
    }).pipe(Effect.scoped, Effect.provide(agent)),
  )
})

type Script = ReadonlyArray<TestClient.Message>

/** An agent that writes `script` for the prompt, whose id is 3, and `{}` for any later request. */
const playing = (script: Script) => (stream: Acp.Stream) =>
  Effect.promise(async () => {
    const writer = stream.writable.getWriter()
    for await (const message of stream.readable) {
      if (!("id" in message && "method" in message)) continue
      const result = message.method === "session/new" ? { sessionId: "s" } : {}
      for (const reply of message.method === "session/prompt" ? script : [{ id: message.id, result }]) {
        await writer.write({ jsonrpc: "2.0", ...reply } as Acp.AnyMessage)
      }
    }
  })

const verdict = (script: Script, options?: TestClient.Options & { readonly close?: boolean }) =>
  Effect.gen(function* () {
    const client = yield* TestClient.connect(playing(script), options)
    const sessionId = yield* client.newSession()
    yield* client.submit(sessionId, "Hi")
    if (options?.close) yield* client.request("session/close", { sessionId })
  }).pipe(Effect.scoped, Effect.matchCause({ onFailure: Cause.pretty, onSuccess: () => "passed" }))

const update = (fields: object, sessionId = "s") => ({
  method: "session/update",
  params: { sessionId, update: fields },
})
const chunk = (text = "hi") => ({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } })
const toolCall = update({ sessionUpdate: "tool_call", toolCallId: "t", status: "pending" })
const toolDone = update({ sessionUpdate: "tool_call_update", toolCallId: "t", status: "completed" })
const ask = { id: 0, method: "session/request_permission", params: { sessionId: "s" } }
const withdraw = { method: "$/cancel_request", params: { requestId: 0 } }
const done = { id: 3, result: { stopReason: "end_turn" } }

describe("the checks", () => {
  it.effect("pass an agent that keeps the rules", () =>
    Effect.gen(function* () {
      const child = update({ sessionUpdate: "subagent_update", sessionId: "child" })
      expect(yield* verdict([toolCall, ask, withdraw, toolDone, child, update(chunk(), "child"), done])).toBe("passed")
    }),
  )

  const faults: ReadonlyArray<readonly [string, Script, string]> = [
    ["no answer", [], "request 3 (session/prompt) was never answered"],
    ["two answers", [done, done], "answered twice"],
    ["an update after the answer", [done, update(chunk())], "came while no prompt was open"],
    ["a tool call left open", [toolCall, done], "answered while the tool call t of s was open"],
    ["a tool call announced twice", [toolCall, toolCall, toolDone, done], "announced twice"],
    ["an update to a closed tool call", [toolCall, toolDone, toolDone, done], "t of s is not open"],
    ["a request left open", [ask, done], "answered while request 0 (session/request_permission) was open"],
    ["a stop that nobody sent", [{ id: 3, result: { stopReason: "cancelled" } }], "nothing that the client sent"],
    ["an update for an unknown session", [update(chunk(), "other"), done], "does not have open"],
    ["a frame that is too large", [update(chunk("x".repeat(32 * 1024 * 1024))), done], "sent a frame of"],
  ]
  for (const [name, script, problem] of faults) {
    it.effect(`fail on ${name}`, () => Effect.map(verdict(script), (result) => expect(result).toContain(problem)))
  }

  it.effect("include the SDK's schema when told to", () =>
    Effect.gen(function* () {
      const client = TestClient.connect(playing([]), { checkSchema: true })
      const cause = yield* Effect.flip(Effect.sandbox(Effect.scoped(client)))
      expect(Cause.pretty(cause)).toContain("no valid InitializeResponse: result lacks protocolVersion")
    }),
  )

  it.effect("allow background work between prompts when told to, but not for ever", () =>
    Effect.gen(function* () {
      const background = true
      expect(yield* verdict([toolCall, done, update(chunk()), toolDone], { background })).toBe("passed")
      expect(yield* verdict([done, toolCall], { background })).toContain("the tool call t of s is still open")
      expect(yield* verdict([done, ask], { background, close: true })).toContain("was closed while request 0")
    }),
  )
})
