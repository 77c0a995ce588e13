/** The address of the server. `OpenCodeBackend` exports it. */
import type * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"

/** Where an OpenCode server listens, and its password. */
export interface Server {
  /** Such as `http://127.0.0.1:4096`. It may have a path prefix. */
  readonly url: string
  readonly password?: Redacted.Redacted<string> | undefined
  /**
   * Set by whoever can observe the server's process. It waits until the server has ended and its address is no longer
   * given out, and then says what happened in a sentence for the user.
   */
  readonly ended?: Effect.Effect<string> | undefined
}
