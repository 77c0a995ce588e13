/**
 * Keeps a message's parts in order after a gap. If a text lost deltas in the gap, the missing text arrives only with
 * its end event. A backend may report that end after the next part has begun, so the later events are held until then.
 */
import type { SessionEvent } from "../../SessionEvent.ts"

/** Hands an event to the consumer. */
export type Emit = (event: SessionEvent) => void

/** The stream may repeat the start of a step that a snapshot has shown. */
const eventsThatWait = new Set<SessionEvent["_tag"]>([
  "StepStarted",
  "TextStarted",
  "TextDelta",
  "TextEnded",
  "ToolStarted",
  "ToolCalled",
  "Relayed",
])

/**
 * These events do not concern the message, so they are never held. An event in neither set may need the message's parts
 * or an answer, so it releases the held events.
 */
const eventsThatPass = new Set<SessionEvent["_tag"]>([
  "InputAdmitted",
  "InputWithdrawn",
  "TitleChanged",
  "OptionsChanged",
])

/** Holds back the events that must follow a text whose rest has not come yet. */
export class Order {
  /**
   * The held events. A string stands for the unfinished text with that id, and a list that is not empty begins with a
   * string.
   */
  readonly #waiting: Array<SessionEvent | string> = []

  reserve(partId: string): void {
    this.#waiting.push(partId)
  }

  /** Sends the rest of a text, in its place if it has one. */
  fill(partId: string, rest: ReadonlyArray<SessionEvent>, emit: Emit): void {
    const place = this.#waiting.indexOf(partId)
    if (place < 0) return rest.forEach((event) => this.send(event, emit))
    this.#waiting.splice(place, 1, ...rest)
    const next = this.#waiting.findIndex((entry) => typeof entry === "string")
    this.#release(next < 0 ? Infinity : next, emit)
  }

  send(event: SessionEvent, emit: Emit): void {
    if (this.#waiting.length > 0 && !eventsThatPass.has(event._tag)) {
      if (eventsThatWait.has(event._tag)) return void this.#waiting.push(event)
      this.#release(Infinity, emit)
    }
    emit(event)
  }

  #release(count: number, emit: Emit): void {
    for (const entry of this.#waiting.splice(0, count)) if (typeof entry !== "string") emit(entry)
  }
}
