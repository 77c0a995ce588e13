/** Decides whether the files of some turns may be restored, and which of them must stay as they are. */
import { relative } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Api } from "../transport/api.ts"
import { editedSinceUndo, type FilePlan, inspectFiles, isEditedByOthers, type Restored } from "./filePlan.ts"
import { isOfRepository } from "./fileVersions.ts"
import { olderFiles, possiblyUnignored } from "./olderFiles.ts"
import { changedByOtherSessions } from "./otherSessions.ts"

/** Why a file is not restored. */
export type Cause = NonNullable<Backend.FileChanges["causes"]>[string]

/** A restore that must not happen. */
export type Refusal = Exclude<Backend.UndoResult, { readonly _tag: "Done" }>

/** A restore that may happen. */
export interface Allowed {
  readonly _tag: "Allowed"
  /** The files that OpenCode would overwrite or delete, and that must be put back. */
  readonly kept: ReadonlyMap<string, Cause>
  /** The files that the turns changed, and that OpenCode leaves alone because it has no copy of them. */
  readonly withoutCopy: ReadonlyMap<string, Cause>
}

const mostNamed = 10

const cannotKeep = (root: string, paths: ReadonlyArray<string>): Refusal => {
  const named = paths.slice(0, mostNamed).map((path) => JSON.stringify(relative(root, path)))
  const rest = paths.length > mostNamed ? ` and ${paths.length - mostNamed} more` : ""
  const message = `Restoring files would also overwrite or delete ${named.join(", ")}${rest}, which may not be the work of these turns. OpenCode runs on another machine, where such files cannot be put back. Leave the files out, and try again.`
  return { _tag: "Refused", message }
}

/** `restored` is an earlier undo that this restore extends, and `keptBefore` holds the files that it left as they were. */
export const judgeFiles = Effect.fnUntraced(function* (
  api: Api,
  plan: FilePlan,
  restored: Restored | undefined,
  keptBefore: ReadonlySet<string>,
): Effect.fn.Return<Allowed | Refusal, Backend.BackendError> {
  const { project, steps } = plan
  const files = yield* inspectFiles(api, plan)
  const kept = new Map<string, Cause>()
  const withoutCopy = new Map<string, Cause>()

  for (const path of keptBefore) if (plan.files.has(path)) kept.set(path, "older")
  for (const { path } of olderFiles(plan, files)) kept.set(path, "older")
  // On this machine, `restoreSafely` finds the remaining ones afterwards and puts them back.
  if (!project.isLocal) for (const { path } of possiblyUnignored(files)) kept.set(path, "older")
  for (const { path } of yield* changedByOtherSessions(api, plan, files)) kept.set(path, "other-session")
  for (const { path, changes, present } of files) {
    const [change] = changes
    // A revert deletes a repository that is new to it, with all of its history, and cannot restore any other.
    if (change !== undefined && isOfRepository(change) && change.status !== "added" && present.kind !== "file") {
      kept.delete(path)
      withoutCopy.set(path, "repository")
    } else if (present.kind === "repository") kept.set(path, "repository")
  }
  for (const path of new Set(steps.flatMap(({ edited }) => edited))) {
    if (plan.files.has(path)) continue
    withoutCopy.set(path, (yield* project.isInRepository(path)) ? "repository" : "no-copy")
  }

  const sinceUndo = new Set(restored ? yield* editedSinceUndo(plan, restored) : [])
  const paths = files
    .filter(({ path }) => !kept.has(path) && !withoutCopy.has(path))
    .filter((file) => sinceUndo.has(file.path) || isEditedByOthers(plan, file, restored))
    .map(({ path }) => path)
  if (paths.length > 0) return { _tag: "FilesEdited", paths }
  if (kept.size > 0 && !project.isLocal) return cannotKeep(project.root, [...kept.keys()])
  return { _tag: "Allowed", kept, withoutCopy }
})
