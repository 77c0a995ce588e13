/** Fork and revert. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { type Api, OneSession } from "../transport/api.ts"
import { sessionInfo } from "../events/convert.ts"
import { type Call, refuse } from "../transport/http.ts"
import { type Inbox, isMessageId } from "../turns/inbox.ts"
import type { Records } from "../sessions/records.ts"
import { checkDirectory, withoutSlash } from "../sessions/sessions.ts"
import { firstUndone, recordOf, undosOf } from "../sessions/stored.ts"
import type * as Wire from "../transport/wire.ts"
import { makeFileGuard } from "./fileGuard.ts"
import { makeUndo } from "./reverts.ts"

const checkMessage = (id: string | undefined): Call =>
  id === undefined || isMessageId(id) ? Effect.void : Effect.fail(refuse("not-found", "Message not found."))

/** A rollback begins with no undo left to go back to. */
const recordStaged = (records: Records, sessionId: string, staged: string | undefined): ReturnType<Records["update"]> =>
  records.update(sessionId, (record) => ({ ...record, staged, ...(staged !== undefined && { undone: undefined }) }))

/** Takes the note of a staged revert out of the session's record. A note that is left behind names no revert, and does no harm. */
export const forgetStaged = (records: Records, sessionId: string): Effect.Effect<void> =>
  Effect.ignore(recordStaged(records, sessionId, undefined))

/** Stages a revert. The note in the session's record is written first, so that no crash leaves a revert of ours that looks like the user's own. */
export const stage = Effect.fnUntraced(function* (
  api: Api,
  records: Records,
  sessionId: string,
  options: { readonly before: string; readonly files: boolean },
): Effect.fn.Return<void, Backend.BackendError> {
  yield* checkMessage(options.before)
  const earlier = recordOf(yield* recordStaged(records, sessionId, options.before)).staged
  const body = { messageID: options.before, files: options.files }
  yield* Effect.tapError(api.act("POST", sessionId, ["revert", "stage"], { body, repeatable: true }), ({ reason }) =>
    reason === "uncertain" ? Effect.void : Effect.ignore(recordStaged(records, sessionId, earlier)),
  )
})

const wouldOverwrite = (paths: ReadonlyArray<string>): string =>
  `Restoring files would overwrite edits that may not be the agent's, in ${paths.join(", ")}. Roll back without files.`

const Forked = Schema.UndefinedOr(OneSession)

/** The server refuses to fork a session without messages, so that one is made anew with the same settings. */
const copy = Effect.fnUntraced(function* (
  api: Api,
  sessionId: string,
  before: string | undefined,
): Effect.fn.Return<Wire.Session, Backend.BackendError> {
  const forked = yield* api.ask("POST", sessionId, ["fork"], Forked, { body: { before }, tolerate: "empty_session" })
  if (forked !== undefined) return forked.data
  const body = Struct.pick(yield* api.session(sessionId), ["location", "agent", "model", "metadata", "permissions"])
  return (yield* api.json({ method: "POST", path: ["session"], body }, OneSession)).data
})

/** Builds the port's fork and rollback. turns/background.ts supplies `activity`. */
export const makeHistory = (
  api: Api,
  records: Records,
  inbox: Inbox,
): Omit<Backend.BackendHistory["Service"], "activity"> => {
  const guard = makeFileGuard(api)
  const { backToLatest, ...undo } = makeUndo(api, records, inbox, guard)

  const stageRollback = Effect.fnUntraced(function* (
    sessionId: string,
    options: { readonly before: string; readonly files: boolean },
  ): Effect.fn.Return<Backend.FileChanges, Backend.BackendError> {
    yield* checkMessage(options.before)
    const session = yield* api.session(sessionId)
    const staged = Effect.andThen(stage(api, records, sessionId, options), api.session(sessionId))
    const hasUndos = undosOf(session).length > 0
    // Staging anew would put back the files of an undo, and clearing would redo it. So undos are made final first.
    const afterUndos = hasUndos ? { ...session, revert: undefined } : session
    const permit = yield* options.files ? guard.toRevert(afterUndos, options.before) : guard.toClear(afterUndos)
    if (permit._tag === "Permit") return yield* permit.restore(Effect.andThen(inbox.commitUndos(sessionId), staged))
    return yield* refuse("invalid", permit._tag === "Refused" ? permit.message : wouldOverwrite(permit.paths))
  })

  return {
    undo,

    fork: Effect.fnUntraced(function* (sessionId, { before, permissions, ...options }) {
      const directory = options.directory && withoutSlash(options.directory)
      yield* checkMessage(before)
      if (directory) yield* checkDirectory(api, directory)
      const fork = yield* copy(api, sessionId, before ?? firstUndone(yield* api.session(sessionId)))
      return yield* Effect.gen(function* () {
        if (permissions !== undefined) yield* api.act("PATCH", fork.id, [], { body: { permissions } })
        if (!directory || directory === fork.location.directory) return sessionInfo(fork)
        yield* api.act("POST", fork.id, ["move"], { body: { directory } })
        yield* api.wait(fork.id)
        return sessionInfo(yield* api.session(fork.id))
      }).pipe(Effect.onError(() => api.act("DELETE", fork.id, []).pipe(Effect.timeout("2 seconds"), Effect.ignore)))
    }),

    stage: (sessionId, options) => inbox.lock(sessionId)(stageRollback(sessionId, options)),

    commit: (sessionId) =>
      Effect.andThen(
        api.act("POST", sessionId, ["revert", "commit"], { repeatable: true }),
        forgetStaged(records, sessionId),
      ),

    clear: Effect.fnUntraced(function* (sessionId) {
      const cleared = yield* Effect.gen(function* () {
        const session = yield* api.session(sessionId)
        if (session.revert === undefined || undosOf(session).length > 0) return false
        let ranCycle = false
        const takeBack = Effect.gen(function* () {
          const atLatestUndo = yield* backToLatest(session)
          ranCycle = atLatestUndo === undefined
          return atLatestUndo ?? (yield* Effect.as(inbox.runEmptyCycle(sessionId), { ...session, revert: undefined }))
        })
        const { saved } = yield* (yield* guard.toClear(session)).restore(takeBack)
        if (saved)
          yield* Effect.logWarning(
            `A failed rollback's files were put back. ${saved.directory} has what that replaced.`,
          )
        return ranCycle
      }).pipe(inbox.lock(sessionId))
      if (cleared) yield* api.wait(sessionId)
      yield* forgetStaged(records, sessionId)
    }),
  }
}
