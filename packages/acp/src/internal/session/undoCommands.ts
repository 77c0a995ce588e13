/** `/undo` and `/redo`: what they take, and what they say they did. */
import { isAbsolute, relative, sep } from "node:path"
import { type Backend, Content, type History } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { commandLine, excerpt } from "../translation/content.ts"
import type { OpenSession } from "./openSession.ts"

/** A longer list of files that did not change ends with a count of the rest. */
const mostFiles = 30

const usage = "Nothing was undone. `/undo` takes a number of turns and `--files`, as in `/undo 2 --files`."

/** Editors and phones turn two hyphens into a dash. */
const isFilesFlag = (word: string): boolean => /^(--|[–—])files$/i.test(word)

const parse = (text: string): { readonly last: number; readonly restoreFiles: boolean } | undefined => {
  const words = text.normalize("NFKC").split(/\s+/).filter(Boolean)
  const [count = "1", ...more] = words.filter((word) => !isFilesFlag(word))
  if (more.length > 0 || !/^\d+$/.test(count) || Number(count) < 1) return undefined
  return { last: Number(count), restoreFiles: words.some(isFilesFlag) }
}

const turnList = (turns: ReadonlyArray<History.Entry>): string =>
  turns
    .map(
      ({ command, content }) => `- ${excerpt(command ? commandLine(command) : Content.textOf(content)) || "(no text)"}`,
    )
    .join("\n")

/** A path as a code span, so that none of its characters is read as Markdown. */
const codeSpan = (path: string): string => {
  const shown = path.replaceAll(/[\r\n]/g, " ")
  const fence = "`".repeat(Math.max(0, ...(shown.match(/`+/g) ?? []).map(({ length }) => length)) + 1)
  return fence.length === 1 ? `\`${shown}\`` : `${fence} ${shown} ${fence}`
}

const pathLine = (directory: string, path: string): string => {
  const inside = relative(directory, path)
  return `- ${codeSpan(isAbsolute(inside) || inside.split(sep)[0] === ".." ? path : inside)}`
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
const changedFiles = (directory: string, { changed }: Backend.FileChanges): ReadonlyArray<string> => {
  const paths = (deleted: boolean) => changed.filter((file) => file.deleted === deleted).map(({ path }) => path)
  return [
    ...fileList("Restored:", directory, paths(false), Infinity),
    ...fileList("Deleted:", directory, paths(true), Infinity),
  ]
}

const headingsByCause: Record<NonNullable<Backend.FileChanges["causes"]>[string], string> = {
  "no-copy": "Not restored, because there is no copy of an ignored or very large file, or one outside the project:",
  older:
    "Left as they are, because they seem to be older than these turns and there is no earlier copy, as with a file that was ignored:",
  "other-session": "Left as they are, because another session changed them at the same time, or may have:",
  repository: "Not restored, because there is no copy of what is in a submodule or a nested repository:",
}

const filesLeft = (directory: string, files: Backend.FileChanges): ReadonlyArray<string> => {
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

/** `since` says when the days begin. */
const savedCopies = ({ saved }: Backend.FileChanges, since: string): ReadonlyArray<string> =>
  saved
    ? [
        `Copies of the files as they were just before are in ${codeSpan(saved.directory)}. They are kept for at least ${saved.days} days ${since}.`,
      ]
    : []

const gone = "The model no longer sees that part of the conversation."

const describe = (directory: string, undone: History.Undone, restoreFiles: boolean): string => {
  const { removed, files, earlierAreFinal } = undone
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
  ].join("\n\n")
}

const refusal = (directory: string, { paths }: History.FilesEdited, heading: string, advice: string): string =>
  [...fileList(heading, directory, paths), advice].join("\n\n")

/** Runs `/undo`, and returns the reply. */
export const undo = (
  history: History.History["Service"],
  { turns: { info }, presenter }: OpenSession,
  text: string,
): Effect.Effect<string> => {
  const request = parse(text)
  if (!request) return Effect.succeed(usage)
  const { last, restoreFiles } = request
  return history.undo(info.id, { last }, { restoreFiles }).pipe(
    Effect.tap(({ removed }) => presenter.show({ _tag: "RolledBack", turnIds: removed.map(({ turnId }) => turnId) })),
    Effect.match({
      onSuccess: (undone) =>
        describe(info.directory, undone, restoreFiles) +
        (undone.canRedo ? "\n\n`/redo` takes this back until your next message." : ""),
      onFailure: (error) =>
        error._tag === "FilesEdited"
          ? refusal(
              info.directory,
              error,
              "Nothing was undone, because these files have edits that may not be the agent's, and restoring them would lose those:",
              "`/undo` without `--files` leaves all files as they are.",
            )
          : `Could not undo. ${error.message}`,
    }),
  )
}

/** Runs `/redo`, and returns the reply. */
export const redo = (
  service: History.History["Service"],
  { turns: { info }, presenter }: OpenSession,
  text: string,
): Effect.Effect<string> => {
  if (text !== "") return Effect.succeed("Nothing was redone. `/redo` takes no arguments.")
  const describeRedo = Effect.fnUntraced(function* ({ restored, files }: History.Redone) {
    yield* presenter.show({ _tag: "Restored", turnIds: restored.map(({ turnId }) => turnId) })
    return [
      ...(restored.length > 0
        ? [`Put back ${restored.length === 1 ? "one turn" : `${restored.length} turns`}:`, turnList(restored)]
        : []),
      `The model sees that part of the conversation again.${files.changed.length === 0 ? " Files were not changed." : ""}`,
      ...changedFiles(info.directory, files),
      ...savedCopies(files, "from now"),
    ].join("\n\n")
  })
  return Effect.matchEffect(service.redo(info.id), {
    onSuccess: (redone) =>
      redone
        ? describeRedo(redone)
        : Effect.succeed("There is nothing to redo. An undo can be taken back until the next message."),
    onFailure: (error) =>
      Effect.succeed(
        error._tag === "FilesEdited"
          ? refusal(
              info.directory,
              error,
              "Nothing was redone, because these files have been edited since the undo, and redoing would lose those edits:",
              "To redo, first put them back as the undo left them.",
            )
          : `Could not redo. ${error.message}`,
      ),
  })
}
