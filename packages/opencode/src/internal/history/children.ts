/** Names a session's subagents in its snapshot, each inside the tool call that handed it work, as the stream does. */
import type { SessionEvent } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Api } from "../transport/api.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import type { Transcript } from "./transcript.ts"
import type * as Wire from "../transport/wire.ts"

type Event = SessionEvent.SessionEvent

type WithChildren = (
  sessionId: string,
  transcript: Pick<Transcript, "events" | "startTime">,
  active: ReadonlySet<string>,
) => Call<ReadonlyArray<Event>>

const mostParents = 4096

const text = (value: unknown): string | undefined => (Predicate.isString(value) ? value : undefined)

/** Returns the function that adds `ChildStarted` events to a snapshot. */
export const makeWithChildren = (api: Api): WithChildren => {
  /** The parent of each session that was seen at work, or `undefined` for a root. That never changes. */
  const parents = new Map<string, string | undefined>()

  const withAncestors = Effect.fnUntraced(function* (sessionIds: ReadonlySet<string>) {
    if (parents.size > mostParents) parents.clear()
    const all = new Set(sessionIds)
    for (const id of all) {
      if (!parents.has(id)) parents.set(id, (yield* ignoreNotFound(api.session(id)))?.parentID)
      const parent = parents.get(id)
      if (parent !== undefined) all.add(parent)
    }
    return all
  })

  return (...args) => withChildren(api, withAncestors, ...args)
}

const withChildren = (
  api: Api,
  withAncestors: (sessionIds: ReadonlySet<string>) => Call<ReadonlySet<string>>,
  sessionId: string,
  { events, startTime }: Pick<Transcript, "events" | "startTime">,
  active: ReadonlySet<string>,
): Call<ReadonlyArray<Event>> => {
  const named: Array<Event> = []
  const finished = new Set<string>()
  /** The inputs of the calls that have not ended. */
  const open = new Map<string, Wire.Fields>()
  for (const event of events) {
    if (event._tag === "ToolStarted" && event.name === "subagent") open.set(event.callId, {})
    else if (event._tag === "ToolCalled" && open.has(event.callId)) open.set(event.callId, event.input)
    else if (event._tag === "ToolEnded") {
      const { callId } = event
      // A call that failed names its child only in its error.
      const childId =
        text(event.metadata?.sessionID) ?? /^Subagent \w+ \(sessionID: (\w+)\)/.exec(event.error ?? "")?.[1]
      const title = text(open.get(callId)?.description)
      if (open.delete(callId) && childId !== undefined) {
        finished.add(childId)
        named.push({ _tag: "ChildStarted", sessionId, childId, title, callId })
      }
    }
    named.push(event)
  }
  if (open.size === 0 && active.size === (active.has(sessionId) ? 1 : 0)) return Effect.succeed(named)

  // An open call does not store its child. A new child has the call's description as its title.
  const claim = ({ id, title, time }: Wire.SessionData): string | undefined => {
    const isNew = time.created >= startTime && !finished.has(id)
    const [callId] =
      [...open].find(([, input]) => input.sessionID === id || (isNew && input.description === title)) ?? []
    if (callId !== undefined) open.delete(callId)
    return callId
  }
  return Effect.gen(function* () {
    const children = yield* api.children(sessionId)
    // A child that has finished is still named if a subagent below it works on in the background.
    const atWork = children.every(({ id }) => active.has(id)) ? active : yield* withAncestors(active)
    for (const child of children.toSorted((a, b) => a.time.created - b.time.created)) {
      const callId = claim(child)
      if (callId === undefined && !atWork.has(child.id)) continue
      named.push({ _tag: "ChildStarted", sessionId, childId: child.id, title: child.title, callId })
    }
    return named
  })
}
