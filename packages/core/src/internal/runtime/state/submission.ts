/** A prompt or a command that the runtime has accepted, and that has no result yet. */
import * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import type { JournalError } from "../../../Journal.ts"
import type { Request, Result } from "../../../Turn.ts"

/**
 * How a turn comes to run. `Resumed` is a host's command that an earlier runtime had started, or a prompt of that runtime
 * that a usage limit cut short. `Followed` is a command whose executor was already running inside the backend, so the
 * runtime only waits for it.
 */
export type Arrival =
  | {
      readonly _tag: "Submitted"
      readonly parentSpan: Tracer.AnySpan | undefined
      /** True if the turn was queued behind others, and so is left to run. */
      readonly isQueued?: boolean | undefined
    }
  | { readonly _tag: "Resumed"; readonly inHistory: boolean }
  | { readonly _tag: "Followed"; readonly begunBy: "this host" | "another host" }

/** Receives a turn's result. `hasUpdates` is false for a turn that never started. */
type ResultCallback = (result: Result, hasUpdates: boolean) => void

/** A submission lasts from `submit` until its turn ends or is dropped from the queue. */
export class Submission {
  readonly turnId: string
  readonly arrival: Arrival
  readonly #callbacks: Array<ResultCallback> = []
  #request: Request
  /** A turn may start while its `submit` still waits for the journal. Whichever of them first hears from it decides for both. */
  #verdict: "stored" | JournalError | undefined

  constructor(turnId: string, request: Request, arrival: Arrival) {
    this.turnId = turnId
    this.#request = request
    this.arrival = arrival
  }

  get request(): Request {
    return this.#request
  }

  /** Whether the turn waits at a usage limit, and does not fail. */
  get isLeftToRun(): boolean {
    const { arrival } = this
    if (arrival._tag !== "Submitted") return arrival._tag === "Resumed"
    return this.#request.unattended === true || this.#request.round !== undefined || arrival.isQueued === true
  }

  /** Replaces the content and the command of a queued turn. The message id and `unattended` stay. */
  edit(request: Omit<Request, "messageId">): void {
    const { messageId, unattended } = this.#request
    this.#request = { ...(unattended && { unattended }), ...request, messageId }
  }

  /** Whether its sender has been told that it could not be stored. Such a turn must never run. */
  get isRefused(): boolean {
    return typeof this.#verdict === "object"
  }

  /** Notes that the journal has the turn. It fails if the turn has been refused meanwhile. */
  get confirmStored(): Effect.Effect<void, JournalError> {
    return Effect.suspend(() => {
      const verdict = (this.#verdict ??= "stored")
      return verdict === "stored" ? Effect.void : Effect.fail(verdict)
    })
  }

  /** Refuses the turn, unless another write has stored it. */
  refuse(error: JournalError): void {
    this.#verdict ??= error
  }

  /** Adds a caller that waits for the result. A retried `submit` adds another. */
  onResult(callback: ResultCallback): void {
    this.#callbacks.push(callback)
  }

  /** Gives the result to every caller that waits for it. */
  answer(result: Result, hasUpdates: boolean): void {
    for (const callback of this.#callbacks.splice(0)) callback(result, hasUpdates)
  }
}
