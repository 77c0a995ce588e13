/** Decides when the client must be sent the context size and the cost. */
import { totalOf } from "./outcomes.ts"
import type { Transition } from "./state.ts"
import type { Input, Phase } from "./types.ts"

/** What the translation knows of the model's context. */
export interface Usage {
  readonly sessionId: string
  /** The tokens in the model's context. It is unknown until the first live step, and again after a rollback. */
  readonly used?: number | undefined
}

/** The usage of a session that has had no live step. */
export const initial = (sessionId: string): Usage => ({ sessionId })

const due = (usage: Usage): Transition<Usage> => [usage, [{ _tag: "Usage", used: usage.used ?? "unknown" }]]

/** A subagent has a context of its own, so its work changes the cost alone. */
const spent = (usage: Usage, sessionId: string, used: number): Transition<Usage> => {
  if (used === 0) return [usage, []]
  return due(sessionId === usage.sessionId ? { ...usage, used } : usage)
}

/** Adds a `Usage` output if the input may have changed a figure. */
export const step = (usage: Usage, input: Input, phase: Phase): Transition<Usage> => {
  if (phase !== "live") return [usage, []]
  switch (input._tag) {
    case "StepEnded":
      return spent(usage, input.sessionId, input.usage ? totalOf(input.usage) : 0)
    case "CompactionEnded":
      // The summary takes the place of the conversation. Its size is the best figure there is until the next step.
      return spent(usage, input.sessionId, input.failure ? 0 : (input.usage?.output ?? 0))
    case "RolledBack":
    case "Restored":
      return due({ ...usage, used: undefined })
    case "OptionsChanged":
      return input.sessionId === usage.sessionId ? due(usage) : [usage, []]
    case "TitleChanged":
      // A title is written by a model call that is not reported as a step. The cost of a title that precedes the first
      // step is reported with that step.
      return input.sessionId === usage.sessionId && usage.used !== undefined ? due(usage) : [usage, []]
    default:
      return [usage, []]
  }
}
