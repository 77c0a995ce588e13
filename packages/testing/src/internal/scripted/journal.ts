/** A list that only grows, and that a test can wait on. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

export interface Journal<A> {
  readonly add: (item: A) => void
  readonly all: Effect.Effect<ReadonlyArray<A>>
  /** Waits for the `count`th item that matches, past ones included. */
  readonly wait: <B extends A>(matches: (item: A) => item is B, count?: number) => Effect.Effect<B>
}

export const makeJournal = <A>(): Journal<A> => {
  const items: Array<A> = []
  let grown = Latch.makeUnsafe()
  return {
    add: (item) => {
      items.push(item)
      const waiting = grown
      grown = Latch.makeUnsafe()
      waiting.openUnsafe()
    },
    all: Effect.sync(() => [...items]),
    wait: Effect.fnUntraced(function* (matches, count = 1) {
      for (let index = 0, seen = 0; ; index++) {
        while (index >= items.length) yield* grown.await
        const item = items[index]
        if (item !== undefined && matches(item) && ++seen >= count) return item
      }
    }),
  }
}
