/** Token counts and stop reasons, which are the same in both protocol versions. */
import type { SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"

/** The sum of all the kinds of token in a usage. */
export const totalOf = (usage: SessionEvent.Usage): number =>
  usage.input + usage.output + usage.reasoning + usage.cacheRead + usage.cacheWrite

/** The stop reason for a failure, or `undefined` if ACP has none for it. */
export const stopReasonOf = ({ code }: SessionEvent.Failure): "refusal" | "max_tokens" | undefined =>
  code === "content-filter" ? "refusal" : code === "output-limit" ? "max_tokens" : undefined

/** The `usage` field with which a turn ends. A turn that used no tokens has no such field. */
export const usageField = (usage: SessionEvent.Usage | undefined): { readonly usage?: Acp.Usage } => {
  if (!usage || totalOf(usage) === 0) return {}
  return {
    usage: {
      inputTokens: usage.input,
      outputTokens: usage.output,
      totalTokens: totalOf(usage),
      ...(usage.reasoning > 0 && { thoughtTokens: usage.reasoning }),
      ...(usage.cacheRead > 0 && { cachedReadTokens: usage.cacheRead }),
      ...(usage.cacheWrite > 0 && { cachedWriteTokens: usage.cacheWrite }),
    },
  }
}
