/** The engine's fork, rollback, undo and redo, which work on a session's list of cycles. */
import * as Effect from "effect/Effect"
import { BackendError, type BackendHistory, type UndoResult } from "@acp-lifetime/core/Backend"
import type { Cycles } from "./cycles.ts"
import type { Session } from "./session.ts"
import type { Sessions } from "./sessions.ts"
import { type Cut, cutBefore, type Cycle } from "./transcript.ts"

const locate = (session: Session, inputId: string): Effect.Effect<Cut, BackendError> => {
  const cut = cutBefore(session.cycles, inputId)
  return cut
    ? Effect.succeed(cut)
    : Effect.fail(new BackendError({ reason: "not-found", message: `The history has no message "${inputId}".` }))
}

/** Carries out the staged rollback, if there is one, and withdraws the inputs that were admitted after its cut. */
export const commit = Effect.fnUntraced(function* (session: Session): Effect.fn.Return<void, BackendError> {
  const cut = session.staged
  if (!cut) return
  const header = { ...session.header, updatedAt: session.mark() }
  yield* session.save(header, cut.keep, cut.rest)
  session.header = header
  session.cycles = [...session.cycles.slice(0, cut.keep), ...cut.rest]
  session.staged = undefined
  session.undone = []
  session.reindex()
  session.shared.publish({ _tag: "HistoryCut", sessionId: session.id })
  for (const input of session.intake.values()) if (input.at > cut.at) session.withdraw(input.inputId)
})

/** The cycles that a copy of the session gets: those before an input, or else all. */
export const cyclesBefore = Effect.fnUntraced(function* (
  source: Session,
  before: string | undefined,
): Effect.fn.Return<ReadonlyArray<Cycle>, BackendError> {
  const cut = before === undefined ? undefined : yield* locate(source, before)
  return [...source.cycles.slice(0, cut?.keep), ...(cut?.rest ?? [])]
})

const noFiles = "This agent keeps no copies of files."

/** Commits an undo. The removed cycles are kept only in memory, so a restart makes the undo final. */
const commitRedoably = Effect.fnUntraced(function* (session: Session): Effect.fn.Return<void, BackendError> {
  const { cycles, staged, undone } = session
  yield* commit(session)
  if (staged) session.undone = [...undone, { cycles, keep: staged.keep }]
})

const redo = Effect.fnUntraced(function* (session: Session): Effect.fn.Return<UndoResult | undefined, BackendError> {
  const latest = session.undone.at(-1)
  if (!latest) return undefined
  const header = { ...session.header, updatedAt: session.mark() }
  yield* session.save(header, latest.keep, latest.cycles.slice(latest.keep))
  session.header = header
  session.cycles = latest.cycles
  session.undone = session.undone.slice(0, -1)
  session.reindex()
  return { _tag: "Done", files: { changed: [], notRestored: [] } }
})

/** Builds the port's `BackendHistory`. */
export const make = (sessions: Sessions, cycles: Cycles): BackendHistory["Service"] => {
  const atRest = <A>(sessionId: string, change: (session: Session) => Effect.Effect<A, BackendError>) =>
    sessions.locked(sessionId, (session) =>
      session.running
        ? Effect.fail(new BackendError({ reason: "busy", message: "The session is running. Stop it, or wait." }))
        : change(session),
    )

  return {
    activity: (sessionId) =>
      Effect.map(sessions.peek(sessionId), ({ session }) => ({
        running: session?.running !== undefined,
        background: !!session?.background.size,
        ...(!!session?.undone.length && { canRedo: true }),
      })),
    fork: Effect.fnUntraced(function* (sessionId, { before, directory, permissions }) {
      const source = yield* sessions.get(sessionId)
      const header = {
        directory: directory ?? source.header.directory,
        title: source.header.title,
        permissions: permissions ?? source.header.permissions,
        allow: source.header.allow,
      }
      return (yield* sessions.add(header, yield* cyclesBefore(source, before))).info
    }),
    stage: (sessionId, { before, files }) =>
      atRest(sessionId, (session) =>
        Effect.map(locate(session, before), (cut): UndoResult => {
          session.staged = cut
          return { _tag: "Done", files: { changed: [], notRestored: [], ...(files && { whyNone: noFiles }) } }
        }),
      ),
    commit: (sessionId, { redoable }) => atRest(sessionId, redoable ? commitRedoably : commit),
    redo: (sessionId) => atRest(sessionId, redo),
    clear: (sessionId) =>
      sessions.locked(sessionId, (session) => {
        if (!session.staged) return Effect.void
        session.staged = undefined
        return cycles.resume(session)
      }),
  }
}
