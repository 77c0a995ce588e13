/** The work that observers have declared in a runtime, with `Observed.beginWork` or `Observed.keepAlive`. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Conclusion, Work } from "../../../Work.ts"

interface Declared {
  hasRounds?: boolean
  nextRoundAt?: number | undefined
}

/** What the runtime is told of the work. */
export interface Hooks {
  readonly onConclusion: (conclusion: Conclusion) => void
  readonly onChange: () => void
}

/** All the declared work of one session. */
export class DeclaredWork {
  readonly #hooks: Hooks
  readonly #all = new Set<Declared>()

  constructor(hooks: Hooks) {
    this.#hooks = hooks
  }

  get isEmpty(): boolean {
    return this.#all.size === 0
  }

  /** Whether any of the work starts turns by itself, as a loop or a goal does. Such work has called `setNextRound`. */
  get hasRounds(): boolean {
    return [...this.#all].some(({ hasRounds }) => hasRounds)
  }

  /** The earliest time at which any of the work has a round due. */
  get nextRoundAt(): number | undefined {
    const times = [...this.#all].flatMap(({ nextRoundAt }) => nextRoundAt ?? [])
    return times.length > 0 ? Math.min(...times) : undefined
  }

  /** Adds a piece of work until the scope closes. */
  get begin(): Effect.Effect<Work, never, Scope.Scope> {
    return Effect.suspend(() => {
      const declared: Declared = {}
      const change = (apply: () => void): Effect.Effect<void> =>
        Effect.sync(() => {
          apply()
          this.#hooks.onChange()
        })
      const work: Work = {
        setNextRound: (at) => change(() => Object.assign(declared, { hasRounds: true, nextRoundAt: at })),
        conclude: (conclusion) => Effect.sync(() => this.#hooks.onConclusion(conclusion)),
      }
      const add = change(() => this.#all.add(declared))
      return Effect.acquireRelease(Effect.as(add, work), () => change(() => this.#all.delete(declared)))
    })
  }
}
