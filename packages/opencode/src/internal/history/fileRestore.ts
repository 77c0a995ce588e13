/**
 * Makes a call that restores files, after saving all that it may overwrite or delete. OpenCode cannot be told to leave a
 * file out, so the files that must stay are put back from those copies afterwards.
 */
import { chmod } from "node:fs/promises"
import { dirname } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Api } from "../transport/api.ts"
import { type Call, refuse } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"
import { type FilePlan, revertedFiles } from "./filePlan.ts"
import type { Allowed } from "./fileVerdict.ts"
import { isContent, type Present } from "./fileVersions.ts"
import { onDisk, type ProjectFiles } from "./projectFiles.ts"
import * as SavedCopies from "./savedCopies.ts"

/** What a restore must leave as it is, and the message at which it stages the session's revert, if it does. */
export interface RestoreOptions extends Pick<Allowed, "kept">, Partial<Pick<Allowed, "withoutCopy">> {
  readonly before?: string | undefined
}

/** A restore whose copies have been saved. `was` holds what was then at each path that the restore may write. */
interface Prepared {
  readonly plan: FilePlan
  readonly was: ReadonlyMap<string, Present>
  readonly copies: SavedCopies.Copies
}

const isSame = (a: Present | undefined, b: Present | undefined): boolean =>
  a?.kind === b?.kind && (!a || !b || !isContent(a) || !isContent(b) || (a.hash === b.hash && a.mode === b.mode))

/** Git restores a file with the default permissions, so a private file would become readable by others. */
const keepPermissions = (path: string, was: Present | undefined, is: Present): Call<Present> => {
  if (was?.kind !== "file" || is.kind !== "file" || was.mode === undefined || is.mode === undefined)
    return Effect.succeed(is)
  const isExecutable = (is.mode & 0o100) !== 0
  const withOtherBit = (was.mode & 0o666) | (isExecutable ? (was.mode & 0o444) >> 2 : 0)
  const mode = isExecutable === ((was.mode & 0o100) !== 0) ? was.mode : withOtherBit
  const change = mode === is.mode ? Effect.void : onDisk(`set the permissions of ${path}`, () => chmod(path, mode))
  return Effect.as(change, { ...is, mode })
}

const lookAtAll = (project: ProjectFiles, paths: Iterable<string>): Call<ReadonlyMap<string, Present>> =>
  Effect.forEach(paths, (path) => Effect.map(project.look(path), (present) => [path, present] as const), {
    concurrency: 8,
  }).pipe(Effect.map((entries) => new Map(entries)))

/** Puts back those of the paths that the call has changed. That is possible only on this machine. */
const putBackChanged = Effect.fnUntraced(function* (
  { plan: { project }, was, copies }: Prepared,
  paths: Iterable<string>,
) {
  if (!project.isLocal) return
  const now = yield* lookAtAll(project, paths)
  yield* SavedCopies.putBack(
    copies,
    [...now.keys()].filter((path) => !isSame(was.get(path), now.get(path))),
  )
})

/** Finishes a restore that has worked. Returns the files that changed, and those that turned out to need keeping. */
const finish = Effect.fnUntraced(function* (prepared: Prepared, after: Wire.SessionData) {
  const {
    plan: { session, project },
    was,
    copies,
  } = prepared
  yield* putBackChanged(prepared, copies.kept)
  const [earlier, later] = [revertedFiles(project.root, session), revertedFiles(project.root, after)]
  const kept = new Set(copies.kept)
  const changed: Array<Backend.FileChanges["changed"][number]> = []
  const unlisted: Array<string> = []
  for (const [path, present] of yield* lookAtAll(
    project,
    [...was.keys()].filter((path) => !kept.has(path)),
  )) {
    const [from, to] = [earlier.get(path), later.get(path)]
    const is = yield* keepPermissions(path, was.get(path), present)
    const deleted = is.kind === "absent"
    // Through the server no change of mode can be seen, but the patches show it.
    if (isSame(was.get(path), is) && (project.isLocal || from?.patch === to?.patch)) continue
    // The server does not list a file that it has deleted if that is ignored again, and no redo would bring it back.
    if (project.isLocal && deleted && to?.status !== "deleted" && from?.status !== "added") unlisted.push(path)
    else changed.push({ path, deleted })
  }
  yield* SavedCopies.putBack(copies, unlisted)
  yield* SavedCopies.writeManifest({ ...copies, kept: [...kept, ...unlisted], finished: true })
  return { changed, unlisted }
})

