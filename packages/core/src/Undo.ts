/**
 * A rollback that can be taken back until the session's next prompt, and that never overwrites an edit of the user's.
 *
 * @example
 * ```ts
 * import { Undo } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const peek = Effect.fnUntraced(function* (sessionId: string) {
 *   const { undo, redo } = yield* Undo.Undo
 *   const { files } = yield* undo(sessionId, { last: 1 }, { restoreFiles: true })
 *   yield* Effect.log(`The last turn changed ${files.changed.length} files.`)
 *   yield* redo(sessionId)
 * })
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { type Backend, type BackendError, BackendHistory } from "./Backend.ts"
import { type Cut, History, type NoSuchCut } from "./History.ts"
import { isBuiltInRollback } from "./internal/history.ts"
import { FilesEdited, make, type Redone, type Undone } from "./internal/undo.ts"
import type { Busy } from "./Turn.ts"
import type { Turns } from "./Turns.ts"

export { FilesEdited }
export type { Redone, Undone }

/** Takes turns out of a session's history, and puts them back. Like a rollback, both need a session at rest. */
export class Undo extends Context.Service<
  Undo,
  {
    /**
     * Removes all that follows the cut from what the model, a load and a fork see. With `restoreFiles` it also takes back
     * what those turns did to files, or fails and changes nothing if one of these has been edited by someone else.
     */
    readonly undo: (
      sessionId: string,
      at: Cut,
      options?: { readonly restoreFiles?: boolean | undefined },
    ) => Effect.Effect<Undone, FilesEdited | Busy | NoSuchCut | BackendError>
    /** Takes back the latest undo, with its files. It gives `undefined` if there is none, as after a prompt. */
    readonly redo: (sessionId: string) => Effect.Effect<Redone | undefined, FilesEdited | Busy | BackendError>
  }
>()("acp-lifetime/Undo") {}

/** Without `BackendHistory.undo`, both calls fail as `invalid`. */
export const layer: Layer.Layer<Undo, never, Backend | Turns> = Layer.effect(Undo, make)

/**
 * The service for an agent to undo with. There is none if the backend cannot undo, or if the host has replaced or
 * decorated `History.rollback`. The agent then rolls back, so that the host's code is not passed by.
 */
export const ifUsable: Effect.Effect<Undo["Service"] | undefined> = Effect.gen(function* () {
  const canUndo = Option.exists(yield* Effect.serviceOption(BackendHistory), ({ undo }) => undo !== undefined)
  const isBuiltIn = Option.exists(yield* Effect.serviceOption(History), ({ rollback }) => isBuiltInRollback(rollback))
  return canUndo && isBuiltIn ? Option.getOrUndefined(yield* Effect.serviceOption(Undo)) : undefined
})
