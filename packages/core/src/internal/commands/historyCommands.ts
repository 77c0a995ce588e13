/** The commands `/undo`, `/redo` and `/fork`, for clients that have no controls for these. They use only `History`. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { type BackendError, BackendHistory, type SessionInfo } from "../../Backend.ts"
import type { Definition, Invocation, Respond, RespondOptions } from "../../CommandExecutor.ts"
import type { Busy } from "../../Turn.ts"
import type { Cut, NoSuchCut } from "../history/position.ts"
import type { FilesEdited, Redone, RemovalOptions, Undone } from "../history/removal.ts"
import * as Replies from "./undoReplies.ts"

type Call<A> = Effect.Effect<A, FilesEdited | Busy | NoSuchCut | BackendError>

/** The members of the `History` service that the commands call. */
interface History {
  readonly undo: (sessionId: string, at: Cut, options: RemovalOptions) => Call<Undone>
  readonly redo: (sessionId: string) => Call<Redone | undefined>
  readonly fork: (sessionId: string) => Call<SessionInfo>
}

type Handler = (history: History, invocation: Invocation, options: RespondOptions) => Effect.Effect<string>

/** Editors and phones turn two hyphens into a dash. */
const isFilesFlag = (word: string): boolean => /^(--|[–—])files$/i.test(word)

const parseUndo = (text: string): { readonly last: number; readonly restoreFiles: boolean } | undefined => {
  const words = text.normalize("NFKC").split(/\s+/).filter(Boolean)
  const [count = "1", ...more] = words.filter((word) => !isFilesFlag(word))
  if (more.length > 0 || !/^\d+$/.test(count) || Number(count) < 1) return undefined
  return { last: Number(count), restoreFiles: words.some(isFilesFlag) }
}

const undo: Handler = (history, { sessionId, text }, { session: { directory }, caughtUp }) => {
  const request = parseUndo(text)
  if (!request) {
    return Effect.succeed("Nothing was undone. `/undo` takes a number of turns and `--files`, as in `/undo 2 --files`.")
  }
  const { last, restoreFiles } = request
  return history.undo(sessionId, { last }, { restoreFiles, withKept: false }).pipe(
    // The consumer handles `RolledBack` first, so that it does not remove the answer along with the turns.
    Effect.tap(caughtUp),
    Effect.match({
      onSuccess: (undone) => Replies.undone(directory, undone, restoreFiles),
      onFailure: (error) =>
        error._tag === "FilesEdited" ? Replies.undoRefused(directory, error) : `Could not undo. ${error.message}`,
    }),
  )
}

const redo: Handler = (history, { sessionId, text }, { session: { directory }, caughtUp }) => {
  if (text !== "") return Effect.succeed("Nothing was redone. `/redo` takes no arguments.")
  return history.redo(sessionId).pipe(
    Effect.tap(caughtUp),
    Effect.match({
      onSuccess: (redone) =>
        redone
          ? Replies.redone(directory, redone)
          : "There is nothing to redo. An undo can be taken back until the next message.",
      onFailure: (error) =>
        error._tag === "FilesEdited" ? Replies.redoRefused(directory, error) : `Could not redo. ${error.message}`,
    }),
  )
}

const fork: Handler = (history, { sessionId, text }) => {
  if (text !== "") return Effect.succeed("Nothing was forked. `/fork` takes no arguments.")
  return Effect.match(history.fork(sessionId), {
    onFailure: ({ message }) => `Could not fork. ${message}`,
    onSuccess: ({ id, title }) =>
      `Forked into the session \`${id}\`${title ? ` (${title})` : ""}. Open it from your editor's list of sessions.`,
  })
}

/** Offers a command in the sessions whose backend has a `BackendHistory` that passes the test. */
const offeredIf =
  (test: (port: BackendHistory["Service"]) => boolean): Definition["isOffered"] =>
  (_session, services) => {
    const port = Context.getOrUndefined(services, BackendHistory)
    return port !== undefined && test(port)
  }

const canFork = (port: BackendHistory["Service"]): boolean => port.abilities?.().forks ?? true
const canCut = (port: BackendHistory["Service"]): boolean => port.abilities?.().cuts ?? true

/**
 * The three commands. `findHistory` is run for each use of a command. `mayRestoreFiles` says whether the description of
 * `/undo` mentions `--files`.
 */
export function historyCommands(
  findHistory: Effect.Effect<History>,
  { mayRestoreFiles }: { readonly mayRestoreFiles: boolean },
): ReadonlyArray<Definition> {
  const responding =
    (handler: Handler): Respond =>
    (invocation, options) =>
      Effect.flatMap(findHistory, (history) => handler(history, invocation, options))
  return [
    {
      name: "undo",
      description: mayRestoreFiles
        ? "Take back the last turns, and with --files what they did to files"
        : "Take back the last turns, leaving files as they are",
      hint: mayRestoreFiles ? "turns (1), --files" : "turns (1)",
      fallback: "last",
      isOffered: offeredIf(canCut),
      respond: responding(undo),
    },
    {
      name: "redo",
      description: "Take back the last undo",
      fallback: "last",
      isOffered: offeredIf((port) => port.redo !== undefined && canCut(port)),
      respond: responding(redo),
    },
    {
      name: "fork",
      description: "Copy this session into a new one",
      fallback: "last",
      isOffered: offeredIf(canFork),
      respond: responding(fork),
    },
  ]
}