/** The server may fail after it has restored some files. It then stages nothing, so no clear would put those back. */
const afterFailure = Effect.fnUntraced(function* (
  api: Api,
  prepared: Prepared,
  error: Backend.BackendError,
): Effect.fn.Return<never, Backend.BackendError> {
  const {
    plan: { session, project },
    was,
    copies,
  } = prepared
  const isRevertUnchanged = yield* api.session(session.id).pipe(
    Effect.timeout("2 seconds"),
    Effect.match({
      onSuccess: ({ revert }) => revert?.messageID === session.revert?.messageID,
      onFailure: () => false,
    }),
  )
  const isBack = yield* Effect.isSuccess(putBackChanged(prepared, isRevertUnchanged ? was.keys() : copies.kept))
  const swapsKinds = [...was.keys()].some((path) => was.has(dirname(path)))
  const message = [
    error.message,
    ...(swapsKinds && isRevertUnchanged ? ["OpenCode cannot turn a folder back into a file."] : []),
    isBack && isRevertUnchanged && project.isLocal
      ? "The files are as they were."
      : `Files may have changed. Copies from just before are in ${SavedCopies.filesIn(copies.folder)}.`,
  ].join(" ")
  return yield* refuse(error.reason, message)
})

/** `call` stages or clears the session's revert, and returns the session as it then is. */
export const restoreSafely = Effect.fnUntraced(function* (
  api: Api,
  plan: FilePlan,
  { kept, withoutCopy = new Map(), before }: RestoreOptions,
  call: Call<Wire.SessionData>,
): Effect.fn.Return<Backend.FileChanges, Backend.BackendError> {
  const { session, project, files } = plan
  const affected = new Set([...files.keys(), ...revertedFiles(project.root, session).keys()])
  const paths = [...affected].filter((path) => !withoutCopy.has(path)).toSorted()
  const report = (changed: Backend.FileChanges["changed"], unlisted: ReadonlyArray<string>): Backend.FileChanges => {
    const causes = Object.fromEntries([...withoutCopy, ...kept, ...unlisted.map((path) => [path, "older"] as const)])
    return { changed, notRestored: Object.keys(causes).toSorted(), causes }
  }
  if (paths.length === 0) return yield* Effect.as(call, report([], []))

  yield* SavedCopies.deleteExpired(api).pipe(Effect.timeout("2 seconds"), Effect.ignore({ log: "Debug" }))
  const was = yield* lookAtAll(project, paths)
  const copies = yield* SavedCopies.saveCopies({ sessionId: session.id, before, kept: [...kept.keys()] }, project, was)
  const prepared: Prepared = { plan, was, copies }
  const { changed, unlisted } = yield* Effect.uninterruptibleMask((interruptible) =>
    interruptible(call).pipe(
      Effect.onInterrupt(() => Effect.ignore(putBackChanged(prepared, copies.kept), { log: "Warn" })),
      Effect.catch((error) => afterFailure(api, prepared, error)),
      // Only reads through the server can hang.
      Effect.flatMap((after) => (project.isLocal ? finish(prepared, after) : interruptible(finish(prepared, after)))),
    ),
  )
  const saved = { directory: SavedCopies.filesIn(copies.folder), days: SavedCopies.daysKept }
  return { ...report(changed, unlisted), saved: copies.saved.length > 0 ? saved : undefined }
})
