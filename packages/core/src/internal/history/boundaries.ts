/** Reads turns out of a session's stored events: where each begins, what the user typed, and how its cycles ended. */
import type { Content } from "../../Content.ts"
import type { CycleOutcome, Of, SessionEvent, TypedCommand } from "../../SessionEvent.ts"
import type { Boundary, Outcome } from "../../Turn.ts"
import type { Recorded } from "../sessionApi.ts"
import { unnamedPrefix, wakePrefix } from "../turnIds.ts"

/** A turn in a session's history. Wakes are not listed, because each one counts as part of the turn before it. */
export interface Entry {
  /** The id is the same after a restart, and in a fork. */
  readonly turnId: string
  /** The message that began the turn. Its id differs in a fork. */
  readonly inputId: string
  /** What the user sent. For a command this is the line that they typed, such as `/greet Ada`. */
  readonly content: ReadonlyArray<Content>
  /** This is set if the turn was a command. */
  readonly command?: TypedCommand | undefined
  /** This is absent while the turn is running. */
  readonly outcome?: Outcome | undefined
}

/**
 * The id of the turn that an input belongs to. Another client's prompt has no turn id, so an id is made from the
 * input's time, which stays the same in a fork.
 */
export function turnIdOf({ turnId, origin, at }: Of<"InputAdmitted">): string | undefined {
  if (origin === "background" || origin === "control" || turnId?.startsWith(wakePrefix)) return undefined
  return turnId ?? (origin === "user" ? unnamedPrefix + at : undefined)
}

/** A command as the user typed it. */
export const lineOf = ({ name, text }: TypedCommand): string => (text === "" ? `/${name}` : `/${name} ${text}`)

const asCommand = (entry: Entry, command: TypedCommand): Entry => ({
  ...entry,
  command,
  content: [{ _tag: "Text", text: lineOf(command) }],
})

/** The outcome of the cycle that read each delivered input, by input id. It is `undefined` if that cycle has no end. */
export function outcomesByInput(
  sessionId: string,
  events: ReadonlyArray<SessionEvent>,
): Map<string, CycleOutcome | undefined> {
  const outcomes = new Map<string, CycleOutcome | undefined>()
  const readByThisCycle: Array<string> = []
  for (const event of events) {
    if (event.sessionId !== sessionId) continue
    if (event._tag === "InputDelivered") {
      readByThisCycle.push(event.inputId)
      outcomes.set(event.inputId, undefined)
    } else if (event._tag === "CycleEnded") {
      for (const inputId of readByThisCycle.splice(0)) outcomes.set(inputId, event.outcome)
    }
  }
  return outcomes
}

/**
 * The session's turns, oldest first. A turn's outcome comes from the journal's `recorded` turns if it is there, because
 * the backend knows nothing of a stop between a command's cycles, or of an executor's failure. Otherwise it is the outcome
 * of the cycle that read the turn's last input.
 */
export function entries(
  sessionId: string,
  events: ReadonlyArray<SessionEvent>,
  recorded: ReadonlyArray<Recorded> = [],
): ReadonlyArray<Entry> {
  const intake = new Map<string, Of<"InputAdmitted">>()
  const outcomes = outcomesByInput(sessionId, events)
  const turns = new Map<string, Entry>()
  for (const event of events) {
    if (event.sessionId !== sessionId) continue
    if (event._tag === "InputAdmitted") intake.set(event.inputId, event)
    const input = event._tag === "InputDelivered" ? intake.get(event.inputId) : undefined
    const turnId = input && turnIdOf(input)
    if (!input || turnId === undefined) continue
    let entry = turns.get(turnId) ?? { turnId, inputId: input.inputId, content: [] }
    if (input.command) entry = asCommand(entry, input.command)
    else if (entry.content.length === 0 && input.origin === "user") entry = { ...entry, content: input.content }
    turns.set(turnId, { ...entry, outcome: outcomes.get(input.inputId) })
  }
  for (const { turnId, outcome, command } of recorded) {
    const entry = turns.get(turnId)
    if (entry) turns.set(turnId, { ...(command ? asCommand(entry, command) : entry), outcome })
  }
  return [...turns.values()]
}

/**
 * For the end of a history: the latest turns that are sure to begin in it. A command may have begun earlier than its first
 * input here. A prompt's first input is known by its id, and another client's turn has only one input.
 */
export function surelyWhole(turns: ReadonlyArray<Entry>, inputIdOf: (turnId: string) => string): ReadonlyArray<Entry> {
  const isSure = ({ turnId, inputId }: Entry): boolean =>
    turnId.startsWith(unnamedPrefix) || inputId === inputIdOf(turnId)
  return turns.slice(turns.findLastIndex((turn) => !isSure(turn)) + 1)
}

/** Puts a `Boundary` before the delivery of each turn's first message. */
export function withBoundaries(
  sessionId: string,
  events: ReadonlyArray<SessionEvent>,
): ReadonlyArray<SessionEvent | Boundary> {
  const turnIds = new Map(entries(sessionId, events).map(({ inputId, turnId }) => [inputId, turnId]))
  const updates: Array<SessionEvent | Boundary> = []
  for (const event of events) {
    if (event._tag === "InputDelivered") {
      const turnId = turnIds.get(event.inputId)
      if (turnId !== undefined) updates.push({ _tag: "Boundary", turnId, inputId: event.inputId })
    }
    updates.push(event)
  }
  return updates
}
