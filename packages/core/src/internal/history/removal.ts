/**
 * Takes turns out of a history, and puts them back. A rollback and an undo are the same two calls of the backend, `stage`
 * and `commit`. They differ only in whether the backend keeps the turns for a redo.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { BackendError, type FileChanges, type Snapshot, type UndoResult } from "../../Backend.ts"
import { within } from "../calls.ts"
import { entries, type Entry } from "./boundaries.ts"
import type { Gate } from "./gate.ts"
import { type Cut, liesWithin, position } from "./position.ts"
import { asBusy, type AtRest, type Reader } from "./reader.ts"

/** Nothing was changed, because that would overwrite what somebody else has done, or may have done, to these files. */
export class FilesEdited extends Schema.TaggedError<FilesEdited>()("FilesEdited", {
  paths: Schema.Array(Schema.String),
  message: Schema.String,
}) {}

/** The options of a rollback and of an undo. */
export interface RemovalOptions {
  readonly restoreFiles?: boolean | undefined
  /** If false, the result's `kept` is empty, and only the end of a long session is read. */
  readonly withKept?: boolean | undefined
}

/** What an undo did. */
export interface Undone {
  readonly kept: ReadonlyArray<Entry>
  readonly removed: ReadonlyArray<Entry>
  readonly files: FileChanges
  /** True if `redo` can put the removed turns back. It is false if the backend has no `redo`. */
  readonly canRedo: boolean
  /** True if the undos before this one can no longer be taken back. */
  readonly earlierAreFinal: boolean
}

/** What a redo did. */
export interface Redone {
  readonly restored: ReadonlyArray<Entry>
  readonly files: FileChanges
}

type Done = Extract<UndoResult, { _tag: "Done" }>

const noChanges: FileChanges = { changed: [], notRestored: [] }

const doneOrError = (result: UndoResult): Effect.Effect<Done, FilesEdited | BackendError> => {
  if (result._tag === "Done") return Effect.succeed(result)
  if (result._tag === "Refused") return Effect.fail(new BackendError({ reason: "invalid", message: result.message }))
  const { paths } = result
  const message = `That would overwrite edits to ${paths.length === 1 ? paths[0] : `${paths.length} files`}.`
  return Effect.fail(new FilesEdited({ paths, message }))
}

/** The ids of the inputs that a host sent, and that no cycle has read. */
function unreadInputs({ events }: Snapshot): ReadonlySet<string> {
  const inputIds = new Set<string>()
  for (const event of events) {
    if (event._tag === "InputAdmitted" && event.turnId !== undefined) inputIds.add(event.inputId)
    else if (event._tag === "InputDelivered") inputIds.delete(event.inputId)
  }
  return inputIds
}

const idsOf = (turns: ReadonlyArray<Entry>): ReadonlyArray<string> => turns.map(({ turnId }) => turnId)

