/** Effect's `Stdio` as an SDK stream. */
import * as Acp from "@agentclientprotocol/sdk/unstable"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { Stdio } from "effect/Stdio"
import * as Stream from "effect/Stream"
import { makeLineFilter } from "./lines.ts"

const bufferedFrames = 16
const flushDeadline = "1 second"

export const stream: Effect.Effect<Acp.Stream, never, Stdio | Scope.Scope> = Effect.gen(function* () {
  const stdio = yield* Stdio
  const run = Effect.runPromiseWith(yield* Effect.context())
  const frames = yield* Queue.bounded<Uint8Array, Cause.Done>(bufferedFrames)
  const writer = yield* Stream.fromQueue(frames).pipe(
    Stream.run(stdio.stdout()),
    Effect.ignore,
    Effect.ensuring(Queue.shutdown(frames)),
    Effect.forkScoped,
  )
  yield* Effect.addFinalizer(() =>
    Effect.andThen(Queue.end(frames), Effect.timeoutOption(Fiber.await(writer), flushDeadline)),
  )

  const waitForRoom = async (frame: Uint8Array): Promise<void> => {
    if (!(await run(Queue.offer(frames, frame)))) throw new Error("Standard output is closed")
  }
  const output = new WritableStream<Uint8Array>({
    write: (frame) => (Queue.offerUnsafe(frames, frame) ? undefined : waitForRoom(frame)),
  })
  const refuse = (response: Acp.AnyMessage): Promise<void> =>
    waitForRoom(new TextEncoder().encode(`${JSON.stringify(response)}\n`))
  const input = yield* Stream.toReadableStreamEffect(Stream.interruptWhen(stdio.stdin, Fiber.await(writer)))
  return Acp.ndJsonStream(output, input.pipeThrough(makeLineFilter(refuse)))
})
