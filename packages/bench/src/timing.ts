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

const deadlineSeconds = 120

/** Milliseconds that the work took. It fails if the work never ends. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const { promise: tooLate, reject } = Promise.withResolvers<never>()
  const error = new Error(`A step took more than ${deadlineSeconds} seconds.`)
  const timer = setTimeout(reject, deadlineSeconds * 1000, error)
  const start = performance.now()
  await Promise.race([work(), tooLate]).finally(() => clearTimeout(timer))
  return performance.now() - start
}

/** Waits for something that gives no signal. It polls, so it has no place in a timed step. */
export async function until(what: string, isDone: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = performance.now() + deadlineSeconds * 1000
  while (!(await isDone())) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}.`)
    await new Promise((resolve) => setTimeout(resolve, 10))
  }
}

/** Fails unless the output has each of the texts: a contestant must not win by skipping the work. */
export function expectIn(output: string, ...texts: ReadonlyArray<string>): void {
  const missing = texts.find((text) => !output.includes(text))
  if (missing !== undefined) throw new Error(`Expected "${missing}" in output that ends: ${output.slice(-500)}`)
}

/** `timed`, but it fails unless exactly this much text arrives: a contestant must not win by dropping some. */
export async function timedText(text: Tally, characters: number, work: () => Promise<unknown>): Promise<number> {
  const before = text.count
  const millis = await timed(work)
  const received = text.count - before
  if (received !== characters) throw new Error(`Expected ${characters} characters of text, and got ${received}.`)
  return millis
}
