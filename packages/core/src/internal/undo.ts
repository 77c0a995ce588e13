/** Undo and redo over the backend port. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { BackendError, type BackendHistory, type FileChanges, type UndoResult } from "../Backend.ts"
import { Limits } from "../Limits.ts"
import { Turns } from "../Turns.ts"
import type { Entry } from "./history/boundaries.ts"
import { within } from "./calls.ts"
import { asBusy, type Cut, makeCuts, tellRemoved } from "./history.ts"

/** Nothing was changed, because that would overwrite what somebody else has done, or may have done, to these files. */
export class FilesEdited extends Schema.TaggedError<FilesEdited>()("FilesEdited", {
  paths: Schema.Array(Schema.String),
  message: Schema.String,
}) {}

/** What an undo did. */
export interface Undone {
  readonly kept: ReadonlyArray<Entry>
  readonly removed: ReadonlyArray<Entry>
  readonly files: FileChanges
  /** True if the undos before this one can no longer be taken back. */
  readonly earlierAreFinal: boolean
}

/** What a redo did. */
export interface Redone {
  readonly restored: ReadonlyArray<Entry>
  readonly files: FileChanges
}

const noChanges: FileChanges = { changed: [], notRestored: [] }

const doneOrError = (
  result: UndoResult,
): Effect.Effect<Extract<UndoResult, { _tag: "Done" }>, FilesEdited | BackendError> => {
  if (result._tag === "Done") return Effect.succeed(result)
  if (result._tag === "Refused") return Effect.fail(new BackendError({ reason: "invalid", message: result.message }))
  const { paths } = result
  const message = `That would overwrite edits to ${paths.length === 1 ? paths[0] : `${paths.length} files`}.`
  return Effect.fail(new FilesEdited({ paths, message }))
}

const portOf = ({ undo }: BackendHistory["Service"]): Effect.Effect<NonNullable<typeof undo>, BackendError> =>
  undo
    ? Effect.succeed(undo)
    : Effect.fail(
        new BackendError({ reason: "invalid", message: "This backend can roll back, but cannot undo or redo." }),
      )

/** Makes the `Undo` service. */
export const make = Effect.gen(function* () {
  const turns = yield* Turns
  const { callDeadline } = yield* Limits
  const cuts = yield* makeCuts

  const undo = (sessionId: string, at: Cut, options?: { readonly restoreFiles?: boolean | undefined }) =>
    turns.exclusive(
      sessionId,
      Effect.fn("Undo.undo")(function* (gate) {
        const files = options?.restoreFiles ?? false
        const { kept, removed, staged } = yield* cuts.remove(gate, sessionId, at, {
          stage: (history, before) =>
            Effect.flatMap(portOf(history), (port) => port.stage(sessionId, { before, files })),
          hasStaged: ({ _tag }) => _tag === "Done",
          finish: (history) => Effect.flatMap(portOf(history), (port) => port.keep(sessionId)),
        })
        const done = staged && (yield* doneOrError(staged))
        return { kept, removed, files: done?.files ?? noChanges, earlierAreFinal: done?.earlierAreFinal ?? false }
      }),
    )

  const redo = (sessionId: string) =>
    turns.exclusive(
      sessionId,
      Effect.fn("Undo.redo")(function* (gate) {
        yield* tellRemoved(gate, [])
        const { history, all } = yield* cuts.inspect(sessionId, { background: false })
        const port = yield* portOf(history)
        const result = yield* port
          .redo(sessionId)
          .pipe(within(callDeadline, "take back the undo"), Effect.mapError(asBusy))
        if (result === undefined) return undefined
        const { files } = yield* doneOrError(result)
        // The redo has happened. Told that it failed, the user would try again and take back another undo.
        const restored = (yield* Effect.orElseSucceed(cuts.turns(sessionId), () => all)).slice(all.length)
        yield* gate.restored?.(restored.map(({ turnId }) => turnId)) ?? Effect.void
        return { restored, files }
      }),
    )

  return { undo, redo }
})
