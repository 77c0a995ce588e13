/** What a runtime knows of its delegated children: their record in the journal, and what a replay needs to show them. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { Backend } from "../../Backend.ts"
import type { JournalError } from "../../Journal.ts"
import type { Settings } from "../../Limits.ts"
import type { SessionEvent } from "../../SessionEvent.ts"
import type { Update, UpdateOf } from "../../Turn.ts"
import { within } from "../calls.ts"
import type { Services } from "../runtime/services.ts"
import type { Attachment } from "../sessionApi.ts"
import { type SessionAccess, sessionsOf } from "./access.ts"
import { eventsOf, withChildren } from "./childEvents.ts"
import { type ChildEntry, type DelegationRecord, writeDelegation } from "./record.ts"

type Updates = UpdateOf<"Replayed">["updates"]

/** How many children a session remembers. A replay leaves out the older ones. */
const childrenKept = 1000

/** The events of each child, by its id, for one replay of the parent. They are kept up to date until that replay is sent. */
interface Reading {
  readonly history: boolean
  readonly events: Map<string, Array<SessionEvent>>
  isComplete: boolean
}

/** The runtime of a session is the only writer of its children's entries. */
export class Children {
  readonly #services: Services
  readonly #sessionId: string
  readonly #oneWriteAtATime = Semaphore.makeUnsafe(1)
  /** The attachments of the children that are at work, by session id. */
  readonly #attachments = new Map<string, Attachment>()
  /** For each child and each subagent below one, the id of that child. */
  readonly #childAbove = new Map<string, string>()
  readonly #readings = new Set<Reading>()
  #record: DelegationRecord
  #count = 0

  constructor(services: Services, sessionId: string, record: DelegationRecord) {
    this.#services = services
    this.#sessionId = sessionId
    this.#record = record
  }

  /** Set if this session is itself a delegated child. */
  get parent(): DelegationRecord["parent"] {
    return this.#record.parent
  }

  get entries(): ReadonlyArray<ChildEntry> {
    return this.#record.children
  }

  /** How many children are being started or are at work. */
  get count(): number {
    return this.#count
  }

