/** What the interpreter holds for the running turn, beside the machine's ids. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import { BackendError } from "../../Backend.ts"
import type { Content } from "../../Content.ts"
import type { CycleOutcome, Usage } from "../../SessionEvent.ts"
import type { Kind } from "../../Turn.ts"

/** A message of the turn, from the moment it is offered until the cycle that read it ends. */
export interface Outgoing {
  readonly content: ReadonlyArray<Content>
  readonly accepted: Deferred.Deferred<void, BackendError>
  /** The outcome of the cycle that read it, or nothing if none did within the turn. */
  readonly read: Deferred.Deferred<CycleOutcome | undefined>
}

export class LiveTurn {
  readonly id: string
  readonly kind: Kind
  readonly span: Tracer.Span
  readonly ended = Deferred.makeUnsafe<void>()
  readonly outgoing = new Map<string, Outgoing>()
  readonly #delivered = new Set<string>()
  usage: Usage | undefined
  /** Its executor is in the backend. */
  remote = false
  returned = false
  stopping = false
  begun = false

  constructor(id: string, kind: Kind, span: Tracer.Span) {
    this.id = id
    this.kind = kind
    this.span = span
  }

  offer(inputId: string, content: ReadonlyArray<Content>): Outgoing {
    const outgoing: Outgoing = { content, accepted: Deferred.makeUnsafe(), read: Deferred.makeUnsafe() }
    this.outgoing.set(inputId, outgoing)
    return outgoing
  }

  delivered(inputId: string): void {
    const outgoing = this.outgoing.get(inputId)
    if (!outgoing) return
    this.#delivered.add(inputId)
    Deferred.doneUnsafe(outgoing.accepted, Effect.void)
  }

  cycleEnded(outcome: CycleOutcome): void {
    const inputIds = [...this.#delivered]
    this.#delivered.clear()
    for (const inputId of inputIds) this.release(inputId, outcome)
  }

  /** A message that a stop catches before it is sent has joined the turn all the same, and goes with it. */
  release(inputId: string, outcome?: CycleOutcome): void {
    const outgoing = this.outgoing.get(inputId)
    if (!outgoing) return
    this.outgoing.delete(inputId)
    const message = "The turn ended before the backend took the message."
    const unsent = Effect.suspend(() => new BackendError({ reason: "failed", message }))
    Deferred.doneUnsafe(outgoing.accepted, this.stopping ? Effect.void : unsent)
    Deferred.doneUnsafe(outgoing.read, Effect.succeed(outcome))
  }

  end(): void {
    Deferred.doneUnsafe(this.ended, Effect.void)
    for (const inputId of this.outgoing.keys()) this.release(inputId)
  }

  spend(step: Usage): void {
    const sum = this.usage
    this.usage = sum
      ? {
          input: sum.input + step.input,
          output: sum.output + step.output,
          reasoning: sum.reasoning + step.reasoning,
          cacheRead: sum.cacheRead + step.cacheRead,
          cacheWrite: sum.cacheWrite + step.cacheWrite,
        }
      : step
  }
}
