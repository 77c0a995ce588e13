/** Keeps the answer to a prompt ahead of the next turn's updates. A v1 client would take those updates for part of the reply. */
import type { Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"

interface OpenPrompt {
  readonly turnId: string
  readonly written: Effect.Effect<void>
}

/** The prompts that one client has open in one session. */
export class AnswerOrder {
  readonly #open = new Set<OpenPrompt>()
  /** The prompts whose turns have ended since the latest turn began. */
  readonly #due: Array<OpenPrompt> = []

  /** Runs `answer`, which makes the answer to this turn's prompt. `written` waits until that answer has been written. */
  answering<A, E>(turnId: string, written: Effect.Effect<void>, answer: Effect.Effect<A, E>): Effect.Effect<A, E> {
    const prompt = { turnId, written }
    this.#open.add(prompt)
    return Effect.ensuring(
      answer,
      Effect.sync(() => this.#open.delete(prompt)),
    )
  }

  /** Notes that a turn's prompts are about to be answered. */
  turnEnded({ turnId, outcome }: Turn.UpdateOf<"TurnEnded">): void {
    // The answer to a filtered turn waits for later updates (see `refusal.ts`), so those updates must not wait for it.
    if (outcome._tag === "Failed" && outcome.failure.code === "content-filter") return
    for (const prompt of this.#open) if (prompt.turnId === turnId) this.#due.push(prompt)
  }

  /** Waits until the prompts of the turns that have ended are answered. */
  get answersWritten(): Effect.Effect<void> {
    return Effect.suspend(() => Effect.forEach(this.#due.splice(0), ({ written }) => written, { discard: true }))
  }
}
