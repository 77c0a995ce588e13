/** Knows whether a session may have started work in the background, so that a turn without tools costs no question about it. */
import * as Effect from "effect/Effect"

/** A clue is anything that may have started such work, such as a tool call, a command or a gap in the events. */
export class BackgroundClues {
  #noted = 0
  #ruledOut = 0

  note(): void {
    this.#noted += 1
  }

  /** Runs `ask` only if there is a clue. Its answer `false` rules out the clues that were noted before it began. */
  check(ask: Effect.Effect<boolean | undefined>): Effect.Effect<boolean | undefined> {
    return Effect.suspend(() => {
      const noted = this.#noted
      if (noted === this.#ruledOut) return Effect.succeed(false)
      return Effect.map(ask, (hasWork) => {
        if (hasWork === false) this.#ruledOut = Math.max(this.#ruledOut, noted)
        return hasWork
      })
    })
  }
}
