/**
 * Keeps a message's parts in order after a gap. The rest of a broken text comes only with its end, which a backend may
 * report after the next part has begun, so what follows it waits.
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

/** These say nothing about the message. Any other event may need its parts, or an answer, and ends the waiting. */
const eventsThatPass = new Set<SessionEvent["_tag"]>([
  "InputAdmitted",
  "InputWithdrawn",
  "TitleChanged",
  "OptionsChanged",
])

/** Holds back the events that must follow a text whose rest has not come yet. */
export class Order {
  /** A string is the place of the text with that id. When the list is not empty, it begins with one. */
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
