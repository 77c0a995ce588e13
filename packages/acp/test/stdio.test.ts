import { spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { PassThrough } from "node:stream"
import { AcpAgent } from "@acp-lifetime/acp"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Sink, Stdio, Stream } from "effect"
import { expectMalformedLines, expectUnknownSessions, expectWrongParameters } from "./badInput.ts"
import { endTurn, scenario } from "./host.ts"
import { Wire } from "./wire.ts"

const serve = Effect.gen(function* () {
  const [input, output] = [new PassThrough(), new PassThrough()]
  const write = (data: string | Uint8Array) => Effect.sync(() => output.write(data))
  const stdio = Stdio.layerTest({
    stdin: Stream.fromAsyncIterable<Uint8Array, never>(input, (error) => expect.unreachable(String(error))),
    stdout: () => Sink.forEach(write),
  })
  const agent = yield* AcpAgent.serveStdio().pipe(Effect.provide(stdio), Effect.forkScoped)
  yield* Effect.addFinalizer(() => Effect.sync(() => input.end()))
  const wire = new Wire(input, output)
  yield* Effect.promise(() => wire.call("initialize", { protocolVersion: 1 }))
  return { agent, wire, id: yield* Effect.promise(() => wire.newSession()) }
})

describe("the connection answers with the proper error, and lives on, after", () => {
  const checks = {
    "malformed lines and odd request ids": expectMalformedLines,
    "wrong parameters": expectWrongParameters,
    "unknown and odd session ids": expectUnknownSessions,
  }
  for (const [name, check] of Object.entries(checks)) {
    scenario(name, function* () {
      const { id, wire } = yield* serve
      yield* Effect.promise(() => check(wire, id))
      expect((yield* Effect.promise(() => wire.prompt(id, "Hi"))).result).toEqual(endTurn)
      expect(yield* (yield* ScriptedBackend.ScriptedBackend).requests).toHaveLength(1)
    })
  }

  scenario("an oversized line that is no request", function* () {
    const { id, wire } = yield* serve
    const response = yield* Effect.promise(() => wire.exchange(`${"x".repeat(33 * 1024 * 1024)}\n`))
    expect(response).toMatchObject({ id: null, error: { data: { reason: "too-large" } } })
    expect((yield* Effect.promise(() => wire.prompt(id, "Hi"))).result).toEqual(endTurn)
  })
})

scenario("a message may arrive in pieces that split a character", function* () {
  const { id, wire } = yield* serve
  const params = { sessionId: id, prompt: [{ type: "text", text: "é😀" }] }
  for (const byte of Buffer.from(JSON.stringify({ jsonrpc: "2.0", id: "p", method: "session/prompt", params }))) {
    wire.input.write(Uint8Array.of(byte))
    yield* Effect.yieldNow
  }
  yield* Effect.promise(() => wire.exchange("\n"))
  expect((yield* (yield* ScriptedBackend.ScriptedBackend).requested()).inputs).toEqual(["é😀"])
})

scenario("a Cancel on the last line takes effect, even without its newline", function* () {
  const { agent, id, wire } = yield* serve
  const backend = yield* ScriptedBackend.ScriptedBackend
  yield* backend.reply(ScriptedBackend.gate().wait)
  void wire.prompt(id, "Hi")
  yield* backend.requested()
  wire.input.end(JSON.stringify({ jsonrpc: "2.0", method: "session/cancel", params: { sessionId: id } }))
  yield* Fiber.join(agent)
  expect((yield* backend.emitted("CycleEnded")).outcome).toEqual({ _tag: "Interrupted", reason: "user" })
})

it("what a step logs or prints goes to standard error", async () => {
  const agent = spawn(process.execPath, [join(import.meta.dirname, "fixtures", "agent.ts")])
  let stdout = ""
  agent.stdout.on("data", (chunk: Buffer) => (stdout += chunk.toString()))
  const stderr = text(agent.stderr)
  const wire = new Wire(agent.stdin, agent.stdout)
  await wire.call("initialize", { protocolVersion: 1 })
  expect((await wire.prompt(await wire.newSession(), "log")).result).toEqual(endTurn)
  agent.stdin.end()
  await once(agent, "close")
  expect(await stderr).toMatch(/logged[^]*printed/)
  expect(stdout).not.toMatch(/logged|printed/)
})
