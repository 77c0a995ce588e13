/** Finds a turn's reply, in its live events or in a history. */
import type { SessionEvent } from "../SessionEvent.ts"
import { withBoundaries } from "./history/boundaries.ts"

/** The latest message of one session: the text that one model call has written since its latest tool call or input. */
export class LastMessage {
  #text: string | undefined
  /** The model call whose next text continues the message. */
  #openMessageId: string | undefined

  /** This is `undefined` until the model has written something. */
  get text(): string | undefined {
    return this.#text
  }

  /** Follows the session's own events, whose `TextDelta`s must carry all of its text. */
  track(event: SessionEvent): void {
    if (event._tag === "ToolStarted" || event._tag === "InputDelivered") this.#openMessageId = undefined
    if (event._tag !== "TextDelta" || event.kind !== "text" || event.text === "") return
    this.#text = (event.messageId === this.#openMessageId ? this.#text : "") + event.text
    this.#openMessageId = event.messageId
  }

  /** Takes the reply of an earlier run of the turn, unless this run has written one. */
  recall(text: string | undefined): void {
    this.#text ??= text
  }
}

/** The reply of a turn in a backend's history. The wakes that follow the turn are no part of it. */
export function replyIn(sessionId: string, events: ReadonlyArray<SessionEvent>, turnId: string): string | undefined {
  const ownInputs = new Set(
    events.flatMap((event) => (event._tag === "InputAdmitted" && event.turnId === turnId ? [event.inputId] : [])),
  )
  const message = new LastMessage()
  let reply: string | undefined
  let isInTurn = false
  let isOwnCycle = false
  for (const update of withBoundaries(sessionId, events)) {
    if (update._tag === "Boundary") isInTurn = update.turnId === turnId
    else if (update.sessionId !== sessionId) continue
    else if (update._tag === "CycleStarted") isOwnCycle = false
    else if (isInTurn) {
      // A snapshot has a finished text as its `TextEnded` alone.
      message.track(update._tag === "TextEnded" ? { ...update, _tag: "TextDelta" } : update)
      isOwnCycle ||= update._tag === "InputDelivered" && ownInputs.has(update.inputId)
      if (isOwnCycle) reply = message.text
    }
  }
  return reply
}
