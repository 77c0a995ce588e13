/** Effect's `Stdio` as an SDK stream. */
import { Buffer } from "node:buffer"
import * as Acp from "@agentclientprotocol/sdk/unstable"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { Stdio } from "effect/Stdio"
import * as Stream from "effect/Stream"
import { makeLineFilter } from "./lines.ts"

/** Past this much unwritten output, a frame's sender waits. */
const bufferedBytes = 64 * 1024
const flushDeadline = "1 second"

/** The stream, which stays open for as long as the scope. */
export const stream: Effect.Effect<Acp.Stream, never, Stdio | Scope.Scope> = Effect.gen(function* () {
  const stdio = yield* Stdio
  const run = Effect.runPromiseWith(yield* Effect.context())
  const frames = yield* Queue.unbounded<Uint8Array, Cause.Done>()
  const room = Latch.makeUnsafe(true)
  let buffered = 0

  // A write costs more than making its frame, so all the frames that are ready go out in one.
  const joined = (ready: ReadonlyArray<Uint8Array>): [Uint8Array] => {
    buffered = 0
    room.openUnsafe()
    return [Buffer.concat(ready)]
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

  const write = (frame: Uint8Array): Promise<void> | undefined => {
    if (!Queue.offerUnsafe(frames, frame)) return Promise.reject(new Error("Standard output is closed"))
    buffered += frame.byteLength
    if (buffered < bufferedBytes) return undefined
    room.closeUnsafe()
    return run(room.await)
  }
  const output = new WritableStream<Uint8Array>({ write })
  const refuse = async (response: Acp.AnyMessage): Promise<void> => write(Buffer.from(`${JSON.stringify(response)}\n`))
  const input = yield* Stream.toReadableStreamEffect(Stream.interruptWhen(stdio.stdin, Fiber.await(writer)))
  return Acp.ndJsonStream(output, input.pipeThrough(makeLineFilter(refuse)))
})
