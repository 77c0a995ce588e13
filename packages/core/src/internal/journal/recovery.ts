/** Decides, when a runtime starts, what becomes of the turns that an earlier runtime left in the journal. */
import * as Effect from "effect/Effect"
import type { BackendError, Snapshot } from "../../Backend.ts"
import * as Content from "../../Content.ts"
import type { Journal, JournalError } from "../../Journal.ts"
import type { Failure, SessionEvent } from "../../SessionEvent.ts"
import type { Outcome, Request } from "../../Turn.ts"
import { entries, lineOf } from "../history/boundaries.ts"
import { limitIn } from "../machine/pause.ts"
import type { Recorded } from "../sessionApi.ts"
import { type Ended, readRequest, readTurns, type TurnsRecord } from "./records.ts"
import { SessionJournal } from "./sessionJournal.ts"

/** A turn that goes back into the queue. With `resumed` it is a command that had started, or a prompt that a usage limit cut short. */
export interface Requeued {
  readonly turnId: string
  readonly request: Request
  readonly resumed?: { readonly inHistory: boolean } | undefined
}

/** What a runtime starts with. */
export interface Recovered {
  readonly journal: SessionJournal
  readonly queue: ReadonlyArray<Requeued>
  /** The turn that the host's death cut off. It is in the journal as an ended turn now. */
  readonly cutOff: Ended | undefined
}

/** What recovery needs to know of a session. */
export interface SessionAsFound {
  readonly snapshot: Omit<Snapshot, "events">
  readonly readHistory: Effect.Effect<ReadonlyArray<SessionEvent>, BackendError>
}

const cutOffCode = "cut-off"

/** The failure of a turn that was running when its host died. */
export function cutOffFailure({ command, content }: Request): Failure {
  const typed = command ? lineOf(command) : Content.textOf(Content.from(content))
  const [firstWords = ""] = /^.{0,60}/u.exec(typed.trim()) ?? []
  const name = `“${firstWords}${firstWords.length < typed.trim().length ? "…" : ""}”`
  return { code: cutOffCode, message: `${name} was cut off when its host stopped. It has not been run again.` }
}

/** The message for the user, if this is the outcome of a turn that was cut off. */
export const cutOffMessageOf = (outcome: Outcome): string | undefined =>
  outcome._tag === "Failed" && outcome.failure.code === cutOffCode ? outcome.failure.message : undefined

/**
 * Whether the work ended because the backend died while running it. The backend may resume such work when it starts
 * again.
 */
export const backendDied = (outcome: Outcome): boolean =>
  outcome._tag === "Failed" && outcome.failure.code === "unavailable"

type Running = NonNullable<TurnsRecord["running"]>

/** `Left` is a turn that the backend is still running. The runtime shows the rest of it as work that it did not start. */
type Fate =
  | { readonly _tag: "Requeued" | "CutShort" | "Left" | "CutOff" }
  | { readonly _tag: "Ended"; readonly outcome: Outcome }

const fateOf = Effect.fnUntraced(function* (
  running: Running,
  request: Request,
  { snapshot, readHistory }: SessionAsFound,
): Effect.fn.Return<Fate, BackendError> {
  if (snapshot.runningCommand?.turnId === running.turnId) return { _tag: "Left" }
  if (request.command) return { _tag: running.resumable ? "Requeued" : "CutOff" }
  const entry = entries(snapshot.session.id, yield* readHistory).find(({ turnId }) => turnId === running.turnId)
  if (!entry) return { _tag: running.inHistory ? "CutOff" : "Requeued" }
  const waitsAtLimit = running.resumable || (limitIn(entry.outcome) && (request.unattended || request.round))
  if (waitsAtLimit && entry.outcome) return { _tag: "CutShort" }
  if (entry.outcome && !backendDied(entry.outcome)) return { _tag: "Ended", outcome: entry.outcome }
  return { _tag: snapshot.running && !entry.outcome ? "Left" : "CutOff" }
})

/** Whether another program has sent a prompt since a stop of background work. The work that runs now may then be its own. */
const isStopOvertaken = Effect.fnUntraced(function* (
  { backgroundStopAt, running, leftRunning, ended }: TurnsRecord,
  { snapshot, readHistory }: SessionAsFound,
): Effect.fn.Return<boolean, BackendError> {
  if (backgroundStopAt === undefined || snapshot.started <= backgroundStopAt) return false
  const own = [running?.turnId, leftRunning, ...ended.map(({ turnId }) => turnId)]
  return (yield* readHistory).some(
    (event) =>
      event._tag === "InputAdmitted" &&
      event.sessionId === snapshot.session.id &&
      event.at > backgroundStopAt &&
      (event.turnId === undefined ? event.origin === "user" : !own.includes(event.turnId)),
  )
})

/** Reads a session's journal. A turn that had not begun will run, and one that had is never run a second time. */
export const recover = Effect.fnUntraced(function* (
  store: Journal["Service"],
  found: SessionAsFound,
): Effect.fn.Return<Recovered, JournalError | BackendError> {
  const sessionId = found.snapshot.session.id
  const record = yield* readTurns(store, sessionId)
  const journal = new SessionJournal(store, sessionId, record)
  if (yield* isStopOvertaken(record, found)) journal.update({ backgroundStopAt: undefined })
  const queue: Array<Requeued> = []
  for (const accepted of record.queue) {
    const request = yield* journal.readRequest(accepted)
    if (request) queue.push({ turnId: accepted.turnId, request })
  }
  const { running } = record
  if (!running) return { journal, queue, cutOff: undefined }

  const { turnId, inHistory } = running
  const request = yield* journal.readRequest(running)
  if (!request) {
    journal.update({ running: undefined, leftRunning: turnId })
    return { journal, queue, cutOff: undefined }
  }
  // A turn that the user had stopped stays stopped, however far it had got.
  const fate: Fate = record.stopIsUnconfirmed
    ? { _tag: "Ended", outcome: { _tag: "Stopped", intent: "cancel" } }
    : yield* fateOf(running, request, found)
  if (fate._tag === "Requeued" || fate._tag === "CutShort") {
    const resumed = fate._tag === "CutShort" ? { inHistory: true } : request.command && { inHistory }
    return { journal, queue: [{ turnId, request, resumed }, ...queue], cutOff: undefined }
  }
  journal.update({ running: undefined, leftRunning: turnId })
  if (fate._tag === "Left") return { journal, queue, cutOff: undefined }
  const outcome: Outcome = fate._tag === "Ended" ? fate.outcome : { _tag: "Failed", failure: cutOffFailure(request) }
  const ended: Ended = { turnId, outcome, command: request.command }
  journal.addEnded(ended)
  return { journal, queue, cutOff: fate._tag === "CutOff" ? ended : undefined }
})

/**
 * Reads the turns in the journal of a session that has no runtime. A command that was running is reported as recovery
 * will record it.
 */
export const readRecorded = Effect.fnUntraced(function* (
  store: Journal["Service"],
  sessionId: string,
): Effect.fn.Return<ReadonlyArray<Recorded>, JournalError> {
  const { ended, running } = yield* readTurns(store, sessionId)
  const request = running && (yield* readRequest(store, sessionId, running))
  if (!running || !request?.command) return ended
  const outcome: Outcome | undefined = running.resumable
    ? undefined
    : { _tag: "Failed", failure: cutOffFailure(request) }
  return [...ended, { turnId: running.turnId, command: request.command, outcome }]
})
