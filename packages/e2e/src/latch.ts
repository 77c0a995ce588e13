/** A gate for ordering a test without sleeping: one side waits at it, the other sees that and opens it. */
export class Latch {
  readonly #reached = Promise.withResolvers<void>()
  readonly #opened = Promise.withResolvers<void>()

  /** Resolves once something waits at the latch. */
  readonly reached: Promise<void> = this.#reached.promise

  wait(): Promise<void> {
    this.#reached.resolve()
    return this.#opened.promise
  }

  open(): void {
    this.#opened.resolve()
  }
}
