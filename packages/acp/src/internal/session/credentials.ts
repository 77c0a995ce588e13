/** Hides a provider's error message about rejected credentials, because such a message often quotes the key. */
import type { SessionEvent } from "@acp-lifetime/core"
import type { Input } from "../translation/types.ts"

/** What the client is told in place of the provider's words. */
export const authenticationRequired = "provider authentication required"

const hide = (failure: SessionEvent.Failure): SessionEvent.Failure =>
  failure.code === "auth" ? { ...failure, message: authenticationRequired } : failure

/** An update of a prompt, a wake or a subagent, without the provider's words. */
export const withoutCredentials = (input: Input): Input => {
  switch (input._tag) {
    case "CycleEnded":
    case "TurnEnded":
      return input.outcome._tag === "Failed"
        ? { ...input, outcome: { _tag: "Failed", failure: hide(input.outcome.failure) } }
        : input
    case "RetryScheduled":
    case "CompactionEnded":
      return input.failure ? { ...input, failure: hide(input.failure) } : input
    default:
      return input
  }
}
