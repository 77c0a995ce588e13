/** Hands a session's updates to its consumer, one at a time. Adding to it never waits. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Update } from "../../Turn.ts"

export class Feed {
  readonly #ready = Latch.makeUnsafe()
  readonly #updates: Array<Update> = []
  /** Callbacks, each with the number of updates that must have been handled first. */
  readonly #waiting: Array<readonly [count: number, callback: () => void]> = []
  #added = 0
  #handled = 0
  #closed = false

  push(update: Update): void {
    if (this.#closed) return
    this.#updates.push(update)
    this.#added += 1
    this.#ready.openUnsafe()
  }

  /** Calls back once the updates so far have been handled or dropped. */
  after(callback: () => void): void {
    if (this.#closed || this.#handled === this.#added) callback()
    else this.#waiting.push([this.#added, callback])
  }

  /** Waits for the first update alone. The consumer may hold up later ones until it has its session. */
  readonly begun: Effect.Effect<void> = Effect.callback((resume) => {
    if (this.#closed || this.#handled > 0) resume(Effect.void)
    else this.#waiting.unshift([1, () => resume(Effect.void)])
  })

  readonly drained: Effect.Effect<void> = Effect.callback((resume) => this.after(() => resume(Effect.void)))

  /**
   * Waits for this long. If the consumer spends the second half of it on one update, the events behind that one have
   * had no chance to be read, so the time starts again once it has caught up.
   */
  allow(duration: Duration.Input): Effect.Effect<void> {
    const half = Effect.sleep(Duration.divideUnsafe(Duration.fromInputUnsafe(duration), 2))
    return Effect.flatMap(half, () => {
      const stalledAt = this.#handled < this.#added ? this.#handled : undefined
      return Effect.flatMap(half, () =>
        this.#handled === stalledAt ? Effect.andThen(this.drained, this.allow(duration)) : Effect.void,
      )
    })
  }

  /** Drops what is left. Nobody is there to read it. */
  close(): void {
    this.#closed = true
    this.#updates.length = 0
    for (const [, callback] of this.#waiting.splice(0)) callback()
  }

  run(onUpdate: (update: Update) => Effect.Effect<void>): Effect.Effect<never> {
    const handle = (update: Update): Effect.Effect<void> =>
      Effect.suspend(() => (this.#closed ? Effect.void : onUpdate(update))).pipe(
        Effect.catchCause((cause) => Effect.logError("A session's onUpdate failed", cause)),
        Effect.map(() => {
          this.#handled += 1
          while (this.#waiting[0] && this.#waiting[0][0] <= this.#handled) this.#waiting.shift()?.[1]()
        }),
      )
    const batch = Effect.suspend(() => {
      this.#ready.closeUnsafe()
      return Effect.forEach(this.#updates.splice(0), handle, { discard: true })
    })
    return Effect.forever(Effect.andThen(this.#ready.await, batch), { disableYield: true })
  }
}
