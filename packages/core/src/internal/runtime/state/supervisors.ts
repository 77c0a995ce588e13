/** The hooks that observers have added to a runtime with `Observed.supervise`. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Supervisor } from "../../sessionApi.ts"
import type { Fork } from "../machineDriver.ts"

/** Calls the hooks of every supervisor of one session. */
export class Supervisors {
  readonly #fork: Fork
  readonly #all = new Set<Supervisor>()

  constructor(fork: Fork) {
    this.#fork = fork
  }

  /** Adds a supervisor until the scope closes. */
  add(supervisor: Supervisor): Effect.Effect<void, never, Scope.Scope> {
    return Effect.acquireRelease(
      Effect.sync(() => void this.#all.add(supervisor)),
      () => Effect.sync(() => this.#all.delete(supervisor)),
    )
  }

  /** The message of the first supervisor that refuses new turns now, if one does. */
  refusal(): string | undefined {
    for (const { blocks } of this.#all) {
      const message = blocks?.()
      if (message !== undefined) return message
    }
    return undefined
  }

  /** Whether a supervisor says that this turn has been left to run since it was sent. */
  isLeftToRun(turnId: string): boolean {
    return [...this.#all].some(({ isLeftToRun }) => isLeftToRun?.(turnId))
  }

  /** Starts one hook of each supervisor that has it. A hook that fails is logged, and delays nothing. */
  tell(hook: (supervisor: Supervisor) => Effect.Effect<void> | undefined): void {
    for (const supervisor of this.#all) {
      const running = Effect.suspend(() => hook(supervisor) ?? Effect.void)
      this.#fork(Effect.catchDefect(running, (defect) => Effect.logError("A supervisor's hook failed", defect)))
    }
  }
}
