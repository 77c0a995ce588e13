/** The little that the event stream tells about a session and that the server does not store, or not cheaply. */
import type * as Wire from "../transport/wire.ts"

/** A session's latest cycle. */
export interface Cycle {
  readonly started: number
  ended?: number
  /** When its latest step ended. A cycle that leaves no `idle` message ends at this mark, live and in a snapshot. */
  stepEnded?: number
  declined?: boolean
  model?: Wire.ModelRef | undefined
  /** The session's total. */
  cost?: number
}

const capacity = 2048

export class Tracker {
  readonly #cycles = new Map<string, Cycle>()

  get(sessionId: string): Cycle | undefined {
    return this.#cycles.get(sessionId)
  }

  start(sessionId: string, at: number): void {
    this.#cycles.delete(sessionId)
    this.#cycles.set(sessionId, { started: at })
    for (const oldest of this.#cycles.keys()) {
      if (this.#cycles.size <= capacity) break
      this.#cycles.delete(oldest)
    }
  }

  note(sessionId: string, facts: Omit<Cycle, "started">): void {
    const cycle = this.#cycles.get(sessionId)
    if (cycle !== undefined) Object.assign(cycle, facts)
  }

  forget(sessionId: string): void {
    this.#cycles.delete(sessionId)
  }

  /** After a gap in the stream, a start is still a lower bound, but the rest may be out of date. */
  gap(): void {
    for (const [sessionId, { started }] of this.#cycles) this.#cycles.set(sessionId, { started })
  }
}
