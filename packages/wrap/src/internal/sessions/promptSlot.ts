/** Tracks the one prompt that the agent may have open in a session. Agents disagree about what a second prompt means. */
import type * as Fiber from "effect/Fiber"

type Prompt = Fiber.Fiber<unknown, unknown>

/** The slot of one session. */
export class PromptSlot {
  #isAwaited = false
  #abandoned: { readonly prompt: Prompt; readonly isOverdue: boolean } | undefined

  /** True if the agent has no prompt to answer. */
  get isFree(): boolean {
    return !this.#isAwaited && !this.#abandoned
  }

  /** A prompt that no cycle waits for any more. The agent gets no other prompt before it has answered or has ended. */
  get abandoned(): Prompt | undefined {
    return this.#abandoned?.prompt
  }

  /** True if the agent has missed the deadline for answering a cancelled prompt. */
  get isOverdue(): boolean {
    return this.#abandoned?.isOverdue ?? false
  }

  /** Notes that a cycle waits for the answer to a prompt, until `release`. */
  take(): void {
    this.#isAwaited = true
  }

  release(): void {
    this.#isAwaited = false
  }

  /** Stops waiting for a prompt. The agent's output for that prompt is dropped. */
  abandon(prompt: Prompt, { isOverdue }: { readonly isOverdue: boolean }): void {
    this.#abandoned = { prompt, isOverdue }
    prompt.addObserver(() => (this.#abandoned = undefined))
  }
}
