/** Subagents' sessions, which exist only as the events that a test emits for them. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"

type Event = SessionEvent.SessionEvent

interface Child {
  readonly start: SessionEvent.Of<"ChildStarted">
  readonly events: Array<Event>
  readonly requests: Map<string, Event>
  running: boolean
  started: number
  ended: number
}

export class Children {
  readonly #all = new Map<string, Child>()

  has(sessionId: string): boolean {
    return this.#all.has(sessionId)
  }

  observe(event: Event): void {
    if (event._tag === "ChildStarted" && !this.has(event.childId))
      this.#all.set(event.childId, {
        start: event,
        events: [],
        requests: new Map(),
        running: true,
        started: 0,
        ended: 0,
      })
    const child = this.#all.get(event.sessionId)
    if (!child) return
    if (event._tag === "PermissionAsked" || event._tag === "QuestionAsked") child.requests.set(event.requestId, event)
    else if (event._tag === "RequestSettled") child.requests.delete(event.requestId)
    else if (event._tag !== "TextDelta" && event._tag !== "ChildStarted") child.events.push(event)
    if (event._tag === "CycleStarted") Object.assign(child, { running: true, started: event.at })
    if (event._tag === "CycleEnded") Object.assign(child, { running: false, ended: event.at }).requests.clear()
  }

  runningUnder(sessionId: string): ReadonlyArray<Event> {
    return [...this.#all.values()].flatMap(({ start, running }) =>
      running && start.sessionId === sessionId ? [start] : [],
    )
  }

  snapshot(sessionId: string, after: number): Backend.Snapshot | undefined {
    const child = this.#all.get(sessionId)
    if (!child) return undefined
    const { start, events, requests, running, started, ended } = child
    const from = events.findLastIndex((event) => event._tag === "CycleEnded" && event.at <= after) + 1
    const finished = new Set(events.flatMap((event) => (event._tag === "TextEnded" ? [event.partId] : [])))
    const stored = events.slice(from).filter((event) => event._tag !== "TextStarted" || !finished.has(event.partId))
    return {
      session: { id: sessionId, directory: "/", parentId: start.sessionId, title: start.title },
      events: [...stored, ...requests.values()],
      running,
      started,
      ended,
      staged: false,
    }
  }
}
