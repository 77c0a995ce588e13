/** Declares and parses the flag `--budget`. */
import type { Amount } from "@acp-lifetime/shared/quantities"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import { parseCaps } from "./caps.ts"

/** The amounts as they were typed. */
export const budgetFlag: Flag.Flag<ReadonlyArray<string>> = Flag.String("budget").pipe(
  Flag.withMetavar("AMOUNT"),
  Flag.withDescription(`Cap what each session spends, as in "200k tokens", "2 USD" or "30m". Repeat it for each unit`),
  Flag.atLeast(0),
)

/** Reads the flag's values, or fails with a message. */
export const parseBudget = (texts: ReadonlyArray<string>): Effect.Effect<ReadonlyArray<Amount>, string> =>
  Effect.fromResult(parseCaps(texts))
