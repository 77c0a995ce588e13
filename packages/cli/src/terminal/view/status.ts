/** What a session is doing now, in a few words. */
import type { Transcript } from "@acp-lifetime/client"
import type { Usage } from "@acp-lifetime/core/SessionEvent"
import { describePause } from "@acp-lifetime/shared/describePause"
import { formatAmount } from "@acp-lifetime/shared/quantities"
import { safeLine } from "@acp-lifetime/shared/terminalText"
import { titleOf } from "./printer.ts"

interface Spent {
  readonly usage?: Usage | undefined
  readonly cost?: number | undefined
}

/** The cost and the tokens, as far as they are known. */
export function describeSpending(parts: ReadonlyArray<Spent>): ReadonlyArray<string> {
  const sum = (values: ReadonlyArray<number>): number => values.reduce((total, value) => total + value, 0)
  const dollars = sum(parts.map(({ cost = 0 }) => cost))
  const tokens = sum(parts.flatMap(({ usage }) => Object.values(usage ?? {})))
  return [
    ...(dollars > 0 ? [formatAmount({ unit: "dollars", value: dollars })] : []),
    ...(tokens > 0 ? [formatAmount({ unit: "tokens", value: tokens })] : []),
  ]
}

const lastLineOf = (output: string): string =>
  safeLine(
    output
      .trimEnd()
      .split(/[\r\n]/)
      .at(-1) ?? "",
  )

/** Gives `undefined` if no turn runs. */
export function describeActivity({ state, turns, requests }: Transcript): string | undefined {
  if (requests.length > 0) return requests.length > 1 ? `${requests.length} requests wait` : "waits for an answer"
  if (state._tag === "Idle") return undefined
  if (state._tag === "Paused") return safeLine(describePause(state))
  const items = turns.at(-1)?.items ?? []
  const call = items.findLast((item) => item._tag === "ToolCall" && item.status === "running")
  if (call?._tag === "ToolCall") return [titleOf(call), lastLineOf(call.output)].filter(Boolean).join(": ")
  return items.at(-1)?._tag === "Thought" ? "thinking" : "working"
}
