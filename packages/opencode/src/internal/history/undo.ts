/**
 * Undo and redo. An undo is a revert that stays staged until OpenCode commits it with the next prompt. It is first recorded
 * as a rollback is, so that a crash takes it back. Once it is kept, the session's record lists it instead.
 */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Records } from "../sessions/records.ts"
import { recordOf, type Undo, undosOf } from "../sessions/stored.ts"
import type { Api } from "../transport/api.ts"
import { type Call, ignoreNotFound, refuse } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"
import type { Inbox } from "../turns/inbox.ts"
import { editedByOthers, editedSinceUndo, type FilePlan, planFiles, type Restored, revertedFiles } from "./file-plan.ts"

type Port = NonNullable<Backend.BackendHistory["Service"]["undo"]>

interface Undos extends Port {
  /** Moves a revert that was never kept back to the latest undo, and returns whether there is one. It takes no lock. */
  readonly backToLatest: (session: Wire.Session) => Call<boolean>
}

const noCopies =
  "OpenCode keeps copies of files only in a git repository that is opened by its real path, and only if snapshots are on."

const foreignUndo =
  "OpenCode has an undo of its own that restored files. Redo it there, or send a prompt, and try again."

/** The message with this id and all after it, oldest first. */
const messagesFrom = Effect.fnUntraced(function* (
  api: Api,
  sessionId: string,
  messageId: string,
): Effect.fn.Return<ReadonlyArray<Wire.Message>, Backend.BackendError> {
  const messages: Array<Wire.Message> = []
  let cursor: string | undefined
  do {
    const page = yield* api.messages(sessionId, cursor === undefined ? 50 : 200, cursor)
    for (const message of page.messages) {
      messages.push(message)
      if (message.id === messageId) return messages.toReversed()
    }
    cursor = page.next
  } while (cursor !== undefined)
  return yield* refuse("not-found", "Message not found.")
})

/** The files that differ between two states of a session's revert, either of which may have none. */
const changesBetween = (root: string, before: Wire.Session, after: Wire.Session): Backend.FileChanges["changed"] => {
  const [earlier, later] = [revertedFiles(root, before), revertedFiles(root, after)]
  return [...new Set([...earlier.keys(), ...later.keys()])].toSorted().flatMap((path) => {
    const [was, is] = [earlier.get(path), later.get(path)]
    if (was?.status === is?.status && was?.patch === is?.patch) return []
    return { path, deleted: is ? is.status === "deleted" : was?.status === "added" }
  })
}

/** Makes the port's `undo`. */
export const makeUndo = (api: Api, records: Records, inbox: Inbox): Undos => {
  const plan = (session: Wire.Session, before: string): Call<FilePlan> =>
    Effect.flatMap(messagesFrom(api, session.id, before), (messages) => planFiles(api, session, messages))

  /** What an undo restored, or `undefined` if it left files alone. */
  const restoredBy = (session: Wire.Session, undo: Undo | undefined): Call<[FilePlan, Restored] | undefined> => {
    const at = undo?.filesAt
    if (undo === undefined || at === undefined) return Effect.undefined
    return Effect.map(plan(session, undo.before), (planned) => [planned, { files: planned.files, at }])
  }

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

    const planned = files ? yield* plan(session, before) : undefined
    if (planned !== undefined) {
      const paths = yield* editedByOthers(api, planned, (yield* restoredBy(session, latest))?.[1])
      if (paths.length > 0) return { _tag: "FilesEdited", paths }
    }

    // One revert cannot restore the files of its later turns alone, and staging without files would put them all back.
    const earlierAreFinal = !files && latest?.filesAt !== undefined
    if (earlierAreFinal) yield* inbox.commitUndos(sessionId)
    yield* record(sessionId, earlierAreFinal ? [] : earlier, before)
    const after = yield* revert(sessionId, before, files)
    const changes = {
      changed: planned ? changesBetween(planned.root, session, after) : [],
      notRestored: planned?.withoutCopy ?? [],
      whyNone: planned?.hasCopies === false ? noCopies : undefined,
    }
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
    const restored = yield* restoredBy(session, undos.at(-1))
    const paths = restored ? yield* editedSinceUndo(api, ...restored) : []
    if (paths.length > 0) return { _tag: "FilesEdited", paths }

    const previous = undos.at(-2)
    const after = yield* previous ? goBackTo(sessionId, previous) : clearAll(session)
    const changed = restored ? changesBetween(restored[0].root, session, after) : []
    return { _tag: "Done", files: { changed, notRestored: [] } }
  })

  return {
    stage: (sessionId, options) => inbox.lock(sessionId)(stage(sessionId, options)),
    keep,
    redo: (sessionId) => inbox.lock(sessionId)(redo(sessionId)),
    backToLatest: Effect.fnUntraced(function* (session) {
      if (undosOf(session).length > 0) return true
      // The message of an undo that has become final is gone.
      const latest = recordOf(session).undone?.at(-1)
      return latest !== undefined && (yield* ignoreNotFound(goBackTo(session.id, latest))) !== undefined
    }),
  }
}
