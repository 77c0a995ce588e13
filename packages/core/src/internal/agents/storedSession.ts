/** Reads and stops a session without a runtime, which would go on with the work in its journal. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type BackendError, BackendTools, type SessionInfo } from "../../Backend.ts"
import type { Journal, JournalError } from "../../Journal.ts"
import type { Request, UpdateOf } from "../../Turn.ts"
import { annotateHistory } from "../annotations/annotateHistory.ts"
import { readAnnotationLog } from "../annotations/annotationLog.ts"
import { cyclesFor, hasEnough, lastTurnsOf, moreThan, type Wanted } from "../consumers/lastTurns.ts"
import { type ChildSoFar, eventsOf, withChildren } from "../delegation/childEvents.ts"
import { readDelegation } from "../delegation/record.ts"
import { readRequest, readTurns } from "../journal/records.ts"
import { readRecorded } from "../journal/recovery.ts"
import { SessionJournal } from "../journal/sessionJournal.ts"
import { withToolViews } from "../runtime/fromBackend/toolViews.ts"
import type { AgentServices } from "./agent.ts"

/** A session as its agent and the journal have stored it. */
export interface StoredSession {
  readonly info: SessionInfo
  readonly replayed: UpdateOf<"Replayed">
}

type Queue = Array<{ readonly turnId: string; readonly request: Request }>

/** The prompts that the journal keeps for a session's next runtime. */
export const readQueue = Effect.fnUntraced(function* (
  journal: Journal["Service"],
  sessionId: string,
): Effect.fn.Return<Queue, JournalError> {
  const queue: Queue = []
  for (const accepted of (yield* readTurns(journal, sessionId)).queue) {
    const request = yield* readRequest(journal, sessionId, accepted)
    if (request) queue.push({ turnId: accepted.turnId, request })
  }
  return queue
})

/** Makes the replay that a runtime would begin with, without delegated children, and changes nothing. */
export const readStored = Effect.fnUntraced(function* (
  journal: Journal["Service"],
  { events, port, workspace }: AgentServices,
  sessionId: string,
  wanted: Wanted,
): Effect.fn.Return<StoredSession, BackendError | JournalError, Scope.Scope> {
  // An agent may keep in memory what it has read, and would then miss what another agent adds to the session.
  yield* Effect.addFinalizer(() => workspace?.detach?.(sessionId) ?? Effect.void)
  const annotations = (yield* readAnnotationLog(journal, sessionId)).all
  const recorded = yield* readRecorded(journal, sessionId)
  const queue = yield* readQueue(journal, sessionId)
  for (let extent = cyclesFor(wanted); ; extent = moreThan(extent.lastCycles ?? Infinity)) {
    const subscription = yield* Effect.scoped(events.subscribe(sessionId, extent))
    const { snapshot, replayed } = withToolViews(Context.getOrUndefined(port, BackendTools), subscription)
    const annotated = annotateHistory(sessionId, replayed, { annotations, recorded })
    if (!hasEnough(annotated, wanted)) continue
    return {
      info: snapshot.session,
      replayed: {
        _tag: "Replayed",
        history: true,
        ...lastTurnsOf(annotated, wanted),
        ...(queue.length > 0 && { queue }),
      },
    }
  }
}, Effect.scoped)

/** Adds a session's delegated children to its replay. A child that cannot be read is left out, so that its parent still opens. */
export const withStoredChildren = Effect.fnUntraced(function* (
  journal: Journal["Service"],
  { info, replayed }: StoredSession,
  read: (childId: string) => Effect.Effect<StoredSession, BackendError>,
): Effect.fn.Return<StoredSession, JournalError> {
  const children = yield* Effect.forEach(
    (yield* readDelegation(journal, info.id)).children,
    (entry) =>
      read(entry.sessionId).pipe(
        Effect.map((child): Array<ChildSoFar> => [{ entry, events: eventsOf(child.replayed) }]),
        Effect.catch(({ message }) =>
          Effect.as(Effect.logWarning(`Could not read the child session ${entry.sessionId}. ${message}`), []),
        ),
      ),
    { concurrency: 4 },
  )
  return { info, replayed: { ...replayed, updates: withChildren(info.id, replayed.updates, children.flat()) } }
})

/** Ends the stored turns as a Cancel would. The session's next runtime passes the stop on to the backend. */
export const stopStored = Effect.fnUntraced(function* (
  store: Journal["Service"],
  sessionId: string,
): Effect.fn.Return<void, JournalError> {
  const journal = new SessionJournal(store, sessionId, yield* readTurns(store, sessionId))
  const { running } = journal.record
  if (running) {
    const { turnId } = running
    const command = (yield* journal.readRequest(running))?.command
    journal.addEnded({ turnId, outcome: { _tag: "Stopped", intent: "cancel" }, command })
    journal.update({ leftRunning: turnId })
  }
  journal.setUnfinished({ queue: [], running: undefined, stopIsUnconfirmed: true })
  yield* journal.flush
})
