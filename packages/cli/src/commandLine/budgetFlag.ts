/** Declares and parses the flag `--budget`. */
import type { Budgets } from "@acp-lifetime/unattended"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"

/** The amounts as they were typed. */
export const budgetFlag: Flag.Flag<ReadonlyArray<string>> = Flag.String("budget").pipe(
  Flag.withMetavar("AMOUNT"),
  Flag.withDescription(`Cap what each session spends, as in "200k tokens", "2 USD" or "30m". Repeat it for each unit`),
  Flag.atLeast(0),
)

/** Reads the flag's values, or fails with a message. The library is loaded only if there is a value. */
export const parseBudget = Effect.fnUntraced(function* (
  texts: ReadonlyArray<string>,
): Effect.fn.Return<ReadonlyArray<Budgets.Amount>, string> {
  const caps: Array<Budgets.Amount> = []
  for (const text of texts) {
    if (text.trim() === "")
      return yield* Effect.fail(`--budget is empty. A shell expands $2, so write '$2' or "2 USD".`)
    const { parseAmount } = yield* Effect.promise(() => import("../opencode/openCodeAgent.ts"))
    const cap = yield* Effect.mapError(Effect.fromResult(parseAmount(text)), (cause) => `--budget: ${cause}`)
    const rival = texts[caps.findIndex(({ unit }) => unit === cap.unit)]
    if (rival !== undefined)
      return yield* Effect.fail(`--budget: "${rival}" and "${text}" cap the same thing. Give one of them.`)
    caps.push(cap)
  }
  return caps
})
