/** The Cancels that no host is known to have read. Such a Cancel also stops work that has no open prompt, such as a loop. */

/** Keeps a Cancel outside this process, so that it holds even if the bridge ends before a host has read it. */
export interface StopKeeper {
  readonly keep: (sessionId: string) => void
  /** A host has read the Cancel. */
  readonly drop: (sessionId: string) => void
}

export class UnconfirmedStops {
  readonly #keeper: StopKeeper | undefined
  /** The number of the latest Cancel of each session. */
  readonly #latest = new Map<string, number>()
  #count = 0

  constructor(keeper: StopKeeper | undefined) {
    this.#keeper = keeper
  }

  add(sessionId: string): void {
    this.#latest.set(sessionId, this.#count++)
    this.#keeper?.keep(sessionId)
  }

  has(sessionId: string): boolean {
    return this.#latest.has(sessionId)
  }

  /** Forgets the session's Cancel once `answer` has come, unless the editor has given another by then. */
  confirmBy(sessionId: string, answer: Promise<unknown>): void {
    const number = this.#latest.get(sessionId)
    const forget = (): void => {
      if (this.#latest.get(sessionId) === number && this.#latest.delete(sessionId)) this.#keeper?.drop(sessionId)
    }
    answer.then(forget, () => {})
  }
}
