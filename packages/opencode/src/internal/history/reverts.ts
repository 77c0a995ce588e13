/**
 * Undo and redo. An undo is a revert that stays staged until OpenCode commits it with the next prompt. It is first recorded
 * as a rollback is, so that a crash takes it back. Once it is kept, the session's record lists it instead.
 */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Records } from "../sessions/records.ts"
import { recordOf, type Undo, undosOf } from "../sessions/stored.ts"
import type { Api } from "../transport/api.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"
import type { Inbox } from "../turns/inbox.ts"
import { type FileGuard, withoutFiles } from "./fileGuard.ts"

type Port = NonNullable<Backend.BackendHistory["Service"]["undo"]>

interface Undos extends Port {
  /** Moves a revert that was never kept back to the latest undo, if there is one, and returns the session as it then is. It takes no lock. */
  readonly backToLatest: (session: Wire.Session) => Call<Wire.Session | undefined>
}

const foreignUndo =
  "OpenCode has an undo of its own that restored files. Redo it there, or send a prompt, and try again."

/** Makes the port's `undo`. */
export const makeUndo = (api: Api, records: Records, inbox: Inbox, guard: FileGuard): Undos => {
  const record = (sessionId: string, undos: ReadonlyArray<Undo>, staged?: string): Call<Wire.Session> =>
    records.update(sessionId, (stored) => ({ ...stored, staged, undone: undos.length > 0 ? undos : undefined }))

  /** Returns the session as it then is. */
  const revert = (sessionId: string, messageID: string, files: boolean): Call<Wire.Session> =>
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

  const goBackTo = (sessionId: string, { before, filesAt }: Undo): Call<Wire.Session> =>
    // The record lists this undo already, and only lacks the new time.
    Effect.tap(revert(sessionId, before, filesAt !== undefined), () => Effect.ignore(keep(sessionId)))

  const stage = Effect.fnUntraced(function* (
    sessionId: string,
    { before, files }: Parameters<Port["stage"]>[1],
  ): Effect.fn.Return<Backend.UndoResult, Backend.BackendError> {
    const session = yield* api.session(sessionId)
    const earlier = undosOf(session)
    const latest = earlier.at(-1)
    if (latest === undefined && session.revert?.files?.length) return { _tag: "Refused", message: foreignUndo }

    const permit = files ? yield* guard.toRevert(session, before) : withoutFiles
    if (permit._tag !== "Permit") return permit

    // One revert cannot restore the files of its later turns alone, and staging without files would put them all back.
    const earlierAreFinal = !files && latest?.filesAt !== undefined
    if (earlierAreFinal) yield* inbox.commitUndos(sessionId)
    const recorded = record(sessionId, earlierAreFinal ? [] : earlier, before)
    const changes = yield* permit.restore(Effect.andThen(recorded, revert(sessionId, before, files)))
    return { _tag: "Done", files: changes, earlierAreFinal }
  })

  const clearAll = Effect.fnUntraced(function* (session: Wire.Session) {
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

  return {
    stage: (sessionId, options) => inbox.lock(sessionId)(stage(sessionId, options)),
    keep,
    redo: (sessionId) => inbox.lock(sessionId)(redo(sessionId)),
    backToLatest: Effect.fnUntraced(function* (session) {
      // The message of an undo that has become final is gone.
      const latest = recordOf(session).undone?.at(-1)
      return latest && (yield* ignoreNotFound(goBackTo(session.id, latest)))
    }),
  }
}
