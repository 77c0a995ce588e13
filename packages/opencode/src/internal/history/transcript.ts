/** Turns a session's stored messages into the events that the stream showed for them. */
import type { SessionEvent } from "@acp-lifetime/core"
import { recordOf } from "../sessions/stored.ts"
import * as Convert from "../events/convert.ts"
import { Attribution } from "./attribution.ts"
import { type Cycle, cyclesOf, markCycles, type MarksOf, startOf, type State } from "./cycles.ts"
import { userShellCall } from "./userShell.ts"
import { guard } from "../transport/guard.ts"
import * as Wire from "../transport/wire.ts"

type Event = SessionEvent.SessionEvent

/** A session's events, with the marks that a snapshot reports. */
export interface Transcript {
  readonly events: ReadonlyArray<Event>
  readonly omittedUntil?: number
  readonly running: boolean
  readonly started: number
  readonly ended: number
  /** When the latest cycle started, by the server's clock. */
  readonly startTime: number
  readonly command: Attribution["latest"]
}

const isPart = guard(Wire.Part)

const addStep = (sessionId: string, message: Wire.Assistant, live: boolean, out: Array<Event>): void => {
  const messageId = message.id
  const open = live && message.time.completed === undefined
  const ordinals = { text: 0, thought: 0 }
  out.push({ _tag: "StepStarted", sessionId, messageId })
  for (const part of message.content) {
    if (!isPart(part)) continue
    if (part.type === "tool") {
      const call = { sessionId, messageId, callId: part.id }
      const { status, input } = part.state
      out.push({ _tag: "ToolStarted", ...call, name: part.name })
      if (typeof input !== "string") out.push({ _tag: "ToolCalled", ...call, input })
      if (status === "completed" || status === "error") out.push(Convert.toolEnded(call, part.state))
      else if (!live) out.push({ _tag: "ToolEnded", ...call, content: [], error: "Tool execution interrupted" })
    } else {
      const kind = part.type === "text" ? "text" : "thought"
      const ids = { sessionId, messageId, partId: Convert.partId(messageId, kind, ordinals[kind]++), kind } as const
      // A text is stored only once it is whole.
      const streaming = open && part.text === "" && message.time.streamed === undefined
      out.push(streaming ? { _tag: "TextStarted", ...ids } : { _tag: "TextEnded", ...ids, text: part.text })
    }
  }
  if (!open)
    out.push({ _tag: "StepEnded", sessionId, messageId, usage: Convert.usage(message.tokens), cost: message.cost })
  else if (message.retry !== undefined) {
    const { attempt, at, error } = message.retry
    out.push({ _tag: "RetryScheduled", sessionId, attempt, at, failure: Convert.failure(error) })
  }
}

/** The events of one step or input, if the message is one. They do not say which command sent an input. */
export const transcribeOne = (session: Wire.SessionData, message: Wire.Message): ReadonlyArray<Event> => {
  const events: Array<Event> = []
  if (message.type === "assistant") addStep(session.id, message, true, events)
  else if (message.type === "user" || message.type === "synthetic") {
    const { id, type, time } = message
    events.push(Convert.admitted(session.id, session.location.directory, { id, type, time, payload: message }))
  }
  return events
}

/** The `SessionMoved` events that a whole history begins with. There are none if the session has never moved. */
const openingMoves = ({ session, messages }: State): ReadonlyArray<Event> => {
  const moves = messages.filter((message) => message.type === "location-switched")
  const stored = moves.flatMap(({ previous }) => previous?.location.directory ?? [])
  const rolledBack = recordOf(session).movedFrom?.filter((directory) => !stored.includes(directory)) ?? []
  if (stored.length + rolledBack.length === 0) return []
  const directories = [...rolledBack, stored[0] ?? session.location.directory]
  return directories.map((directory) => ({ _tag: "SessionMoved", sessionId: session.id, directory }))
}

/** Whether a read that was to stop after `lastCycles` may have done so. */
export const hasMoreCycles = (messages: State["messages"], lastCycles = Infinity): boolean =>
  messages.filter(({ type }) => type === "idle").length > lastCycles

