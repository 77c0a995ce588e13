/** The text of each part that the model is still streaming. A backend need not store a part before it has ended. */
import type { Of, SessionEvent } from "../../SessionEvent.ts"
import type { Update } from "../../Turn.ts"

type Delta = Of<"TextDelta">

/** Keeps the streaming text for consumers that join in the middle of a reply, and for those that have fallen behind. */
export class ReplySoFar {
  readonly #parts = new Map<string, { readonly first: Delta; text: string }>()

  /** Follows the updates that the consumers are sent. */
  track(update: Update): void {
    if (update._tag === "TextDelta") {
      const part = this.#parts.get(update.partId)
      if (part) part.text += update.text
      else this.#parts.set(update.partId, { first: update, text: update.text })
    } else if (update._tag === "TextEnded") this.#parts.delete(update.partId)
    else if (update._tag === "CycleEnded" || update._tag === "SessionDeleted") {
      for (const [partId, { first }] of this.#parts)
        if (first.sessionId === update.sessionId) this.#parts.delete(partId)
    }
  }

  /** Gives `undefined` if the part has not begun, or has ended. */
  textOf(partId: string): string | undefined {
    return this.#parts.get(partId)?.text
  }

  get partIds(): ReadonlySet<string> {
    return new Set(this.#parts.keys())
  }

  /** Completes a replay. A part's text takes the place of its `TextStarted`, or goes last if the replay has none. */
  addTo(events: ReadonlyArray<SessionEvent>): ReadonlyArray<SessionEvent> {
    const missing = new Map(Array.from(this.#parts, ([partId, { first, text }]) => [partId, { ...first, text }]))
    const completed: Array<SessionEvent> = []
    for (const event of events) {
      if (event._tag !== "TextStarted") completed.push(event)
      if (event._tag !== "TextStarted" && event._tag !== "TextDelta") continue
      const soFar = missing.get(event.partId)
      if (soFar && event._tag === "TextStarted") completed.push(soFar)
      missing.delete(event.partId)
    }
    return [...completed, ...missing.values()]
  }
}
