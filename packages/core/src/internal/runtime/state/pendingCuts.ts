/** The forks and rollbacks of a session that wait for the gate, or that run behind it. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { Busy } from "../../../Turn.ts"

const busyMessages = {
  turn: "A turn is still running. Wait for it to end, or cancel it.",
  wake: "The session is working on its own, as after background work. Wait for it to end, or cancel it.",
}

/** Passes the machine's decision about each cut to the caller that waits for it. */
export class PendingCuts {
  readonly #decisions = new Map<string, Deferred.Deferred<void, Busy>>()

  get isEmpty(): boolean {
    return this.#decisions.size === 0
  }

  /** Adds a cut. The effect that this returns waits until the cut is granted, and fails if the cut is refused. */
  add(id: string): Effect.Effect<void, Busy> {
    const decision = Deferred.makeUnsafe<void, Busy>()
    this.#decisions.set(id, decision)
    return Deferred.await(decision)
  }

  grant(id: string): void {
    this.#decide(id, Effect.void)
  }

  refuse(id: string, reason: keyof typeof busyMessages): void {
    this.#decide(id, Effect.fail(new Busy({ reason, message: busyMessages[reason] })))
  }

  remove(id: string): void {
    this.#decisions.delete(id)
  }

  #decide(id: string, result: Effect.Effect<void, Busy>): void {
    const decision = this.#decisions.get(id)
    if (decision) Deferred.doneUnsafe(decision, result)
  }
}
