/** The address of the server. `OpenCodeBackend` exports it. */
import type * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"

/** Where an OpenCode server listens, and its password. */
export interface Server {
  /** Such as `http://127.0.0.1:4096`. It may have a path prefix. */
  readonly url: string
  readonly password?: Redacted.Redacted<string> | undefined
  /**
   * This waits until the server has ended and new calls no longer go to it, and then gives a sentence that tells the user
   * what happened. Only a caller that can observe the server's process sets it.
   */
  readonly ended?: Effect.Effect<string> | undefined
}
