/** A Node stream as a `Socket`. `Duplex.toWeb` is not used, because on Node 20 it throws if data follows a cancel. */
import type { Duplex } from "node:stream"
import * as Effect from "effect/Effect"
import * as Socket from "effect/socket/Socket"

function readableOf(duplex: Duplex): ReadableStream<Uint8Array> {
  let isOpen = true
  return new ReadableStream({
    start: (controller) => {
      const close = (): void => {
        if (isOpen) controller.close()
        isOpen = false
      }
      if (duplex.destroyed || duplex.readableEnded) return close()
      duplex.on("end", close).on("close", close).on("error", close)
      duplex.on("data", (chunk: Uint8Array) => {
        duplex.pause()
        if (isOpen) controller.enqueue(chunk)
      })
    },
    pull: () => void duplex.resume(),
    cancel: () => void (isOpen = false),
  })
}

/** A write to a stream that has closed is dropped, because the reader reports that end. */
export const duplexSocket = (duplex: Duplex): Effect.Effect<Socket.Socket> =>
  Socket.fromTransformStream(
    Effect.sync(() => ({
      readable: readableOf(duplex),
      writable: new WritableStream<Uint8Array>({
        write: (chunk) => new Promise((resolve) => duplex.write(chunk, () => resolve())),
      }),
    })),
  )
