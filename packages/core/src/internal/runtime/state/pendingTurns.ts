/** The submissions of a session that have no result yet. The machine knows their order, and refers to them by turn id. */
import type { Result } from "../../../Turn.ts"
import type { Submission } from "./submission.ts"

/** Holds the queued submissions, the running one, and the command that a disconnect has suspended. */
export class PendingTurns {
  readonly #byTurnId = new Map<string, Submission>()
  #suspended: Submission | undefined

  /** The queued submissions and the running one, in the order in which they were added. */
  get all(): ReadonlyArray<Submission> {
    return [...this.#byTurnId.values()]
  }

  /** A resumable command that a disconnect has ended. It stays in the journal, and runs again at the next attachment. */
  get suspended(): Submission | undefined {
    return this.#suspended
  }

  get(turnId: string): Submission | undefined {
    return this.#byTurnId.get(turnId)
  }

  has(turnId: string): boolean {
    return this.#byTurnId.has(turnId)
  }

  add(submission: Submission): void {
    this.#byTurnId.set(submission.turnId, submission)
  }

  /** Removes a submission, and gives its result to the callers that wait for it. */
  answer(result: Result, hasUpdates: boolean): void {
    const submission = this.#byTurnId.get(result.turnId)
    this.#byTurnId.delete(result.turnId)
    submission?.answer(result, hasUpdates)
  }

  /** Keeps a resumable command for the next attachment. */
  suspend(submission: Submission): void {
    this.#suspended = submission
  }

  /** Forgets the suspended command, which the caller is about to queue again. */
  endSuspension(): void {
    this.#suspended = undefined
  }
}
