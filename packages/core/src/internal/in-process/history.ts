/** Fork and rollback. */
import * as Effect from "effect/Effect"
import { BackendError, type BackendHistory } from "../../Backend.ts"
import type { Cycles } from "./cycles.ts"
import type { Session } from "./session.ts"
import type { Sessions } from "./sessions.ts"
import { type Cut, cutBefore } from "./transcript.ts"

const locate = (session: Session, inputId: string): Effect.Effect<Cut, BackendError> => {
  const cut = cutBefore(session.cycles, inputId)
  return cut
    ? Effect.succeed(cut)
    : Effect.fail(new BackendError({ reason: "not-found", message: `The history has no message "${inputId}".` }))
}

export const commit = Effect.fnUntraced(function* (session: Session): Effect.fn.Return<void, BackendError> {
  const cut = session.staged
  if (!cut) return
  const header = { ...session.header, updatedAt: session.mark() }
  yield* session.save(header, cut.keep, cut.rest)
  session.header = header
  session.cycles = [...session.cycles.slice(0, cut.keep), ...cut.rest]
  session.staged = undefined
  session.reindex()
  session.shared.publish({ _tag: "HistoryCut", sessionId: session.id })
  for (const input of session.inbox.values()) if (input.at > cut.at) session.withdraw(input.inputId)
})

export const make = (sessions: Sessions, cycles: Cycles): BackendHistory["Service"] => {
  const atRest = (sessionId: string, change: (session: Session) => Effect.Effect<void, BackendError>) =>
    sessions.locked(sessionId, (session) =>
      session.running
        ? Effect.fail(new BackendError({ reason: "busy", message: "The session is running. Stop it, or wait." }))
        : change(session),
    )

  return {
    activity: (sessionId) =>
      Effect.map(sessions.get(sessionId), (session) => ({
        running: session.running !== undefined,
        background: session.background.size > 0,
      })),
    fork: Effect.fnUntraced(function* (sessionId, { before, directory, permissions }) {
      const source = yield* sessions.get(sessionId)
      const cut = before === undefined ? undefined : yield* locate(source, before)
      return yield* sessions.add(
        {
          directory: directory ?? source.header.directory,
          title: source.header.title,
          permissions: permissions ?? source.header.permissions,
        },
        [...source.cycles.slice(0, cut?.keep), ...(cut?.rest ?? [])],
      )
    }),
    stage: (sessionId, { before, files }) =>
      atRest(sessionId, (session) =>
        files
          ? Effect.fail(
              new BackendError({
                reason: "invalid",
                message: "This agent keeps no copies of files, so it cannot restore them. Roll back without files.",
              }),
            )
          : Effect.map(locate(session, before), (cut) => void (session.staged = cut)),
      ),
    commit: (sessionId) => atRest(sessionId, commit),
    clear: (sessionId) =>
      sessions.locked(sessionId, (session) => {
        if (!session.staged) return Effect.void
        session.staged = undefined
        return cycles.resume(session)
      }),
  }
}
