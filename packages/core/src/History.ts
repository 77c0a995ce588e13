/** Fork and rollback. Both cut between turns, behind the gate that `Turns` also takes. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Backend, BackendError, FileChanges, SessionInfo } from "./Backend.ts"
import type { Entry } from "./internal/history/boundaries.ts"
import { type Cut, type ForkHook, type ForkOptions, make, NoSuchCut } from "./internal/history.ts"
import type { Busy } from "./Turn.ts"
import type { Turns } from "./Turns.ts"

export { NoSuchCut }
export type { Cut, Entry, ForkHook, ForkOptions }

/** Lists a session's turns, and cuts between them. */
export class History extends Context.Service<
  History,
  {
    /** A session's turns, oldest first, each as the user typed it and with its outcome. */
    readonly turns: (sessionId: string) => Effect.Effect<ReadonlyArray<Entry>, BackendError>
    /** Copies a session up to the cut, and leaves the source as it is. */
    readonly fork: (
      sessionId: string,
      options?: ForkOptions,
    ) => Effect.Effect<SessionInfo, Busy | NoSuchCut | BackendError>
    /** Runs the hook for each fork until the scope closes. If a hook fails, the copy is deleted and `fork` fails. */
    readonly onFork?: ((hook: ForkHook) => Effect.Effect<void, never, Scope.Scope>) | undefined
    /**
     * Removes all that follows the cut. Files stay as they are unless `restoreFiles` is set. With it, `files` says what
     * changed and where the saved copies are, and the call fails as `invalid` if it would overwrite someone else's edit.
     */
    readonly rollback: (
      sessionId: string,
      at: Cut,
      options?: { readonly restoreFiles?: boolean | undefined },
    ) => Effect.Effect<
      {
        readonly kept: ReadonlyArray<Entry>
        readonly removed: ReadonlyArray<Entry>
        readonly files?: FileChanges | undefined
      },
      Busy | NoSuchCut | BackendError
    >
  }
>()("acp-lifetime/History") {}

/** Without `BackendHistory`, fork and rollback fail as `invalid`. */
export const layer: Layer.Layer<History, never, Backend | Turns> = Layer.effect(History, make)
