/** Effect's `Stdio` as an SDK stream. */
import { Buffer } from "node:buffer"
import { Console } from "node:console"
import * as Acp from "@agentclientprotocol/sdk/unstable"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { Stdio } from "effect/Stdio"
import * as Stream from "effect/Stream"
import { makeLineFilter } from "./internal/transport/lines.ts"
import { Outlet } from "./internal/transport/outlet.ts"

/** The sender of a frame waits while more than this many characters are unwritten. */
const bufferedLength = 64 * 1024
const flushDeadline = "1 second"

/**
 * Sends all of the console's output to standard error, for the rest of the process. Providing a logger would not be
 * enough, because the Layers beneath the agent keep the logger that they were built with, and also log while they close.
 */
export const printToStderr: Effect.Effect<void> = Effect.sync(() => {
  Object.assign(console, new Console(process.stderr))
})

/** The stream, which stays open for as long as the scope. */
export const stream: Effect.Effect<Acp.Stream, never, Stdio | Scope.Scope> = Effect.gen(function* () {
  const stdio = yield* Stdio
  const run = Effect.runPromiseWith(yield* Effect.context())
  const frames = yield* Queue.unbounded<string, Cause.Done>()
  const room = Latch.makeUnsafe(true)
  let buffered = 0

  // A write costs more than making its frame, so all the frames that are ready go out in one.
  const joined = (ready: ReadonlyArray<string>): [Uint8Array] => {
    buffered = 0
    room.openUnsafe()
    return [Buffer.from(ready.join(""))]
  }
  const writer = yield* Stream.fromQueue(frames).pipe(
    Stream.mapArray(joined),
    Stream.run(stdio.stdout()),
    Effect.ignore,
    Effect.ensuring(Effect.andThen(Queue.shutdown(frames), room.open)),
    Effect.forkScoped,
  )
  yield* Effect.addFinalizer(() =>
    Effect.andThen(Queue.end(frames), Effect.timeoutOption(Fiber.await(writer), flushDeadline)),
  )

  const write = (frame: string): Promise<void> | undefined => {
    if (!Queue.offerUnsafe(frames, frame)) return Promise.reject(new Error("Standard output is closed"))
    buffered += frame.length
    if (buffered < bufferedLength) return undefined
    room.closeUnsafe()
    return run(room.await)
  }
  const send = (message: Acp.AnyMessage): Promise<void> | undefined => write(`${JSON.stringify(message)}\n`)
  const refuse = async (response: Acp.AnyMessage): Promise<void> => send(response)
  const answersToBadLines = new WritableStream<Uint8Array>({ write: (line) => write(Buffer.from(line).toString()) })
  const input = yield* Stream.toReadableStreamEffect(Stream.interruptWhen(stdio.stdin, Fiber.await(writer)))
  const { readable } = Acp.ndJsonStream(answersToBadLines, input.pipeThrough(makeLineFilter(refuse)))
  // The SDK's own writable would encode each frame by itself, and take it through a second stream.
  return { readable, writable: new Outlet(send) }
})
