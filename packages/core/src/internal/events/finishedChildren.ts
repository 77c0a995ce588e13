/**
 * Adds to a replay what it must say about subagents that are no longer at work. Nothing more will come from them, so they
 * are read once and are not followed.
 */
import * as Effect from "effect/Effect"
import type { BackendError, Snapshot } from "../../Backend.ts"
import type { Of, SessionEvent } from "../../SessionEvent.ts"

/** Reads a child's snapshot. The answer is `undefined` if the child has been deleted. */
export type ReadChild = (sessionId: string, after: number) => Effect.Effect<Snapshot | undefined, BackendError>

type Events = ReadonlyArray<SessionEvent>

const keyOf = ({ sessionId, messageId, callId }: Of<"ToolEnded">): string => `${sessionId} ${messageId} ${callId}`

/** The child that each finished call handed work to, by the call's key. */
function childrenOfCalls({ events }: Snapshot): ReadonlyArray<readonly [string, Of<"ChildStarted">]> {
  if (!events.some(({ _tag }) => _tag === "ChildStarted")) return []
  const open = new Map<string | undefined, Of<"ChildStarted">>()
  return events.flatMap((event) => {
    if (event._tag === "ChildStarted") open.set(event.callId, event)
    const child = event._tag === "ToolEnded" ? open.get(event.callId) : undefined
    if (event._tag !== "ToolEnded" || !child) return []
    open.delete(event.callId)
    return [[keyOf(event), child] as const]
  })
}

/** A child's finished cycles, in one group for each time that it was given work. A cycle without a prompt joins the one before. */
function assignmentsOf({ events }: Snapshot): Array<Events> {
  const assignments: Array<Array<SessionEvent>> = []
  let cycle: Array<SessionEvent> = []
  for (const event of events) {
    if (event._tag === "TextEnded") cycle.push({ ...event, _tag: "TextDelta" })
    if (event._tag !== "ChildStarted") cycle.push(event)
    if (event._tag !== "CycleEnded") continue
    const origin = cycle.find((each) => each._tag === "InputAdmitted")?.origin
    const isPrompted = origin === "user" || origin === "synthetic"
    assignments.push([...(isPrompted ? [] : (assignments.pop() ?? [])), ...cycle])
    cycle = []
  }
  return assignments
}

/**
 * Puts the work of each finished child inside the call that asked for it, at any depth. `shown` holds the whole
 * snapshots of the sessions that `events` already has. The calls before the mark `omittedUntil` are not among the events,
 * so the work that a child did for them is passed over.
 */
export const withFinishedChildren = Effect.fnUntraced(function* (
  events: Events,
  shown: ReadonlyMap<string, Snapshot>,
  read: ReadChild,
  omittedUntil = 0,
): Effect.fn.Return<Events, BackendError> {
  const isOmitted = (work: Events): boolean =>
    work.some((event) => event._tag === "CycleEnded" && event.at <= omittedUntil)
  const children = new Map<string, Of<"ChildStarted">>()
  const assignments = new Map<string, Array<Events>>()
  for (let parents = [...shown.values()]; parents.length > 0;) {
    const calls = parents.flatMap(childrenOfCalls)
    for (const [key, child] of calls) children.set(key, child)
    const unread = [...new Set(calls.map(([, { childId }]) => childId))].filter(
      (id) => !shown.has(id) && !assignments.has(id),
    )
    parents = (yield* Effect.forEach(unread, (id) => read(id, 0), { concurrency: 8 })).filter(
      (each) => each !== undefined,
    )
    for (const snapshot of parents)
      assignments.set(
        snapshot.session.id,
        assignmentsOf(snapshot).filter((work) => !isOmitted(work)),
      )
  }
  if (assignments.size === 0) return events

  const expand = (event: SessionEvent): Events => {
    const child = event._tag === "ToolEnded" ? children.get(keyOf(event)) : undefined
    const work = child && assignments.get(child.childId)?.shift()
    return child && work ? [child, ...work.flatMap(expand), event] : [event]
  }
  return events.flatMap(expand)
})

/** A replay of the present names a finished child if a subagent below it works on. This adds how that child ended. */
export const withOutcomes = Effect.fnUntraced(function* (
  events: Events,
  shown: ReadonlyMap<string, Snapshot>,
  read: ReadChild,
): Effect.fn.Return<Events, BackendError> {
  const ends = new Map<string, Events>()
  for (const event of events) {
    const child = event._tag === "ChildStarted" ? shown.get(event.childId) : undefined
    if (!child || child.running || child.ended === 0 || ends.has(child.session.id)) continue
    const latest = yield* read(child.session.id, Math.max(0, child.started - 1))
    const cycles = (latest?.events ?? []).filter(({ _tag }) => _tag === "CycleStarted" || _tag === "CycleEnded")
    ends.set(child.session.id, latest?.running ? [] : cycles.slice(-2))
  }
  // A child inside an open call is about to get new work, so its earlier end is left out.
  return events.flatMap((event) =>
    event._tag === "ChildStarted" && event.callId === undefined ? [event, ...(ends.get(event.childId) ?? [])] : [event],
  )
})
