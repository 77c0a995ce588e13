/** Decides when the user is told that a request waits. It never answers one. */
import type { Sessions } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { describeRequest } from "./labels.ts"

/** A program that answers by itself, as a job does, has begun to do so within this time. */
const waitAlone = 40
const waitWithPerson = 15_000
/** An answer that is on its way may fail, which leaves the request open with no update. */
const waitForAnswer = 1000

type Fork = (effect: Effect.Effect<void>) => Fiber.Fiber<void>

/** The timers of one session's open requests. */
export class WaitingNotices {
  readonly #session: Sessions.Observed
  readonly #fork: Fork
  readonly #tell: (text: string) => void
  readonly #requests = new Map<string, { isTold: boolean; readonly timers: Map<number, Fiber.Fiber<void>> }>()

  constructor(session: Sessions.Observed, fork: Fork, tell: (text: string) => void) {
    this.#session = session
    this.#fork = fork
    this.#tell = tell
  }

  /** Starts the timers of new requests and of those whose person has left, and ends those of settled requests. */
  update({ requests, isFollowed }: Sessions.Activity): void {
    for (const [id, { timers }] of this.#requests) {
      if (requests.some(({ requestId }) => requestId === id)) continue
      for (const timer of timers.values()) timer.interruptUnsafe()
      this.#requests.delete(id)
    }
    const wait = isFollowed ? waitWithPerson : waitAlone
    for (const { requestId } of requests) {
      const known = this.#requests.get(requestId) ?? { isTold: false, timers: new Map<number, Fiber.Fiber<void>>() }
      this.#requests.set(requestId, known)
      if (!known.timers.has(wait)) known.timers.set(wait, this.#fork(this.#tellAfter(wait, requestId)))
    }
  }

  #tellAfter(wait: number, requestId: string): Effect.Effect<void> {
    return Effect.flatMap(Effect.delay(this.#session.activity, wait), ({ unanswered }) => {
      const known = this.#requests.get(requestId)
      if (!known || known.isTold) return Effect.void
      const request = unanswered.find((each) => each.requestId === requestId)
      if (!request) return this.#tellAfter(waitForAnswer, requestId)
      known.isTold = true
      return Effect.sync(() => this.#tell(describeRequest(request)))
    })
  }
}
