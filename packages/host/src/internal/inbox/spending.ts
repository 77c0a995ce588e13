/** What a session has spent in all: the backend's total, and the model calls that have ended since that was read. */
import { Backend, type SessionEvent, type Sessions } from "@acp-lifetime/core"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Entry } from "../../InboxEntry.ts"

const readDeadline = "5 seconds"

const tokensOf = ({ input, output, reasoning, cacheRead, cacheWrite }: SessionEvent.Usage): number =>
  input + output + reasoning + cacheRead + cacheWrite

/** The figures of one session. */
export class Spending {
  #cost: number | undefined
  #tokens: number | undefined
  #hasTotal = false
  #hasPricedCalls = false
  #isUnknown = false

  constructor(earlier: Entry | undefined) {
    this.#cost = earlier?.cost
    this.#tokens = earlier?.tokens
  }

  get figures(): Pick<Entry, "cost" | "tokens"> {
    return { cost: this.#cost, tokens: this.#tokens }
  }

  /** Whether the backend has failed to give its total. */
  get isUnknown(): boolean {
    return this.#isUnknown
  }

  /** False once the model calls alone keep the figures right, so that a turn costs no call of the backend. */
  get needsTotal(): boolean {
    return !this.#hasTotal || (!this.#hasPricedCalls && this.#cost !== undefined)
  }

  add({ cost, usage }: SessionEvent.Of<"StepEnded" | "CompactionEnded">): void {
    this.#hasPricedCalls ||= cost !== undefined
    if (cost !== undefined) this.#cost = (this.#cost ?? 0) + cost
    if (usage) this.#tokens = (this.#tokens ?? 0) + tokensOf(usage)
  }

  /** Model calls may end while the backend answers, so the larger figure is the later one. */
  readTotal({ services, info }: Sessions.Observed): Effect.Effect<void> {
    const backend = Context.getOrUndefined(services, Backend.BackendUsage)
    this.#hasTotal = true
    if (!backend) return Effect.void
    return Effect.match(Effect.timeout(backend.read(info), readDeadline), {
      onSuccess: ({ cost, usage }) => {
        this.#isUnknown = false
        if (cost !== undefined) this.#cost = Math.max(cost, this.#cost ?? 0)
        if (usage) this.#tokens = Math.max(tokensOf(usage), this.#tokens ?? 0)
      },
      onFailure: () => {
        this.#hasTotal = false
        this.#isUnknown = true
      },
    })
  }
}
