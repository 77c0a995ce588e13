/** Finds where turns begin in a session's history. */
import type { Entry } from "../History.ts"
import type { Of, SessionEvent } from "../SessionEvent.ts"
import type { Boundary } from "../Turn.ts"
import { wakePrefix } from "./machine/model.ts"

const foreignPrefix = "at:"

/** Whether a turn id has the form of a wake's, or that of another client's prompt. */
export const isReserved = (turnId: string): boolean => turnId.startsWith(wakePrefix) || turnId.startsWith(foreignPrefix)

/** A prompt from another client has no turn id, and is named by its time, which a fork keeps. */
function turnIdOf({ turnId, origin, at }: Of<"InputAdmitted">): string | undefined {
  if (origin === "background" || origin === "control" || turnId?.startsWith(wakePrefix)) return undefined
  return turnId ?? (origin === "user" ? foreignPrefix + at : undefined)
}

/** The session's turns, oldest first. Each shows the first thing that the user said in it, if they said anything. */
export function entries(sessionId: string, events: ReadonlyArray<SessionEvent>): ReadonlyArray<Entry> {
  const inbox = new Map<string, Of<"InputAdmitted">>()
  const turns = new Map<string, Entry>()
  for (const event of events) {
    if (event.sessionId !== sessionId) continue
    if (event._tag === "InputAdmitted") inbox.set(event.inputId, event)
    const input = event._tag === "InputDelivered" ? inbox.get(event.inputId) : undefined
    const turnId = input && turnIdOf(input)
    if (!input || turnId === undefined) continue
    const entry = turns.get(turnId) ?? { turnId, inputId: input.inputId, content: [] }
    turns.set(
      turnId,
      entry.content.length === 0 && input.origin === "user" ? { ...entry, content: input.content } : entry,
    )
  }
  return [...turns.values()]
}

export function withBoundaries(
  sessionId: string,
  events: ReadonlyArray<SessionEvent>,
): ReadonlyArray<SessionEvent | Boundary> {
  const turnIds = new Map(entries(sessionId, events).map(({ inputId, turnId }) => [inputId, turnId]))
  return events.flatMap((event): ReadonlyArray<SessionEvent | Boundary> => {
    const turnId = event._tag === "InputDelivered" ? turnIds.get(event.inputId) : undefined
    return event._tag === "InputDelivered" && turnId !== undefined
      ? [{ _tag: "Boundary", turnId, inputId: event.inputId } as const, event]
      : [event]
  })
}
