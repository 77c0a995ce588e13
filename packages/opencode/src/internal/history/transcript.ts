/** Rebuilds a session's cycles and events from its stored messages. */
import type { SessionEvent } from "@acp-lifetime/core"
import * as Schema from "effect/Schema"
import * as Convert from "../events/convert.ts"
import { type Range, recordOf } from "../sessions/stored.ts"
import * as Wire from "../transport/wire.ts"

type Event = SessionEvent.SessionEvent

interface End {
  readonly at: number
  readonly outcome: SessionEvent.CycleOutcome
}

interface Cycle {
  readonly messages: Array<Wire.Message>
  end?: End | undefined
}

export interface State {
  readonly session: Wire.Session
  /** Oldest first, from the start of the session or from an `idle` message. */
  readonly messages: ReadonlyArray<Wire.Message>
  readonly inbox: ReadonlyArray<Wire.InboxItem>
  readonly active: boolean
  /** The latest start that the event stream showed, for a server that does not store it. */
  readonly seenStart: number | undefined
}

export interface Transcript {
  readonly events: ReadonlyArray<Event>
  readonly running: boolean
  readonly started: number
  readonly ended: number
}

const isPart = Schema.is(Wire.Part)

export const wasDeclined = (message: Wire.Message): boolean =>
  message.type === "assistant" &&
  message.error !== undefined &&
  message.content.some((part) => isPart(part) && part.type === "tool" && Convert.isDecline(part.state.error))

const lastTime = (message: Wire.Message): number =>
  (message.type === "assistant" ? message.time.completed : undefined) ?? message.time.created

/** The end of a cycle that left no `idle` message, because it was declined or the server stopped. */
const brokenOff = (last: Wire.Message): End => ({
  at: lastTime(last),
  outcome: wasDeclined(last) ? Convert.declined : Convert.abandoned,
})

const cutShort = (message: Wire.Message): boolean =>
  message.type === "assistant" &&
  (message.error?.type === "aborted" || (message.time.completed === undefined && message.retry === undefined))

const outcomeOf = (idle: Extract<Wire.Message, { type: "idle" }>): SessionEvent.CycleOutcome => {
  if (idle.outcome === "succeeded") return { _tag: "Completed" }
  if (idle.outcome === "interrupted") return { _tag: "Interrupted", reason: "user" }
  return { _tag: "Failed", failure: Convert.failure(idle.error ?? { type: "unknown", message: "" }) }
}

const split = (messages: ReadonlyArray<Wire.Message>): Array<Cycle> => {
  const cycles: Array<Cycle> = []
  for (const message of messages) {
    let cycle = cycles.at(-1)
    const last = cycle?.end === undefined ? cycle?.messages.at(-1) : undefined
    const explained = message.type === "idle" && message.outcome !== "succeeded"
    if (cycle !== undefined && last !== undefined && cutShort(last) && !explained) cycle.end = brokenOff(last)
    if (cycle === undefined || cycle.end !== undefined) cycles.push((cycle = { messages: [] }))
    if (message.type === "idle") cycle.end = { at: message.time.created, outcome: outcomeOf(message) }
    else cycle.messages.push(message)
  }
  return cycles
}

const step = (sessionId: string, message: Wire.Assistant, live: boolean, out: Array<Event>): void => {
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

/** Gives untagged inputs the turn of the command that was running. It must see the inputs in order. */
const attributor = (session: Wire.Session): ((event: SessionEvent.Of<"InputAdmitted">) => Event) => {
  // A subagent's session inherits its parent's metadata.
  const ranges = session.parentID === undefined ? (recordOf(session).commands ?? []) : []
  const over = new Set<Range>()
  return (event) => {
    const range = ranges.findLast(({ from }) => from < event.at)
    if (range === undefined || over.has(range) || event.at > (range.to ?? Infinity)) return event
    if (event.turnId === undefined) return event.origin === "background" ? event : { ...event, turnId: range.turn }
    if (event.turnId !== range.turn) over.add(range)
    return event
  }
}

/** The cycles, with the last one closed unless it is running. */
const settle = ({ session, messages, active, seenStart }: State): { cycles: Array<Cycle>; known: number } => {
  const cycles = split(messages)
  const known = session.time.busy ?? seenStart ?? 0
  const tail = cycles.at(-1)
  const last = tail?.end === undefined ? tail?.messages.at(-1) : undefined
  if (tail !== undefined && last !== undefined && (!active || known > lastTime(last))) tail.end = brokenOff(last)
  if (tail !== undefined && tail.end === undefined) return { cycles, known }
  // A cycle may have started and stored nothing yet, or been cut off before it could.
  const ended = Math.max(tail?.end?.at ?? 0, session.time.idle ?? 0)
  if (active && known > 0 && known >= ended) cycles.push({ messages: [] })
  else if (known > ended) cycles.push({ messages: [], end: { at: known, outcome: Convert.abandoned } })
  return { cycles, known }
}

export const transcribe = (state: State, after: number): Transcript => {
  const { session } = state
  const sessionId = session.id
  const { cycles, known } = settle(state)
  const attribute = attributor(session)
  const admitted = (item: Omit<Wire.InboxItem, "delivery">): Event =>
    attribute(Convert.admitted(sessionId, session.location.directory, item))
  const events: Array<Event> = []

  const replay = (message: Wire.Message, live: boolean, out: Array<Event>): void => {
    if (message.type === "idle") return
    if (message.type === "assistant") return step(sessionId, message, live, out)
    const { id, type, time } = message
    if (message.type !== "compaction" || message.reason === "manual") {
      const payload = message.type === "compaction" ? {} : message
      out.push(admitted({ id, type, time, payload }), { _tag: "InputDelivered", sessionId, inputId: id })
    }
    if (message.type !== "compaction") return
    out.push({ _tag: "CompactionStarted", sessionId, compactionId: id, reason: message.reason })
    if (message.status === "running" && live) return
    const error = message.status === "running" ? { type: "aborted", message: "Compaction interrupted" } : message.error
    const result = error === undefined ? { summary: message.summary } : { failure: Convert.failure(error) }
    out.push({
      _tag: "CompactionEnded",
      sessionId,
      usage: Convert.usage(message.tokens),
      cost: message.cost,
      ...result,
    })
  }

  // A fork's messages are older than the fork.
  let previous = Math.min(session.time.created, state.messages[0]?.time.created ?? Infinity)
  let started = 0
  for (const cycle of cycles) {
    // After a rollback, the latest start is that of a cycle which is gone.
    const latest = cycle === cycles.at(-1) && known <= (cycle.end?.at ?? Infinity)
    started = latest ? Math.max(known, previous) : previous
    const out = (cycle.end?.at ?? Infinity) > after || cycle.end === undefined ? events : []
    out.push({ _tag: "CycleStarted", sessionId, at: started })
    for (const message of cycle.messages) replay(message, cycle.end === undefined, out)
    if (cycle.end === undefined) continue
    out.push({ _tag: "CycleEnded", sessionId, ...cycle.end })
    previous = cycle.end.at
  }

  // The inbox was read first, so it may hold inputs that have been delivered since.
  const delivered = new Set(state.messages.map(({ id }) => id))
  for (const item of state.inbox) if (!delivered.has(item.id)) events.push(admitted(item))

  return {
    events,
    running: cycles.length > 0 && cycles.at(-1)?.end === undefined,
    started: Math.max(started, known),
    ended: Math.max(cycles.findLast(({ end }) => end !== undefined)?.end?.at ?? 0, session.time.idle ?? 0),
  }
}
