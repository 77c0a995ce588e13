/** Timing, and the count of text by which the benchmark checks that the work was done. */

/** Characters of agent text received, in all sessions. */
export class Tally {
  count = 0
  #waiting: { readonly count: number; readonly resolve: () => void } | undefined

  add(characters: number): void {
    this.count += characters
    if (this.#waiting && this.count >= this.#waiting.count) this.#waiting.resolve()
  }

  /** For one waiter at a time. */
  reach(count: number): Promise<void> {
    return new Promise((resolve) => (this.count >= count ? resolve() : (this.#waiting = { count, resolve })))
  }
}

/** Milliseconds that the work took. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now()
  await work()
  return performance.now() - start
}

/** `timed`, but it fails unless exactly this much text arrives: a contestant must not win by dropping some. */
export async function timedText(text: Tally, characters: number, work: () => Promise<unknown>): Promise<number> {
  const before = text.count
  const millis = await timed(work)
  const received = text.count - before
  if (received !== characters) throw new Error(`Expected ${characters} characters of text, and got ${received}.`)
  return millis
}
