/** Knows the sessions that this process has created, and in which nothing has happened since. They need not be read. */
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"

const capacity = 256

/** A session's creation is reported twice, by the call's answer and by the stream, in either order. */
export class NewSessions {
  /** A session that was forked or imported is created with a history, so only the answer proves that one began empty. */
  readonly #answered = new BoundedMap<string, true>(capacity)
  /** Only a stream that has shown the creation is sure to show all that follows it. */
  readonly #shown = new BoundedMap<string, true>(capacity)

  answered(sessionId: string): void {
    this.#answered.set(sessionId, true)
  }

  shown(sessionId: string): void {
    this.#shown.set(sessionId, true)
  }

  /** Notes that something has happened in the session, or is about to. */
  changed(sessionId: string): void {
    this.#answered.delete(sessionId)
    this.#shown.delete(sessionId)
  }

  has(sessionId: string): boolean {
    return this.#answered.get(sessionId) === true && this.#shown.get(sessionId) === true
  }

  clear(): void {
    this.#shown.clear()
  }
}
