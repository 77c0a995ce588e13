/**
 * A model can move its session to another directory, and the client is never told. The client then reopens or forks the
 * session with the directory that it remembers, which must be accepted and must not move the work back.
 */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { InvalidParams } from "./errors.ts"
import type { Services } from "./services.ts"
import { realDirectory } from "./workspace.ts"

type Events = ReadonlyArray<SessionEvent.SessionEvent>

const isSameDirectory = (first: string, second: string): boolean => realDirectory(first) === realDirectory(second)

/** Every directory that the session has been in, oldest first. It is empty if the session has never moved. */
const directoriesIn = (events: Events): ReadonlyArray<string> =>
  events.flatMap((event) => (event._tag === "SessionMoved" ? [event.directory] : []))

const hasBeenIn = (events: Events, cwd: string): boolean =>
  directoriesIn(events).some((directory) => isSameDirectory(directory, cwd))

type Reader = Pick<Services, "backend" | "call">

const readHistory = ({ backend, call }: Reader, sessionId: string): Effect.Effect<Events, Backend.BackendError> =>
  Effect.map(call(backend.snapshot(sessionId, { after: 0 })), ({ events }) => events)

/** Fails unless the session is in `cwd` or has been there, however the directory is spelled. */
export const checkOwner = Effect.fnUntraced(function* (
  services: Reader,
  { id: sessionId, directory }: Backend.SessionInfo,
  cwd: string,
): Effect.fn.Return<void, InvalidParams | Backend.BackendError> {
  if (isSameDirectory(directory, cwd) || hasBeenIn(yield* readHistory(services, sessionId), cwd)) return
  const message = `session ${sessionId} does not belong to cwd: ${cwd}`
  return yield* new InvalidParams({ message, data: { sessionId, cwd } })
})

/**
 * Chooses the directory of a fork that is cut before the turn `beforeTurn`, or at the end. If `cwd` is a directory that the
 * source has moved away from, the fork works where the source was at the cut. Otherwise the fork works in `cwd`.
 */
export const directoryForFork = Effect.fnUntraced(function* (
  services: Services,
  sessionId: string,
  cwd: string,
  beforeTurn: string | undefined,
): Effect.fn.Return<string, Backend.BackendError> {
  const { session } = yield* services.call(services.backend.snapshot(sessionId, { after: Infinity }))
  if (isSameDirectory(session.directory, cwd)) return cwd
  const events = yield* readHistory(services, sessionId)
  if (!hasBeenIn(events, cwd)) return cwd
  const cut = events.findIndex(
    (event) => event._tag === "InputAdmitted" && (event.turnId ?? event.inputId) === beforeTurn,
  )
  return directoriesIn(cut < 0 ? events : events.slice(0, cut)).at(-1) ?? cwd
})
