/** Declares and parses the flag `--budget`. */
import { type Amount, parseAmount } from "@acp-lifetime/shared/quantities"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"

/** The amounts as they were typed. */
export const budgetFlag: Flag.Flag<ReadonlyArray<string>> = Flag.String("budget").pipe(
  Flag.withMetavar("AMOUNT"),
  Flag.withDescription(`Cap what each session spends, as in "200k tokens", "2 USD" or "30m". Repeat it for each unit`),
  Flag.atLeast(0),
)

/** Reads the flag's values, or fails with a message. */
export const parseBudget = Effect.fnUntraced(function* (
  texts: ReadonlyArray<string>,
): Effect.fn.Return<ReadonlyArray<Amount>, string> {
  const caps: Array<Amount> = []
  for (const text of texts) {
    if (text.trim() === "")
      return yield* Effect.fail(`--budget is empty. A shell expands $2, so write '$2' or "2 USD".`)
    const cap = yield* Effect.mapError(Effect.fromResult(parseAmount(text)), (cause) => `--budget: ${cause}`)
    const rival = texts[caps.findIndex(({ unit }) => unit === cap.unit)]
    if (rival !== undefined)
      return yield* Effect.fail(`--budget: "${rival}" and "${text}" cap the same thing. Give one of them.`)
    caps.push(cap)
  }
  return caps
})
