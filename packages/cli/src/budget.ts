/** The flag `--budget`. */
import type { Budgets } from "@acp-lifetime/core"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"

/** The amount as it was typed. */
export const budgetFlag: Flag.Flag<string | undefined> = Flag.String("budget").pipe(
  Flag.withMetavar("AMOUNT"),
  Flag.withDescription(`Cap what each session spends, as in "200k tokens", "2 USD" or "30m"`),
  Flag.withDefault(undefined),
)

/** Reads the flag's value, or fails with a message. The library is loaded only if there is a value. */
export const parseBudget = Effect.fnUntraced(function* (
  text: string | undefined,
): Effect.fn.Return<Budgets.Amount | undefined, string> {
  if (text === undefined) return undefined
  if (text.trim() === "") return yield* Effect.fail(`--budget is empty. A shell expands $2, so write '$2' or "2 USD".`)
  const { parseAmount } = yield* Effect.promise(() => import("./agent.ts"))
  return yield* Effect.mapError(Effect.fromResult(parseAmount(text)), (cause) => `--budget: ${cause}`)
})
