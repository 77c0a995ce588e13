/** A turn's result as the answer to its prompt. */
import type { SessionEvent, Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { TurnFailed } from "../connection/errors.ts"

/** All the tokens of a usage. */
export const totalOf = (usage: SessionEvent.Usage): number =>
  usage.input + usage.output + usage.reasoning + usage.cacheRead + usage.cacheWrite

/** The failures that ACP has a stop reason for. */
export const stopReasonOf = ({ code }: SessionEvent.Failure): Acp.StopReason | undefined =>
  code === "content-filter" ? "refusal" : code === "output-limit" ? "max_tokens" : undefined

/** A turn's tokens as ACP counts them. */
export const usageOf = (usage: SessionEvent.Usage): Acp.Usage => ({
  inputTokens: usage.input,
  outputTokens: usage.output,
  totalTokens: totalOf(usage),
  ...(usage.reasoning > 0 && { thoughtTokens: usage.reasoning }),
  ...(usage.cacheRead > 0 && { cachedReadTokens: usage.cacheRead }),
  ...(usage.cacheWrite > 0 && { cachedWriteTokens: usage.cacheWrite }),
})

/** The answer to a prompt. A failure for which ACP has no stop reason is an error. */
export const responseOf = (
  { outcome, usage }: Turn.Result,
  meta: Readonly<Record<string, unknown>> | undefined,
): Effect.Effect<Acp.PromptResponse, TurnFailed> => {
  const respond = (stopReason: Acp.StopReason): Effect.Effect<Acp.PromptResponse> =>
    Effect.succeed({
      stopReason,
      ...(usage && totalOf(usage) > 0 && { usage: usageOf(usage) }),
      ...(meta && { _meta: meta }),
    })
  if (outcome._tag !== "Failed") return respond(outcome._tag === "Completed" ? "end_turn" : "cancelled")
  const stopReason = stopReasonOf(outcome.failure)
  return stopReason ? respond(stopReason) : Effect.fail(new TurnFailed(outcome.failure))
}
