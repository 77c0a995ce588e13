/**
 * Finds the files that are older than the turns although OpenCode first saw them there, as when a turn un-ignores or
 * renames an ignored file. OpenCode takes such a file to be new, and so a revert deletes it.
 */
import { basename, extname } from "node:path"
import type { FilePlan, PlannedFile } from "./filePlan.ts"
import { isContent, linesOf, versionsOf } from "./fileVersions.ts"

const isOlder = ({ steps }: FilePlan, { changers: [first], changes: [change], present }: PlannedFile): boolean => {
  if (first === undefined || !isContent(present)) return false
  const isModeOnly = change !== undefined && /^old mode/m.test(change.patch) && !/^index/m.test(change.patch)
  // A move keeps both times. A move from another file system keeps only the time of modification.
  const time = Math.min(present.modified, (change?.status === "added" && present.created) || Infinity)
  return !isModeOnly && time < first.from && !steps.some(({ from, to }) => from <= time && time <= to)
}

/** Returns a test for whether a file is a renamed one that the revert brings back under its earlier name. */
const makeIsRenamed = (files: ReadonlyArray<PlannedFile>): ((file: PlannedFile) => boolean) => {
  const firstChanges = files.flatMap(({ changes: [change] }) => change ?? [])
  const deleted = firstChanges.filter(({ status }) => status === "deleted")
  const oldVersions = new Set(firstChanges.map((change) => versionsOf(change).old))
  const oldLines = new Set(deleted.flatMap((change) => linesOf(change, "-")))
  // The server's patch of a binary file is empty.
  const binaryTypes = new Set(deleted.filter(({ patch }) => patch === "").map(({ file }) => extname(file)))
  return ({ path, changes: [change] }) => {
    if (change === undefined) return false
    if (change.patch === "") return binaryTypes.has(extname(path))
    const lines = linesOf(change, "+")
    const version = versionsOf(change).new
    const isSimilar = lines.length > 0 && lines.filter((line) => oldLines.has(line)).length >= lines.length / 2
    return (version !== undefined && oldVersions.has(version)) || isSimilar
  }
}

/** The files whose times show that the turns did not make them. */
export const olderFiles = (plan: FilePlan, files: ReadonlyArray<PlannedFile>): ReadonlyArray<PlannedFile> => {
  const isRenamed = makeIsRenamed(files)
  return files.filter((file) => isOlder(plan, file) && !isRenamed(file))
}

/** All files that appeared in the turns, if the turns also loosened the rules on what is ignored. */
export const possiblyUnignored = (files: ReadonlyArray<PlannedFile>): ReadonlyArray<PlannedFile> => {
  const isLoosened = files.some(
    ({ path, changes }) =>
      basename(path) === ".gitignore" &&
      changes.some(
        (change) =>
          change === undefined ||
          linesOf(change, "-").length > 0 ||
          linesOf(change, "+").some((line) => line.startsWith("!")),
      ),
  )
  const mayBeNew = ({ changes: [change], present }: PlannedFile): boolean =>
    isContent(present) && (change === undefined || change.status === "added")
  return isLoosened ? files.filter(mayBeNew) : []
}
