/**
 * The guard around every call that makes OpenCode restore files: an undo, a redo, a rollback, and the clearing of one that
 * failed. fileVerdict.ts decides whether the call may be made, and fileRestore.ts makes it.
 */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { Api } from "../transport/api.ts"
import { type Call, refuse } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"
import { editedSinceUndo, type FilePlan, planFiles, type Restored, revertedFiles } from "./filePlan.ts"
import { type RestoreOptions, restoreSafely } from "./fileRestore.ts"
import { type Cause, judgeFiles, type Refusal } from "./fileVerdict.ts"
import * as SavedCopies from "./savedCopies.ts"
import { latestMessages } from "./steps.ts"
import { undosOf } from "../sessions/stored.ts"

/** A restore that has passed the checks. */
export interface Permit {
  readonly _tag: "Permit"
  /** Makes `call`, which stages or clears the session's revert, and returns the session as it then is. */
  readonly restore: (call: Call<Wire.SessionData>) => Call<Backend.FileChanges>
}

/** Each method only checks, and changes nothing. `session` has the revert that is staged now, if any. */
export interface FileGuard {
  /** For staging a revert at the message `before`, with its files. */
  readonly toRevert: (session: Wire.SessionData, before: string) => Call<Permit | Refusal>
  /** For taking back the session's latest undo. */
  readonly toRedo: (session: Wire.SessionData) => Call<Permit | Refusal>
  /** For clearing or replacing a revert that is no undo. That is never refused, because no turn could start otherwise. */
  readonly toClear: (session: Wire.SessionData) => Call<Permit>
}

const noCopies =
  "OpenCode keeps copies of files only in a git repository that is opened by its real path, and only if snapshots are on."

const noChanges: Backend.FileChanges = { changed: [], notRestored: [] }

/** For a call that touches no file. */
export const withoutFiles: Permit = { _tag: "Permit", restore: (call) => Effect.as(call, noChanges) }

/** Makes the guard. */
export const makeFileGuard = (api: Api): FileGuard => {
  // Two sessions may restore the same files, and each restore also deletes the expired copies of all sessions.
  const oneAtATime = Semaphore.makeUnsafe(1).withPermits(1)

  const planFrom = Effect.fnUntraced(function* (session: Wire.SessionData, before: string) {
    const messages = yield* latestMessages(api, session.id, ({ id }) => id === before)
    const index = messages.findIndex(({ id }) => id === before)
    return index < 0
      ? yield* refuse("not-found", "Message not found.")
      : yield* planFiles(api, session, messages.slice(index))
  })

  /** The copies from the restore that staged the session's present revert. */
  const copiesOfRevert = Effect.fnUntraced(function* ({ id, revert }: Wire.SessionData) {
    if (revert === undefined) return undefined
    return (yield* SavedCopies.copiesOf(id)).findLast(({ before }) => before === revert.messageID)
  })

  /** The session's latest undo, if it restored files, and the files that it left as they were. */
  const latestUndo = Effect.fnUntraced(function* (session: Wire.SessionData) {
    const undo = undosOf(session).at(-1)
    if (undo?.filesAt === undefined) return undefined
    const plan = yield* planFrom(session, undo.before)
    const kept = new Set((yield* copiesOfRevert(session))?.kept)
    const files = new Set([...plan.files.keys()].filter((path) => !kept.has(path)))
    return { plan, kept, restored: { files, at: undo.filesAt } satisfies Restored }
  })

  const restore = (plan: FilePlan, options: RestoreOptions, call: Call<Wire.SessionData>): Call<Backend.FileChanges> =>
    oneAtATime(restoreSafely(api, plan, options, call))

  return {
    toRevert: Effect.fnUntraced(function* (session, before) {
      const plan = yield* planFrom(session, before)
      const undo = yield* latestUndo(session)
      const verdict = yield* judgeFiles(api, plan, undo?.restored, undo?.kept ?? new Set())
      if (verdict._tag !== "Allowed") return verdict
      const { steps } = plan
      const hasCopies = steps.length === 0 || steps.some(({ message }) => message.snapshot?.start !== undefined)
      const more = hasCopies ? { mayBeIncomplete: steps.some(({ opaque }) => opaque) } : { whyNone: noCopies }
      return {
        _tag: "Permit",
        restore: (call) =>
          Effect.map(restore(plan, { ...verdict, before }, call), (changes) => ({ ...changes, ...more })),
      }
    }),

    toRedo: Effect.fnUntraced(function* (session) {
      const undo = yield* latestUndo(session)
      if (undo === undefined) return withoutFiles
      const paths = yield* editedSinceUndo(undo.plan, undo.restored)
      if (paths.length > 0) return { _tag: "FilesEdited", paths }
      const kept = new Map(Array.from(undo.kept, (path): [string, Cause] => [path, "older"]))
      const before = undosOf(session).at(-2)?.before
      return {
        _tag: "Permit",
        restore: (call) =>
          Effect.map(restore(undo.plan, { kept, before }, call), ({ changed, saved }) => ({
            ...noChanges,
            changed,
            saved,
          })),
      }
    }),

    toClear: Effect.fnUntraced(function* (session) {
      const copies = yield* copiesOfRevert(session)
      const isUnfinished = copies?.finished === false && copies.finalAt === undefined
      if (!session.revert?.files?.length && !isUnfinished) return withoutFiles
      const plan = yield* planFiles(api, session, [])
      const { project } = plan
      // A restore that a crash or a lost answer cut off may have deleted files of which only the saved copies are left.
      const recover = Effect.gen(function* () {
        if (!isUnfinished || !project.isLocal) return
        const missing = yield* Effect.filter(
          copies.saved.map(({ path }) => path),
          (path) => Effect.map(project.look(path), ({ kind }) => kind === "absent"),
        )
        yield* SavedCopies.putBack(copies, missing)
        yield* SavedCopies.writeManifest({ ...copies, finished: true })
      })
      const kept = new Map((copies?.finished ? copies.kept : []).map((path): [string, Cause] => [path, "older"]))
      const reverted = revertedFiles(project.root, session)
      for (const path of kept.keys()) if (!reverted.has(path)) kept.delete(path)
      return {
        _tag: "Permit",
        restore: (call) => Effect.tap(restore(plan, { kept }, call), recover),
      }
    }),
  }
}
