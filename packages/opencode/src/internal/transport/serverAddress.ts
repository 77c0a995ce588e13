/** The address of the server. `OpenCodeBackend` exports it. */
import type * as Redacted from "effect/Redacted"

/** Where an OpenCode server listens, and its password. */
export interface Server {
  /** Such as `http://127.0.0.1:4096`. It may have a path prefix. */
  readonly url: string
  readonly password?: Redacted.Redacted<string> | undefined
}