/** The events of the cycles that ended after the mark `after`, of the running cycle and of the inbox. */
export const transcribe = (
  state: State,
  { after, lastCycles }: { readonly after: number; readonly lastCycles?: number | undefined },
  marksOf: MarksOf,
): Transcript => {
  const { session, messages } = state
  const sessionId = session.id
  const cycles = cyclesOf(state)
  const marks = markCycles(state, cycles, marksOf)
  // A read that has stopped early begins with the `idle` message of a cycle that it has left out.
  const isWhole = messages[0]?.type !== "idle" || (after === 0 && !hasMoreCycles(messages, lastCycles))
  const omittedUntil = after === 0 && !isWhole ? marks.ends[0] : undefined
  const attribution = new Attribution(session, messages, isWhole)
  const admitted = (item: Omit<Wire.InboxItem, "delivery">, cycle?: Cycle): Event =>
    attribution.attribute(Convert.admitted(sessionId, session.location.directory, item), cycle?.end?.outcome)
  const passed = (messageId?: string): ReadonlyArray<Event> => attribution.passed(messageId).filter(() => after === 0)
  const events: Array<Event> = [...passed()]
  if (after === 0) events.unshift(...openingMoves(state))

  const replay = (message: Wire.Message, cycle: Cycle, out: Array<Event>): void => {
    const live = cycle.end === undefined
    if (message.type === "idle") return
    if (message.type === "assistant") return addStep(sessionId, message, live, out)
    if (message.type === "location-switched") {
      return void out.push({ _tag: "SessionMoved", sessionId, directory: message.location.directory })
    }
    const { id, type, time } = message
    if (message.type !== "compaction" || message.reason === "manual") {
      const payload = message.type === "compaction" ? {} : message
      if (after === 0) out.push(...userShellCall(sessionId, { id, type, payload }))
      out.push(admitted({ id, type, time, payload }, cycle), { _tag: "InputDelivered", sessionId, inputId: id })
    }
    if (message.type !== "compaction") return
    out.push({ _tag: "CompactionStarted", sessionId, compactionId: id, reason: message.reason })
    if (message.status === "running" && live) return
    const error = message.status === "running" ? { type: "aborted", message: "Compaction interrupted" } : message.error
    const result = error === undefined ? { summary: message.summary } : { failure: Convert.failure(error) }
    out.push({ _tag: "CompactionEnded", sessionId, usage: Convert.usage(message.tokens), ...result })
  }

  // A fork's messages are older than the fork.
  const firstTime = Math.min(session.time.created, messages[0]?.time.created ?? Infinity)
  let previous = Math.min(firstTime, marks.ends[0] ?? (marks.started || Infinity))
  let started = 0
  for (const [index, cycle] of cycles.entries()) {
    const ended = marks.ends[index]
    started = marks.startedLast && index === cycles.length - 1 ? Math.max(marks.started, previous) : previous
    const out = ended === undefined || (ended > after && (index > 0 || omittedUntil === undefined)) ? events : []
    out.push({ _tag: "CycleStarted", sessionId, at: started })
    for (const message of cycle.messages) {
      replay(message, cycle, out)
      out.push(...passed(message.id))
    }
    if (cycle.end === undefined || ended === undefined) continue
    out.push({ _tag: "CycleEnded", sessionId, at: ended, outcome: cycle.end.outcome })
    if (cycle.end.outcome === Convert.abandoned) attribution.serverStopped()
    if (cycle.end.messageId !== undefined) out.push(...passed(cycle.end.messageId))
    previous = ended
  }

  // The inbox was read first, so it may hold inputs that have been delivered since.
  const delivered = new Set(messages.map(({ id }) => id))
  for (const item of state.inbox.filter(({ id }) => !delivered.has(id))) {
    if (after === 0) events.push(...userShellCall(sessionId, item))
    events.push(admitted(item))
  }

  // A stopped command may send its first input after its range was closed.
  const senders = new Set(events.map((event) => event._tag === "InputAdmitted" && event.command && event.turnId))

  return {
    events: events.filter((event) => event._tag !== "CommandRan" || !senders.has(event.turnId)),
    ...(omittedUntil !== undefined && { omittedUntil }),
    running: cycles.length > 0 && cycles.at(-1)?.end === undefined,
    started: Math.max(started, marks.started),
    ended: marks.ended,
    startTime: startOf(state) || (cycles.at(-1)?.messages[0]?.time.created ?? 0),
    command: attribution.latest,
  }
}