  /** Counts one more child, and gives the function that stops counting it. */
  reserve(): () => void {
    this.#count += 1
    return () => void (this.#count -= 1)
  }

  add(entry: ChildEntry): Effect.Effect<void, JournalError> {
    return this.#write((children) => [...children.slice(1 - childrenKept), entry])
  }

  /** Replaces a child's entry, unless the child has been deleted. A failure to store it is logged. */
  update(entry: ChildEntry): Effect.Effect<void> {
    const write = this.#write((children) => children.map((each) => (each.sessionId === entry.sessionId ? entry : each)))
    return Effect.ignore(write, { log: "Warn" })
  }

  /** Deletes the children, which no list shows, and this session's record. A child that cannot be deleted is logged. */
  get deleteAll(): Effect.Effect<void> {
    const deleteChild = Effect.fnUntraced(function* (sessions: SessionAccess, childId: string, limits: Settings) {
      const child = yield* sessions.attach(childId)
      yield* child.stop("delete")
      yield* Context.get(child.services, Backend).remove(childId).pipe(within(limits.callDeadline, "delete a child"))
    }, Effect.scoped)
    return Effect.gen({ self: this }, function* () {
      const { entries, parent } = this
      if (entries.length === 0 && !parent) return
      const sessions = yield* sessionsOf(this.#services)
      yield* Effect.forEach(
        entries,
        ({ sessionId }) => Effect.ignore(deleteChild(sessions, sessionId, this.#services.limits), { log: "Warn" }),
        { concurrency: 4, discard: true },
      )
      this.#record = { version: 1, children: [] }
      yield* Effect.ignore(this.#write(identity), { log: "Warn" })
    })
  }

  #write(
    change: (children: ReadonlyArray<ChildEntry>) => ReadonlyArray<ChildEntry>,
  ): Effect.Effect<void, JournalError> {
    return this.#oneWriteAtATime.withPermit(
      Effect.suspend(() => {
        this.#record = { ...this.#record, children: change(this.#record.children) }
        return writeDelegation(this.#services.journal, this.#sessionId, this.#record)
      }),
    )
  }

  /** Notes that a child is at work until the scope closes. */
  atWork(attachment: Attachment): Effect.Effect<void, never, Scope.Scope> {
    return Effect.acquireRelease(
      Effect.sync(() => void this.#attachments.set(attachment.info.id, attachment)),
      () => Effect.sync(() => this.#attachments.delete(attachment.info.id)),
    )
  }

  /** Must be shown each update of a child that is at work. */
  track(childId: string, update: Update): void {
    this.#childAbove.set(childId, childId)
    if (update._tag === "ChildStarted") this.#childAbove.set(update.childId, childId)
    for (const { events } of this.#readings) {
      if (update._tag === "Replayed") events.set(childId, [...eventsOf(update)])
      else events.get(childId)?.push(...eventsOf(update))
    }
  }

  /**
   * Reads the children for a replay, and gives the function to call once that replay has been sent. Without `history`, it
   * reads only those that are at work. A child that cannot be read is left out, so that its parent still opens.
   */
  readForReplay(history: boolean): Effect.Effect<() => void> {
    return Effect.suspend(() => {
      const reading: Reading = { history, events: new Map(), isComplete: false }
      const release = (): void => void this.#readings.delete(reading)
      this.#readings.add(reading)
      const wanted = this.entries.filter(({ outcome }) => history || !outcome)
      return Effect.forEach(wanted, (entry) => this.#read(entry, reading), { concurrency: 4, discard: true }).pipe(
        Effect.tap(() => Effect.sync(() => (reading.isComplete = true))),
        Effect.onError(() => Effect.sync(release)),
        Effect.as(release),
      )
    })
  }

  #read({ sessionId }: ChildEntry, { events }: Reading): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      // The replay of a child that is at work arrives in `track`, in order with its live updates.
      yield* Effect.ignore(this.#attachments.get(sessionId)?.replay ?? Effect.void)
      const stored = events.has(sessionId) ? undefined : yield* this.#historyOf(sessionId)
      if (stored && !events.has(sessionId)) events.set(sessionId, [...stored])
    })
  }

  /** All events of a child and of its subagents. It gives `undefined` if the child cannot be read. */
  #historyOf(childId: string): Effect.Effect<ReadonlyArray<SessionEvent> | undefined> {
    let events: ReadonlyArray<SessionEvent> | undefined
    const onUpdate = (update: Update): Effect.Effect<void> => Effect.sync(() => void (events ??= eventsOf(update)))
    return sessionsOf(this.#services).pipe(
      Effect.flatMap(({ attach }) => Effect.scoped(attach(childId, { history: true, onUpdate }))),
      Effect.catch(({ message }) => Effect.logWarning(`Could not read the child session ${childId}. ${message}`)),
      Effect.map(() => events),
    )
  }

  /**
   * Reads back what a slow consumer has missed of a child or of a subagent below one, which may be on another agent. It
   * gives `undefined` for any other session.
   */
  readBack(sessionId: string): Effect.Effect<ReadonlyArray<SessionEvent>> | undefined {
    const childId = this.#childAbove.get(sessionId)
    return childId === undefined ? undefined : Effect.map(this.#historyOf(childId), (events) => events ?? [])
  }

  /** Adds the children that `readForReplay` has read to the parent's replay. */
  addTo(updates: Updates, history: boolean): Updates {
    const reading = [...this.#readings].find((each) => each.isComplete && (each.history || !history))
    if (!reading || reading.events.size === 0) return updates
    const children = this.entries.flatMap((entry) => {
      const events = history || !entry.outcome ? reading.events.get(entry.sessionId) : undefined
      return events ? [{ entry, events }] : []
    })
    return withChildren(this.#sessionId, updates, children)
  }
}
