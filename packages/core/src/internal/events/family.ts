/** A session with its subagents, as snapshots: which of them to read, and how their events are put in one order. */
import type { Snapshot } from "../../Backend.ts"
import type { Of, SessionEvent } from "../../SessionEvent.ts"
import { type CatchUp, Ledger } from "./ledger.ts"

/** The ledger of each session, by its id. */
export type Ledgers = Map<string, Ledger>

/** Snapshots of a session and of the children that it names, by session id. The session itself comes first. */
export type Family = ReadonlyMap<string, Snapshot>

/** A session's ledger, which is made at its first use. */
export function ledgerOf(ledgers: Ledgers, sessionId: string): Ledger {
  const ledger = ledgers.get(sessionId) ?? new Ledger(sessionId)
  ledgers.set(sessionId, ledger)
  return ledger
}

/**
 * Returns the events of the snapshots that the ledgers lack. A child's events are placed where its parent first names
 * the child, inside the tool call that waits for the child.
 */
export function catchUp(
  ledgers: Ledgers,
  family: Family,
  options: (sessionId: string) => CatchUp,
): Array<SessionEvent> {
  const events: Array<SessionEvent> = []
  const left = new Map(family)
  const visit = (sessionId: string): void => {
    const snapshot = left.get(sessionId)
    if (!snapshot) return
    left.delete(sessionId)
    const ledger = ledgerOf(ledgers, sessionId)
    // Children that the consumer knows come first, or their output would follow the end of the turn.
    for (const [id, { session }] of left) if (session.parentId === sessionId && ledgers.has(id)) visit(id)
    ledger.catchUp(snapshot, options(sessionId), (event) => {
      events.push(event)
      if (event._tag === "ChildStarted") visit(event.childId)
    })
  }
  for (const sessionId of family.keys()) visit(sessionId)
  return events
}

/** The ids of the children that a snapshot names. */
export const childrenOf = ({ events }: Snapshot): ReadonlyArray<string> =>
  events.filter((event) => event._tag === "ChildStarted").map(({ childId }) => childId)

/** The family without the children that have finished and that no snapshot in it names. */
export function withoutUnnamed(family: Family, rootId: string): Family {
  const named = new Set([rootId, ...[...family.values()].flatMap(childrenOf)])
  return new Map([...family].filter(([id, { running }]) => running || named.has(id)))
}

/** A snapshot that does not name the children of the ended calls that match. */
export function withoutChildren(snapshot: Snapshot, matches: (call: Of<"ToolEnded">) => boolean): Snapshot {
  if (childrenOf(snapshot).length === 0) return snapshot
  const dropped = new Map<string | undefined, boolean>()
  const events = snapshot.events.toReversed().filter((event) => {
    if (event._tag === "ToolEnded") dropped.set(event.callId, matches(event))
    return event._tag !== "ChildStarted" || !dropped.get(event.callId)
  })
  return { ...snapshot, events: events.toReversed() }
}

/** Removes from each snapshot the cycles that had ended by the mark of its session. */
export function since(family: Family, markOf: (sessionId: string) => number): Family {
  return new Map(
    Array.from(family, ([id, snapshot]) => {
      const last = snapshot.events.findLastIndex((event) => event._tag === "CycleEnded" && event.at <= markOf(id))
      return [id, { ...snapshot, events: snapshot.events.slice(last + 1) }]
    }),
  )
}

/**
 * The children that a consumer believes to be at work, which must be read after a gap whether or not their parent still
 * names them. A child counts from the moment that it is named, since its cycle may start and end within the gap.
 */
export class ChildrenAtWork {
  readonly #parents = new Map<string, string>()
  readonly #atWork = new Set<string>()

  /** Call this with each event that the consumer gets. */
  track(event: SessionEvent): void {
    if (event._tag === "ChildStarted") {
      this.#parents.set(event.childId, event.sessionId)
      this.#atWork.add(event.childId)
    } else if (event._tag === "CycleStarted" && this.#parents.has(event.sessionId)) this.#atWork.add(event.sessionId)
    else if (event._tag === "CycleEnded" || event._tag === "SessionDeleted") this.#atWork.delete(event.sessionId)
  }

  /** A child's report wakes its parent, so the ancestors may have worked during the gap too. */
  get withAncestors(): ReadonlyArray<string> {
    const all = new Set(this.#atWork)
    for (const id of all) all.add(this.#parents.get(id) ?? id)
    return [...all]
  }
}
