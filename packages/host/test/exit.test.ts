/** What a client is sent when the host cancels its work and then stops serving it at once, as `shutdown --force` does. */
import { PassThrough } from "node:stream"
import { Host } from "@acp-lifetime/host"
import { readLines } from "@acp-lifetime/shared/lineSplitter"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Queue, Sink, Stdio, Stream } from "effect"
import { hostLayer } from "./support.ts"

const layer = Layer.provideMerge(hostLayer, ScriptedBackend.layer())

/** A client with a running prompt (id 3) and a queued one (id 4). `exit` stops serving it, and gives the later responses. */
const setUp = Effect.gen(function* () {
  const [host, backend] = [yield* Host.Host, yield* ScriptedBackend.ScriptedBackend]
  const input = yield* Queue.unbounded<Uint8Array>()
  const received = yield* Queue.unbounded<any>()
  const output = new PassThrough()
  readLines(output, (line) => Queue.offerUnsafe(received, JSON.parse(line)))
  const stdio = Stdio.make({
    args: Effect.succeed([]),
    stdin: Stream.fromQueue(input),
    stdout: () =>
      Sink.forEach((chunk) => Effect.callback((resume) => void output.write(chunk, () => resume(Effect.void)))),
    stderr: () => Sink.drain,
  })
  const serving = yield* Effect.forkChild(host.serveStdio(stdio))
  const send = (id: number, method: string, params: object) =>
    Queue.offer(input, Buffer.from(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`))
  const response = (id: number) => Effect.repeat(Queue.take(received), { until: (message) => message.id === id })

  yield* Effect.andThen(send(1, "initialize", { protocolVersion: 1 }), response(1))
  yield* send(2, "session/new", { cwd: "/project", mcpServers: [] })
  const { sessionId } = (yield* response(2)).result
  const gate = ScriptedBackend.gate()
  yield* backend.reply([gate.wait])
  for (const id of [3, 4]) yield* send(id, "session/prompt", { sessionId, prompt: [{ type: "text", text: "Work" }] })
  yield* gate.reached
  yield* Effect.repeat(host.sessions, { until: ([session]) => session?.queue.length === 1 })
  const exit = Effect.gen(function* () {
    yield* Fiber.interrupt(serving)
    const responses = (yield* Queue.clear(received)).filter(({ method }) => method === undefined)
    return Object.fromEntries(responses.map(({ id, result }) => [id, result?.stopReason]))
  })
  return { cancel: host.cancel(sessionId), exit }
})

it.effect("answers the cancelled prompts before the connection closes", () =>
  Effect.gen(function* () {
    const { cancel, exit } = yield* setUp
    yield* cancel
    expect(yield* exit).toEqual({ 3: "cancelled", 4: "cancelled" })
  }).pipe(Effect.provide(layer)),
)

it.effect("does not wait for prompts whose work goes on", () =>
  Effect.gen(function* () {
    expect(yield* (yield* setUp).exit).toEqual({})
  }).pipe(Effect.provide(layer)),
)
