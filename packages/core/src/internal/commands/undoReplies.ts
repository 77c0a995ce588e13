/** The answers of `/undo` and `/redo`, in Markdown. */
import { excerpt } from "@acp-lifetime/shared/excerpt"
import type { FileChanges } from "../../Backend.ts"
import * as Content from "../../Content.ts"
import type { Entry } from "../history/boundaries.ts"
import type { FilesEdited, Redone, Undone } from "../history/removal.ts"

/** A longer list of files that did not change ends with a count of the rest. */
const mostFiles = 30

const turnList = (turns: ReadonlyArray<Entry>): string =>
  turns
    .map(
      ({ command, content }) =>
        `- ${excerpt(command ? `/${command.name} ${command.text}` : Content.textOf(content)) || "(no text)"}`,
    )
    .join("\n")

/** A path as a code span, so that none of its characters is read as Markdown. */
const codeSpan = (path: string): string => {
  const shown = path.replaceAll(/[\r\n]/g, " ")
  const fence = "`".repeat(Math.max(0, ...(shown.match(/`+/g) ?? []).map(({ length }) => length)) + 1)
  return fence.length === 1 ? `\`${shown}\`` : `${fence} ${shown} ${fence}`
}

/** A path inside the session's directory is shown relative to that directory. */
const pathLine = (directory: string, path: string): string => {
  const root = directory.replace(/[/\\]+$/, "")
  const isInside = path.startsWith(root) && /[/\\]/.test(path.charAt(root.length))
  return `- ${codeSpan(isInside ? path.slice(root.length + 1) : path)}`
}

const fileList = (
  heading: string,
  directory: string,
  paths: ReadonlyArray<string>,
  most: number = mostFiles,
): ReadonlyArray<string> => {
  if (paths.length === 0) return []
  const rest = paths.length > most ? [`- and ${paths.length - most} more`] : []
  return [heading, [...paths.slice(0, most).map((path) => pathLine(directory, path)), ...rest].join("\n")]
}

/** Names every file that changed, however many there are. */
const changedFiles = (directory: string, { changed }: FileChanges): ReadonlyArray<string> => {
  const paths = (deleted: boolean) => changed.filter((file) => file.deleted === deleted).map(({ path }) => path)
  return [
    ...fileList("Restored:", directory, paths(false), Infinity),
    ...fileList("Deleted:", directory, paths(true), Infinity),
  ]
}

const headingsByCause: Record<NonNullable<FileChanges["causes"]>[string], string> = {
  "no-copy": "Not restored, because there is no copy of an ignored or very large file, or one outside the project:",
  older:
    "Left as they are, because they seem to be older than these turns and there is no earlier copy, as with a file that was ignored:",
  "other-session": "Left as they are, because another session changed them at the same time, or may have:",
  repository: "Not restored, because there is no copy of what is in a submodule or a nested repository:",
}

const filesLeft = (directory: string, files: FileChanges): ReadonlyArray<string> => {
  const { notRestored, causes, whyNone, mayBeIncomplete } = files
  if (whyNone !== undefined) return fileList("Left as they are:", directory, notRestored)
  const lists = Object.entries(headingsByCause).flatMap(([cause, heading]) =>
    fileList(
      heading,
      directory,
      notRestored.filter((path) => (causes?.[path] ?? "no-copy") === cause),
    ),
  )
  const untracked =
    "If a command changed files that are ignored, in a submodule or a nested repository, or outside the project, those changes remain."
  return mayBeIncomplete ? [...lists, untracked] : lists
}

/** Says where the copies of overwritten files are. `since` completes the words "for at least so many days". */
const savedCopies = ({ saved }: FileChanges, since: string): ReadonlyArray<string> =>
  saved
    ? [
        `Copies of the files as they were just before are in ${codeSpan(saved.directory)}. They are kept for at least ${saved.days} days ${since}.`,
      ]
    : []

const gone = "The model no longer sees that part of the conversation."

/** Says what an undo did. */
export const undone = (directory: string, result: Undone, restoreFiles: boolean): string => {
  const { removed, files, earlierAreFinal, canRedo } = result
  let aboutFiles = ""
  if (!restoreFiles) aboutFiles = " Files were not changed."
  else if (files.whyNone !== undefined) aboutFiles = ` Files could not be restored. ${files.whyNone}`
  else if (files.changed.length + files.notRestored.length === 0) aboutFiles = " No change to a file was recorded."
  return [
    `Undid the last ${removed.length === 1 ? "turn" : `${removed.length} turns`}:`,
    turnList(removed),
    gone + aboutFiles,
    ...changedFiles(directory, files),
    ...filesLeft(directory, files),
    ...savedCopies(files, "after this undo has become final"),
    ...(earlierAreFinal ? ["The undo before this one restored files, and can no longer be taken back."] : []),
    ...(canRedo ? ["`/redo` takes this back until your next message."] : []),
  ].join("\n\n")
}

/** Says what a redo did. */
export const redone = (directory: string, { restored, files }: Redone): string =>
  [
    ...(restored.length > 0
      ? [`Put back ${restored.length === 1 ? "one turn" : `${restored.length} turns`}:`, turnList(restored)]
      : []),
    `The model sees that part of the conversation again.${files.changed.length === 0 ? " Files were not changed." : ""}`,
    ...changedFiles(directory, files),
    ...savedCopies(files, "from now"),
  ].join("\n\n")

/** Names the files whose edits an undo would have lost. */
export const undoRefused = (directory: string, { paths }: FilesEdited): string => {
  const heading =
    "Nothing was undone, because these files have edits that may not be the agent's, and restoring them would lose those:"
  return [...fileList(heading, directory, paths), "`/undo` without `--files` leaves all files as they are."].join(
    "\n\n",
  )
}

/** Names the files whose edits a redo would have lost. */
export const redoRefused = (directory: string, { paths }: FilesEdited): string => {
  const heading =
    "Nothing was redone, because these files have been edited since the undo, and redoing would lose those edits:"
  return [...fileList(heading, directory, paths), "To redo, first put them back as the undo left them."].join("\n\n")
}
