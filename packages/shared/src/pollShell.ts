/** Polls a running shell, whose output no event carries. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Backoff, doubling } from "./backoff.ts"

/**
 * Runs `read` after each pause, and emits its text, which is empty if the shell has printed nothing new. The pause is
 * 200 ms, within which most commands end. It doubles up to a second while the shell is silent.
 */
export const pollShell = (read: Effect.Effect<string>): Stream.Stream<string> =>
  Stream.suspend(() => {
    const backoff = new Backoff(doubling("200 millis", "1 second"))
    const poll = Effect.gen(function* () {
      yield* backoff.sleep
      const text = yield* read
      if (text !== "") backoff.reset()
      return text
    })
    return Stream.fromEffectRepeat(poll)
  })
