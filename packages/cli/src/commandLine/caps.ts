/** Reads the values of `--budget`. */
import { type Amount, parseAmount, type Parsed } from "@acp-lifetime/shared/quantities"
import * as Result from "effect/Result"

export function parseCaps(texts: ReadonlyArray<string>): Parsed<ReadonlyArray<Amount>> {
  const caps: Array<Amount> = []
  for (const text of texts) {
    if (text.trim() === "") return Result.fail(`--budget is empty. A shell expands $2, so write '$2' or "2 USD".`)
    const cap = parseAmount(text)
    if (Result.isFailure(cap)) return Result.fail(`--budget: ${cap.failure}`)
    const rival = texts[caps.findIndex(({ unit }) => unit === cap.success.unit)]
    if (rival !== undefined)
      return Result.fail(`--budget: "${rival}" and "${text}" cap the same thing. Give one of them.`)
    caps.push(cap.success)
  }
  return Result.succeed(caps)
}
