/** A prompt or a command that the runtime has accepted, and that has no result yet. */
import type * as Tracer from "effect/Tracer"
import type { Request, Result } from "../../../Turn.ts"

/**
 * How a turn comes to run. `Resumed` is a host's command that an earlier runtime had started. `Followed` is a command
 * whose executor was already running inside the backend, so the runtime only waits for it.
 */
export type Arrival =
  | { readonly _tag: "Submitted"; readonly parentSpan: Tracer.AnySpan | undefined }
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

  constructor(turnId: string, request: Request, arrival: Arrival) {
    this.turnId = turnId
    this.#request = request
    this.arrival = arrival
  }

  get request(): Request {
    return this.#request
  }

  /** Replaces the content and the command of a queued turn. The message id stays. */
  edit(request: Omit<Request, "messageId">): void {
    this.#request = { ...request, messageId: this.#request.messageId }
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
