/** Turns a stream of states into what a `watch` gives. */
import * as Stream from "effect/Stream"
import type { ClientError } from "./types.ts"
import { aborted } from "./waiting.ts"

/**
 * A slow reader skips to the latest state. It must not hold up the stream, which shares a socket with its calls. The
 * iteration ends when the signal aborts or the client closes.
 */
export const latestOf = <A>(states: Stream.Stream<A, ClientError>, signal: AbortSignal | undefined): AsyncIterable<A> =>
  states.pipe(
    Stream.interruptWhen(aborted(signal)),
    Stream.buffer({ capacity: 1, strategy: "sliding" }),
    Stream.catch((error) => (error.reason === "closed" ? Stream.empty : Stream.fail(error))),
    Stream.toAsyncIterable,
  )
