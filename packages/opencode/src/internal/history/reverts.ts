/**
 * Rollback, undo and redo, all of which use OpenCode's revert.
 *
 * Before a revert is staged, the session's record notes it as `staged`, so that the next host clears it after a crash.
 * A rollback then commits the revert. An undo leaves the revert staged until OpenCode commits it with the next prompt,
 * and the record lists it under `undone` in place of `staged`.
 */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Records } from "../sessions/records.ts"
import { recordOf, type Undo, undosOf } from "../sessions/stored.ts"
import type { Api } from "../transport/api.ts"
import { type Call, ignoreNotFound, refuse } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"
import { type Inbox, isMessageId } from "../turns/inbox.ts"
import { makeFileGuard, withoutFiles } from "./fileGuard.ts"

type Port = Backend.BackendHistory["Service"]

/** Fails with `not-found` if the server could have no message with this id. */
export const checkMessage = (id: string | undefined): Call =>
  id === undefined || isMessageId(id) ? Effect.void : Effect.fail(refuse("not-found", "Message not found."))

/** Removes the note of a staged revert from the session's record. A note that is left behind names no revert, and does no harm. */
export const forgetStaged = (records: Records, sessionId: string): Effect.Effect<void> =>
  Effect.ignore(records.update(sessionId, (record) => ({ ...record, staged: undefined })))

/** Stages a revert without files in a session that has none, for a caller that will clear the revert again. */
export const stageTemporarily = Effect.fnUntraced(function* (
  api: Api,
  records: Records,
  sessionId: string,
  before: string,
): Effect.fn.Return<void, Backend.BackendError> {
  yield* records.update(sessionId, (record) => ({ ...record, staged: before, undone: undefined }))
  const body = { messageID: before, files: false }
  yield* Effect.tapError(api.act("POST", sessionId, ["revert", "stage"], { body, repeatable: true }), ({ reason }) =>
    reason === "uncertain" ? Effect.void : forgetStaged(records, sessionId),
  )
})

const foreignUndo =
  "OpenCode has an undo of its own that restored files. Redo it there, or send a prompt, and try again."

/** Makes the calls of the port that take turns out of a history and put them back. */
export const makeReverts = (api: Api, records: Records, inbox: Inbox): Omit<Port, "activity" | "fork"> => {
  const guard = makeFileGuard(api)

  const record = (sessionId: string, undos: ReadonlyArray<Undo>, staged?: string): Call<Wire.SessionData> =>
    records.update(sessionId, (stored) => ({ ...stored, staged, undone: undos.length > 0 ? undos : undefined }))

  /** Stages a revert, and returns the session as it then is. */
  const revert = (sessionId: string, messageID: string, files: boolean): Call<Wire.SessionData> =>
    Effect.andThen(
      api.act("POST", sessionId, ["revert", "stage"], { body: { messageID, files }, repeatable: true }),
      api.session(sessionId),
    )

  /** Lists the staged revert as the latest undo. */
  const keep = (sessionId: string): Call =>
    records.update(sessionId, ({ undone = [], ...stored }, { revert, time }) => {
      // If nothing is staged, another client's prompt has made the undo final.
      if (revert === undefined) return { ...stored, staged: undefined }
      const position = undone.findIndex(({ before }) => before === revert.messageID)
      const latest = { before: revert.messageID, filesAt: revert.files?.length ? time.updated : undefined }
      return { ...stored, staged: undefined, undone: [...(position < 0 ? undone : undone.slice(0, position)), latest] }
    })

  const goBackTo = (sessionId: string, { before, filesAt }: Undo): Call<Wire.SessionData> =>
    // The record lists this undo already, and only lacks the new time.
    Effect.tap(revert(sessionId, before, filesAt !== undefined), () => Effect.ignore(keep(sessionId)))

  const stage = Effect.fnUntraced(function* (
    sessionId: string,
    { before, files }: Parameters<Port["stage"]>[1],
  ): Effect.fn.Return<Backend.UndoResult, Backend.BackendError> {
    yield* checkMessage(before)
    const session = yield* api.session(sessionId)
    const earlier = undosOf(session)
    const latest = earlier.at(-1)
    const isOurs = latest !== undefined || recordOf(session).staged === session.revert?.messageID
    if (!isOurs && session.revert?.files?.length) return { _tag: "Refused", message: foreignUndo }

    // Staging without files over a revert that was never committed puts back the files that the revert had restored.
    const withoutRestoring = latest ? Effect.succeed(withoutFiles) : guard.toClear(session)
    const permit = yield* files ? guard.toRevert(session, before) : withoutRestoring
    if (permit._tag !== "Permit") return permit

    // One revert cannot restore the files of its later turns alone, and staging without files would put them all back.
    const earlierAreFinal = !files && latest?.filesAt !== undefined
    if (earlierAreFinal) yield* inbox.commitUndos(sessionId)
    const recorded = record(sessionId, earlierAreFinal ? [] : earlier, before)
    const changes = yield* permit.restore(Effect.andThen(recorded, revert(sessionId, before, files)))
    return { _tag: "Done", files: changes, earlierAreFinal }
  })

  const clearAll = Effect.fnUntraced(function* (session: Wire.SessionData) {
    yield* inbox.runEmptyCycle(session.id)
    yield* api.wait(session.id)
    yield* Effect.ignore(record(session.id, []))
    return { ...session, revert: undefined }
  })

  const redo = Effect.fnUntraced(function* (
    sessionId: string,
  ): Effect.fn.Return<Backend.UndoResult | undefined, Backend.BackendError> {
    const session = yield* api.session(sessionId)
    const undos = undosOf(session)
    if (undos.length === 0) return undefined
    const permit = yield* guard.toRedo(session)
    if (permit._tag !== "Permit") return permit
    const previous = undos.at(-2)
    return { _tag: "Done", files: yield* permit.restore(previous ? goBackTo(sessionId, previous) : clearAll(session)) }
  })

  const commit: Port["commit"] = (sessionId, { redoable }) =>
    redoable
      ? keep(sessionId)
      : Effect.andThen(
          api.act("POST", sessionId, ["revert", "commit"], { repeatable: true }),
          Effect.ignore(record(sessionId, [])),
        )

  /** Takes back a revert that was never committed, and returns whether that has run a cycle. */
  const clearRevert = Effect.fnUntraced(function* (sessionId: string) {
    const session = yield* api.session(sessionId)
    if (session.revert === undefined || undosOf(session).length > 0) return false
    let ranCycle = false
    const takeBack = Effect.gen(function* () {
      const latest = recordOf(session).undone?.at(-1)
      // If the latest undo has become final, the server no longer has its message.
      const atLatestUndo = latest && (yield* ignoreNotFound(goBackTo(sessionId, latest)))
      ranCycle = atLatestUndo === undefined
      return atLatestUndo ?? (yield* Effect.as(inbox.runEmptyCycle(sessionId), { ...session, revert: undefined }))
    })
    const { saved } = yield* (yield* guard.toClear(session)).restore(takeBack)
    if (saved) {
      yield* Effect.logWarning(`A failed rollback's files were put back. ${saved.directory} has what that replaced.`)
    }
    return ranCycle
  })

  return {
    stage: (sessionId, options) => inbox.lock(sessionId)(stage(sessionId, options)),
    commit,
    clear: Effect.fnUntraced(function* (sessionId) {
      if (yield* inbox.lock(sessionId)(clearRevert(sessionId))) yield* api.wait(sessionId)
      yield* forgetStaged(records, sessionId)
    }),
    redo: (sessionId) => inbox.lock(sessionId)(redo(sessionId)),
  }
}