/** Makes `rollback`, `undo` and `redo`, which must run behind the session's gate. */
export const makeRemoval = (reader: Reader) => {
  const { backend, history } = reader.agent
  const { callDeadline, cutDeadline } = reader.limits
  const hasRedo = history?.redo !== undefined

  /** Clears a staged rollback that failed or was not committed, because the next input would otherwise commit it. */
  const abandon = Effect.fnUntraced(function* (gate: Gate, sessionId: string, { port, snapshot }: AtRest) {
    // Schedule another clear anyway, because a stage that timed out may reach the backend after this clear.
    yield* gate.leftStaged
    // A clear may run a cycle, which would deliver anything that is left in the intake.
    yield* Effect.forEach(unreadInputs(snapshot), (inputId) => backend.withdraw(sessionId, inputId)).pipe(
      Effect.andThen(port.clear(sessionId)),
      within(cutDeadline, "clear the rollback"),
      Effect.catch(({ message }) => Effect.logWarning(`A rollback is still staged. ${message}`)),
    )
  })

  /**
   * Succeeds if the input `before` has left the history in spite of an `uncertain` error. A user who was told that such a
   * commit had failed would try again, and lose another turn.
   */
  const confirmRemoved = (sessionId: string, before: string, error: BackendError): Effect.Effect<void, BackendError> =>
    Effect.matchEffect(reader.snapshot(sessionId).pipe(within(cutDeadline, "read the session")), {
      onSuccess: ({ events }) =>
        entries(sessionId, events).some(({ inputId }) => inputId === before) ? Effect.fail(error) : Effect.void,
      onFailure: () => {
        const message = `${error.message} The turns may be gone even so. Load the session to see.`
        return Effect.fail(new BackendError({ reason: "uncertain", message }))
      },
    })

  /** Removes the turns that follow the cut. `done` is the backend's report, if it gave one. */
  const remove = Effect.fnUntraced(function* (
    gate: Gate,
    sessionId: string,
    at: Cut,
    { files, redoable, withKept }: Readonly<Record<"files" | "redoable" | "withKept", boolean>>,
  ) {
    const suffices = withKept ? undefined : liesWithin(at)
    const session = yield* reader.atRest(sessionId, { allowBackground: false, suffices })
    const { port, turns } = session
    const index = yield* position(turns, at)
    const [kept, removed] = [withKept ? turns.slice(0, index) : [], turns.slice(index)]
    const before = removed[0]?.inputId
    if (before === undefined) return { kept, removed, done: undefined }

    let staged: UndoResult | void = undefined
    const stageAndCommit = Effect.gen(function* () {
      staged = yield* port.stage(sessionId, { before, files }).pipe(within(cutDeadline, "stage the rollback"))
      if (staged && staged._tag !== "Done") return
      yield* port.commit(sessionId, { redoable }).pipe(within(cutDeadline, "commit the rollback"))
    })
    const done = yield* stageAndCommit.pipe(
      Effect.onError(() => abandon(gate, sessionId, session)),
      Effect.catchIf(
        ({ reason }) => reason === "uncertain",
        (error) => confirmRemoved(sessionId, before, error),
      ),
      Effect.mapError(asBusy),
      Effect.flatMap(() => (staged ? doneOrError(staged) : Effect.undefined)),
    )
    yield* gate.removed(idsOf(removed))
    return { kept, removed, done }
  })

  const rollback = (
    gate: Gate,
    sessionId: string,
    at: Cut,
    { restoreFiles = false, withKept = true }: RemovalOptions,
  ) =>
    Effect.map(
      remove(gate, sessionId, at, { files: restoreFiles, redoable: false, withKept }),
      ({ kept, removed, done }) => (restoreFiles && done ? { kept, removed, files: done.files } : { kept, removed }),
    )

  const undo = Effect.fnUntraced(function* (
    gate: Gate,
    sessionId: string,
    at: Cut,
    { restoreFiles = false, withKept = true }: RemovalOptions,
  ) {
    // An undo must lose no file, so it leaves files alone if the backend could not put them back.
    const options = { files: restoreFiles && hasRedo, redoable: hasRedo, withKept }
    const { kept, removed, done } = yield* remove(gate, sessionId, at, options)
    const whyNone = restoreFiles && !hasRedo ? { whyNone: "This agent cannot restore them safely." } : {}
    return {
      kept,
      removed,
      files: { ...(done?.files ?? noChanges), ...whyNone },
      canRedo: hasRedo && removed.length > 0,
      earlierAreFinal: done?.earlierAreFinal ?? false,
    } satisfies Undone
  })

  const redo = Effect.fnUntraced(function* (gate: Gate, sessionId: string) {
    const { port, turns } = yield* reader.atRest(sessionId, {
      allowBackground: false,
      suffices: liesWithin({ last: 1 }),
    })
    if (!port.redo) return undefined
    const result = yield* port.redo(sessionId).pipe(within(callDeadline, "take back the undo"), Effect.mapError(asBusy))
    if (result === undefined) return undefined
    const { files } = yield* doneOrError(result)
    // The redo has happened. A user who was told that it had failed would try again, and take back another undo.
    const latest = turns.at(-1)?.turnId
    const suffices = latest === undefined ? undefined : liesWithin({ after: latest })
    const now = yield* Effect.orElseSucceed(reader.turns(sessionId, suffices), () => turns)
    const restored = now.slice(now.findIndex(({ turnId }) => turnId === latest) + 1)
    yield* gate.restored(idsOf(restored))
    return { restored, files } satisfies Redone
  })

  return { rollback, undo, redo }
}
