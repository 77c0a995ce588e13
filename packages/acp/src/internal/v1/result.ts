/** A turn's result as the answer to its prompt. */
import type { Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { TurnFailed } from "../connection/errors.ts"
import { stopReasonOf, usageField } from "../translation/outcomes.ts"

/** The answer to a prompt. A failure for which ACP has no stop reason is an error. */
export const responseOf = (
  { outcome, usage }: Turn.Result,
  meta: Readonly<Record<string, unknown>> | undefined,
): Effect.Effect<Acp.PromptResponse, TurnFailed> => {
  const respond = (stopReason: Acp.StopReason): Effect.Effect<Acp.PromptResponse> =>
    Effect.succeed({
      stopReason,
      ...usageField(usage),
      ...(meta && { _meta: meta }),
    })
  if (outcome._tag !== "Failed") return respond(outcome._tag === "Completed" ? "end_turn" : "cancelled")
  const stopReason = stopReasonOf(outcome.failure)
  return stopReason ? respond(stopReason) : Effect.fail(new TurnFailed(outcome.failure))
}
