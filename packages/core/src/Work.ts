/**
 * Work that spans several turns, such as a loop or a job with a check. An observer declares it with `Observed.beginWork`, so
 * that other observers can tell the gap between two rounds from the end, and hear how it ended.
 */
import type * as Effect from "effect/Effect"
import type { Failure } from "./SessionEvent.ts"
import type * as Turn from "./Turn.ts"

/** How work ended, for a person. `budget` means that a cap stopped it. */
export interface Conclusion {
  readonly outcome: "done" | "failed" | "cancelled" | "budget"
  readonly reason?: string | undefined
}

/** One piece of work. It lasts until its scope closes, and keeps the session's runtime alive meanwhile. */
export interface Work {
  /** Says when the next round is due, in milliseconds since the epoch. `undefined` means that none is waited for. */
  readonly setNextRound: (at: number | undefined) => Effect.Effect<void>
  /** Says how the work has ended. Call it just before the scope closes. */
  readonly conclude: (conclusion: Conclusion) => Effect.Effect<void>
}

/** A failure's cause for the user. A provider's own words on a bad key tend to quote it, so those are left out. */
export const causeOf = ({ code, message }: Failure): string =>
  code === "auth" ? "The provider needs you to log in." : message

/** The conclusion of work that was stopped. `cause` is set if the host stopped it by itself, as a budget does. */
export function conclusionOfStop(cause: Failure | undefined): Conclusion {
  if (!cause) return { outcome: "cancelled" }
  return { outcome: ["budget", "output-limit"].includes(cause.code) ? "budget" : "failed", reason: cause.message }
}

/** The conclusion of work whose last turn had this outcome. */
export function conclusionOf(outcome: Turn.Outcome): Conclusion {
  switch (outcome._tag) {
    case "Completed":
      return { outcome: "done" }
    case "Failed":
      return { outcome: "failed", reason: causeOf(outcome.failure) }
    case "Interrupted":
      return outcome.reason === "declined"
        ? { outcome: "failed", reason: "A request was declined." }
        : { outcome: "cancelled" }
    case "Stopped":
      return conclusionOfStop(outcome.cause)
  }
}
