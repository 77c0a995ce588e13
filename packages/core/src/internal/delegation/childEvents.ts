/** Turns the updates of a child session into the events of a subagent, and gives them their place in the parent's replay. */
import { type Of, SessionEvent } from "../../SessionEvent.ts"
import type { Update, UpdateOf } from "../../Turn.ts"
import type { ChildEntry } from "./record.ts"

type Updates = UpdateOf<"Replayed">["updates"]

const eventTags: ReadonlySet<string> = new Set(SessionEvent.members.map(({ fields }) => fields._tag.schema.literal))

const isEvent = (update: Update): update is SessionEvent => eventTags.has(update._tag)

/**
 * The events that a parent's consumers get for one update of a child. The child's own turn and queue are left out. So is
 * whatever a wrapped agent sent in the client's protocol, because those frames would not show the child as a subagent.
 */
export function eventsOf(update: Update): ReadonlyArray<SessionEvent> {
  if (update._tag === "Replayed") return update.updates.flatMap(eventsOf)
  if (!isEvent(update) || update._tag === "Relayed") return []
  if ("native" in update) {
    const { native: _, ...event } = update
    return [event]
  }
  if (update._tag !== "ToolStarted") return [update]
  const { isRelayed: _, ...event } = update
  return [event]
}

/** The event that comes before all of a child's own. */
export const startOf = (parentId: string, { sessionId, title }: ChildEntry): Of<"ChildStarted"> => ({
  _tag: "ChildStarted",
  sessionId: parentId,
  childId: sessionId,
  title,
})

/** The start or the end of a cycle. */
export type CycleEvent = Of<"CycleStarted" | "CycleEnded">

/** Whether an event starts or ends a cycle of this session. */
export const isCycleEventOf = (sessionId: string, event: SessionEvent): event is CycleEvent =>
  event.sessionId === sessionId && (event._tag === "CycleStarted" || event._tag === "CycleEnded")

/**
 * The event that ends a subagent whose child is over, if the backend has reported no such end. That happens when the
 * child's prompt was never sent, or when its stop was not confirmed in time.
 */
export const missingEnd = (
  { sessionId, outcome }: ChildEntry,
  latest: CycleEvent | undefined,
): ReadonlyArray<SessionEvent> =>
  outcome && latest?._tag !== "CycleEnded" ? [{ _tag: "CycleEnded", sessionId, at: latest?.at ?? 0, outcome }] : []

/** A child with all its events so far. */
export interface ChildSoFar {
  readonly entry: ChildEntry
  readonly events: ReadonlyArray<SessionEvent>
}

/** A child's events between its start and its end. */
function asSubagent(parentId: string, { entry, events }: ChildSoFar): ReadonlyArray<SessionEvent> {
  const latest = events.findLast((event) => isCycleEventOf(entry.sessionId, event))
  return [startOf(parentId, entry), ...events, ...missingEnd(entry, latest)]
}

/** The index before which a child belongs in a replay. It is `undefined` if the replay does not have the child's turn. */
function placeOf(
  parentId: string,
  updates: ReadonlyArray<Update>,
  { turnId, afterMark }: ChildEntry,
): number | undefined {
  const start = updates.findIndex((update) => update._tag === "TurnStarted" && update.turnId === turnId)
  if (start < 0) return undefined
  const next = updates.findIndex(
    (update, index) =>
      index > start &&
      (update._tag === "TurnEnded" ||
        update._tag === "TurnStarted" ||
        (update._tag === "CycleStarted" && update.sessionId === parentId && update.at > afterMark)),
  )
  return next < 0 ? updates.length : next
}

/** Puts each child inside its turn. A child whose turn is not in the replay goes last if it is at work, and is otherwise left out. */
export function withChildren(parentId: string, updates: Updates, children: ReadonlyArray<ChildSoFar>): Updates {
  const inserted = new Map<number, ReadonlyArray<SessionEvent>>()
  for (const child of children) {
    const { entry } = child
    const place = placeOf(parentId, updates, entry) ?? (entry.outcome ? undefined : updates.length)
    if (place !== undefined) inserted.set(place, [...(inserted.get(place) ?? []), ...asSubagent(parentId, child)])
  }
  // The replay already ends with the text that a child is streaming, and the child's own events have that text too.
  const childIds = new Set(children.flatMap(({ events }) => events.map(({ sessionId }) => sessionId)))
  childIds.delete(parentId)
  const isChilds = (update: Updates[number]): boolean => "sessionId" in update && childIds.has(update.sessionId)
  return [
    ...updates.flatMap((update, index) => [...(inserted.get(index) ?? []), ...(isChilds(update) ? [] : [update])]),
    ...(inserted.get(updates.length) ?? []),
  ]
}
