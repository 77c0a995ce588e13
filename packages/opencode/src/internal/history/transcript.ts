/** Rebuilds a session's cycles and events from its stored messages. */
import type { SessionEvent } from "@acp-lifetime/core"
import * as Schema from "effect/Schema"
import * as Convert from "../events/convert.ts"
import type { Stamp } from "../events/timeline.ts"
import { Attribution } from "./attribution.ts"
import * as Wire from "../transport/wire.ts"

type Event = SessionEvent.SessionEvent

interface End {
  /** The time by the server's clock. */
  readonly at: number
  readonly outcome: SessionEvent.CycleOutcome
  /** The id of the `idle` message, if the cycle left one. */
  readonly messageId?: string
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
  /** When the latest cycle started, by the server's clock. */
  readonly startTime: number
  readonly command: Attribution["latest"]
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
    if (message.type === "idle")
      cycle.end = { at: message.time.created, outcome: outcomeOf(message), messageId: message.id }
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

/** The latest of a cycle's times. That is not the last one if the clock was set back during the cycle. */
const highestTime = ({ messages, end }: Cycle): number =>
  messages.reduce((time, message) => Math.max(time, lastTime(message)), end?.at ?? 0)

/** The time of the latest start, or 0. */
const startOf = ({ session, seenStart }: State): number => session.time.busy ?? seenStart ?? 0

/**
 * Whether the session is active although its times say that the latest cycle is over. That lasts a moment, as a cycle
 * ends or before it starts. After the clock was set back, it lasts until the new cycle has stored a message.
 */
export const isBetweenCycles = ({ session, active, messages }: State): boolean =>
  active && messages.at(-1)?.type === "idle" && (session.time.busy ?? Infinity) < (session.time.idle ?? 0)

/** The cycles, with the last one closed unless it is running. */
const cyclesOf = (state: State): ReadonlyArray<Cycle> => {
  const { session, messages, active } = state
  const cycles = split(messages)
  const start = startOf(state)
  const tail = cycles.at(-1)
  const last = tail?.end === undefined ? tail?.messages.at(-1) : undefined
  if (tail !== undefined && last !== undefined && (!active || start > highestTime(tail))) tail.end = brokenOff(last)
  if (tail !== undefined && tail.end === undefined) return cycles
  // A cycle may have started and stored nothing yet, or been cut off before it could.
  const ended = Math.max(tail ? highestTime(tail) : 0, session.time.idle ?? 0)
  if (active && start > 0 && start >= ended) cycles.push({ messages: [] })
  else if (start > ended) cycles.push({ messages: [], end: { at: start, outcome: Convert.abandoned } })
  return cycles
}

/** Gives marks to stamps that are in order. */
type MarksOf = (stamps: ReadonlyArray<Stamp>) => ReadonlyMap<Stamp, number>

interface Marks {
  /** The mark of each cycle's end, unless it is running. */
  readonly ends: ReadonlyArray<number | undefined>
  /** The marks of the latest start and end, or 0. A rollback may have removed their cycle. */
  readonly started: number
  readonly ended: number
  /** Whether the latest start is that of the last cycle. */
  readonly startedLast: boolean
}

const markCycles = (state: State, cycles: ReadonlyArray<Cycle>, marksOf: MarksOf): Marks => {
  const [time, idle = 0, tail] = [startOf(state), state.session.time.idle, cycles.at(-1)]
  const ends = cycles.map(({ end }): Stamp | undefined => end && { kind: "end", time: end.at })
  const start: Stamp | undefined = time > 0 ? { kind: "start", time } : undefined
  const startedLast = tail !== undefined && (tail.end === undefined || time <= highestTime(tail))
  // The server remembers the end of a cycle that was rolled back.
  const removed: Stamp | undefined =
    ends.every((end) => idle > (end?.time ?? 0)) && idle > 0 ? { kind: "end", time: idle } : undefined
  const ordered =
    startedLast && start
      ? [...ends.slice(0, -1), idle <= time ? removed : undefined, start, ends.at(-1)]
      : [...ends, start, removed]
  const stamps = ordered.filter((stamp) => stamp !== undefined)
  const marks = marksOf(stamps)
  const markOf = (stamp: Stamp | undefined): number | undefined => stamp && marks.get(stamp)
  const ended = markOf(stamps.findLast(({ kind }) => kind === "end")) ?? 0
  return { ends: ends.map(markOf), started: markOf(start) ?? 0, ended, startedLast }
}

/** The events of the cycles that ended after the mark `after`, of the running cycle and of the inbox. */
export const transcribe = (state: State, after: number, marksOf: MarksOf): Transcript => {
  const { session, messages } = state
  const sessionId = session.id
  const cycles = cyclesOf(state)
  const marks = markCycles(state, cycles, marksOf)
  const attribution = new Attribution(session, messages, after === 0 || messages[0]?.type !== "idle")
  const admitted = (item: Omit<Wire.InboxItem, "delivery">, cycle?: Cycle): Event =>
    attribution.attribute(Convert.admitted(sessionId, session.location.directory, item), cycle?.end?.outcome)
  const passed = (messageId?: string): ReadonlyArray<Event> => attribution.passed(messageId).filter(() => after === 0)
  const events: Array<Event> = [...passed()]
  const origin = messages.find((message) => message.type === "location-switched")?.previous?.location
  if (origin && after === 0) events.unshift({ _tag: "SessionMoved", sessionId, directory: origin.directory })

  const replay = (message: Wire.Message, cycle: Cycle, out: Array<Event>): void => {
    const live = cycle.end === undefined
    if (message.type === "idle") return
    if (message.type === "assistant") return step(sessionId, message, live, out)
    if (message.type === "location-switched") {
      return void out.push({ _tag: "SessionMoved", sessionId, directory: message.location.directory })
    }
    const { id, type, time } = message
    if (message.type !== "compaction" || message.reason === "manual") {
      const payload = message.type === "compaction" ? {} : message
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
    const out = ended === undefined || ended > after ? events : []
    out.push({ _tag: "CycleStarted", sessionId, at: started })
    for (const message of cycle.messages) {
      replay(message, cycle, out)
      out.push(...passed(message.id))
    }
    if (cycle.end === undefined || ended === undefined) continue
    out.push({ _tag: "CycleEnded", sessionId, at: ended, outcome: cycle.end.outcome })
    if (cycle.end.messageId !== undefined) out.push(...passed(cycle.end.messageId))
    previous = ended
  }

  // The inbox was read first, so it may hold inputs that have been delivered since.
  const delivered = new Set(messages.map(({ id }) => id))
  for (const item of state.inbox) if (!delivered.has(item.id)) events.push(admitted(item))

  // A stopped command may send its first input after its range was closed.
  const senders = new Set(events.map((event) => event._tag === "InputAdmitted" && event.command && event.turnId))

  return {
    events: events.filter((event) => event._tag !== "CommandRan" || !senders.has(event.turnId)),
    running: cycles.length > 0 && cycles.at(-1)?.end === undefined,
    started: Math.max(started, marks.started),
    ended: marks.ended,
    startTime: startOf(state) || (cycles.at(-1)?.messages[0]?.time.created ?? 0),
    command: attribution.latest,
  }
}
