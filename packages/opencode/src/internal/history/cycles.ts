/** Finds a session's cycles in its stored messages, and gives them marks. OpenCode stores no cycle, only an `idle` message after most. */
import type { SessionEvent } from "@acp-lifetime/core"
import * as Schema from "effect/Schema"
import * as Convert from "../events/convert.ts"
import type { Stamp } from "../events/timeline.ts"
import * as Wire from "../transport/wire.ts"

interface End {
  /** The time by the server's clock. */
  readonly at: number
  readonly outcome: SessionEvent.CycleOutcome
  /** The id of the `idle` message, if the cycle left one. */
  readonly messageId?: string
}

/** The messages of one cycle. It has no `end` while it runs. */
export interface Cycle {
  readonly messages: Array<Wire.Message>
  end?: End | undefined
}

/** What the server's routes said about a session at one moment. */
export interface State {
  readonly session: Wire.SessionData
  /** Oldest first, from the start of the session or from an `idle` message. */
  readonly messages: ReadonlyArray<Wire.Message>
  readonly inbox: ReadonlyArray<Wire.InboxItem>
  readonly active: boolean
  /** The latest start that the event stream showed, for a server that does not store it. */
  readonly seenStart: number | undefined
  /** Whether this process has seen a cycle end at this time, by the server's clock. */
  readonly isKnownEnd: (time: number) => boolean
}

const isPart = Schema.is(Wire.Part)

/** Whether this is a step in which the user rejected a request or dismissed a question. */
export const wasDeclined = (message: Wire.Message): boolean =>
  message.type === "assistant" &&
  message.error !== undefined &&
  message.content.some((part) => isPart(part) && part.type === "tool" && Convert.isDecline(part.state.error))

const lastTime = (message: Wire.Message): number =>
  (message.type === "assistant" ? message.time.completed : undefined) ?? message.time.created

/** The end of a cycle that left no `idle` message, because it was declined or the server stopped. */
const endWithoutIdle = (last: Wire.Message): End => ({
  at: lastTime(last),
  outcome: wasDeclined(last) ? Convert.declined : Convert.abandoned,
})

const isCutShort = (message: Wire.Message): boolean =>
  message.type === "assistant" &&
  (message.error?.type === "aborted" || (message.time.completed === undefined && message.retry === undefined))

const outcomeOf = (idle: Extract<Wire.Message, { type: "idle" }>): SessionEvent.CycleOutcome => {
  if (idle.outcome === "succeeded") return { _tag: "Completed" }
  if (idle.outcome === "interrupted") return { _tag: "Interrupted", reason: "user" }
  return Convert.failedCycle(idle.error ?? { type: "unknown", message: "" }, idle.time.created)
}

/**
 * Whether the server died after the last of these messages, which is whole, as it is between two steps. The messages do
 * not show that. Either the latest start lies between them and the next message, or an earlier read found that end.
 */
const diedBefore = (next: Wire.Message, cycle: Cycle, last: Wire.Message, state: State): boolean => {
  const [time, start] = [lastTime(last), startOf(state)]
  if (time >= next.time.created) return false
  return state.isKnownEnd(time) || (time < start && start <= next.time.created && highestTime(cycle) < start)
}

/**
 * A step that the server died under is marked as completed by the session's next step, with no tokens and no error.
 * This gives that step as it was before, so that its cycle keeps its end and its outcome.
 */
const asLeftByDeath = (message: Wire.Message, next: Wire.Message | undefined): Wire.Message => {
  if (message.type !== "assistant" || message.tokens !== undefined || message.error !== undefined) return message
  const { completed = -Infinity, ...time } = message.time
  return next && completed >= next.time.created ? { ...message, time } : message
}

const splitIntoCycles = (state: State): Array<Cycle> => {
  const cycles: Array<Cycle> = []
  for (const [index, stored] of state.messages.entries()) {
    const message = asLeftByDeath(stored, state.messages[index + 1])
    let cycle = cycles.at(-1)
    const last = cycle?.end === undefined ? cycle?.messages.at(-1) : undefined
    const explained = message.type === "idle" && message.outcome !== "succeeded"
    if (cycle && last && !explained && (isCutShort(last) || diedBefore(message, cycle, last, state)))
      cycle.end = endWithoutIdle(last)
    if (cycle === undefined || cycle.end !== undefined) cycles.push((cycle = { messages: [] }))
    if (message.type === "idle")
      cycle.end = { at: message.time.created, outcome: outcomeOf(message), messageId: message.id }
    else cycle.messages.push(message)
  }
  return cycles
}

/** The latest of a cycle's times. That is not the last one if the clock was set back during the cycle. */
const highestTime = ({ messages, end }: Cycle): number =>
  messages.reduce((time, message) => Math.max(time, lastTime(message)), end?.at ?? 0)

/** The time of the latest start, or 0. */
export const startOf = ({ session, seenStart }: State): number => session.time.busy ?? seenStart ?? 0

/**
 * Whether the session is active although its times say that the latest cycle is over. That lasts a moment, as a cycle
 * ends or before it starts. After the clock was set back, it lasts until the new cycle has stored a message.
 */
export const isBetweenCycles = ({ session, active, messages }: State): boolean =>
  active && messages.at(-1)?.type === "idle" && (session.time.busy ?? Infinity) < (session.time.idle ?? 0)

/** The cycles, with the last one closed unless it is running. */
export const cyclesOf = (state: State): ReadonlyArray<Cycle> => {
  const { session, active } = state
  const cycles = splitIntoCycles(state)
  const start = startOf(state)
  const tail = cycles.at(-1)
  const last = tail?.end === undefined ? tail?.messages.at(-1) : undefined
  if (tail !== undefined && last !== undefined && (!active || start > highestTime(tail)))
    tail.end = endWithoutIdle(last)
  if (tail !== undefined && tail.end === undefined) return cycles
  // A cycle may have started and stored nothing yet, or been cut off before it could.
  const ended = Math.max(tail ? highestTime(tail) : 0, session.time.idle ?? 0)
  if (active && start > 0 && start >= ended) cycles.push({ messages: [] })
  else if (start > ended) cycles.push({ messages: [], end: { at: start, outcome: Convert.abandoned } })
  return cycles
}

/** Gives marks to stamps that are in order. */
export type MarksOf = (stamps: ReadonlyArray<Stamp>) => ReadonlyMap<Stamp, number>

interface Marks {
  /** The mark of each cycle's end, unless it is running. */
  readonly ends: ReadonlyArray<number | undefined>
  /** The marks of the latest start and end, or 0. A rollback may have removed their cycle. */
  readonly started: number
  readonly ended: number
  /** Whether the latest start is that of the last cycle. */
  readonly startedLast: boolean
}

/** Puts the ends of the cycles and the latest start in order, and gets their marks. */
export const markCycles = (state: State, cycles: ReadonlyArray<Cycle>, marksOf: MarksOf): Marks => {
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
