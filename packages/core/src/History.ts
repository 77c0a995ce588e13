/** Fork and rollback. Both cut between turns, behind the gate that `Turns` also takes. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Backend, BackendError, PermissionRule, SessionInfo } from "./Backend.ts"
import type { Content } from "./Content.ts"
import { make, NoSuchCut } from "./internal/history.ts"
import type { Busy } from "./Turn.ts"
import type { Turns } from "./Turns.ts"

/** A turn in a session's history. Wakes are not listed: each stays with the turn before it. */
export interface Entry {
  /** The same after a restart, and in a fork. */
  readonly turnId: string
  /** The message that began the turn. Its id differs in a fork. */
  readonly inputId: string
  readonly content: ReadonlyArray<Content>
}

/** Where to cut: before a turn, after a turn, or before the last so many turns. */
export type Cut = { readonly before: string } | { readonly after: string } | { readonly last: number }

export { NoSuchCut }

export interface ForkOptions {
  /** Without it the fork gets the whole history. */
  readonly at?: Cut | undefined
  /** The fork's directory and permission rules. They default to the source's. */
  readonly directory?: string | undefined
  readonly permissions?: ReadonlyArray<PermissionRule> | undefined
}

export class History extends Context.Service<
  History,
  {
    /** A session's turns, oldest first. */
    readonly turns: (sessionId: string) => Effect.Effect<ReadonlyArray<Entry>, BackendError>
    /** Copies a session up to the cut, and leaves the source as it is. */
    readonly fork: (
      sessionId: string,
      options?: ForkOptions,
    ) => Effect.Effect<SessionInfo, Busy | NoSuchCut | BackendError>
    /** Removes all that follows the cut. Files stay as they are unless `restoreFiles` is set. */
    readonly rollback: (
      sessionId: string,
      at: Cut,
      options?: { readonly restoreFiles?: boolean | undefined },
    ) => Effect.Effect<
      { readonly kept: ReadonlyArray<Entry>; readonly removed: ReadonlyArray<Entry> },
      Busy | NoSuchCut | BackendError
    >
  }
>()("acp-lifetime/History") {}

/** Without `BackendHistory`, fork and rollback fail as `invalid`. */
export const layer: Layer.Layer<History, never, Backend | Turns> = Layer.effect(History, make)
