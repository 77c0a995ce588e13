import { Result } from "effect"
import { describe, expect, it } from "vitest"
import { parseLoopLine } from "../src/internal/loopLine.ts"
import { formatAmount, parseAmount } from "@acp-lifetime/shared/quantities"

const outcome = <A>(parsed: Result.Result<A, string>) => (Result.isSuccess(parsed) ? parsed.success : parsed.failure)

describe("an amount", () => {
  it.each([
    ["40 tokens", ["40 tokens", "40tokens", "  40\u00A0 TOKENS\r\n", "４０ tokens", "40 tok"]],
    ["50,000 tokens", ["50K Tokens", "50 k tokens", "50,000 tokens", "50 000 tokens", "50_000 tokens"]],
    ["1,500,000 tokens", ["1.5m tokens", "1,5M tokens", "1.5 million tokens", "1,500,000 tokens"]],
    ["1,100 tokens", ["1.1k tokens"]],
    ["$2.00", ["$2", "2 USD", "2usd", "usd 2", "2$", "$ 2", "US$2", "2 Dollars", "$2.00 USD", "＄２"]],
    ["$0.50", ["$0.50", "$.5", "0,50 $", "50 cents", "0,500 USD"]],
    ["$1,000.00", ["$1,000", "$1k", "1,000.00 USD"]],
    ["$0.0001", ["$0.0001"]],
    ["2s", ["2s", "2 sec", "2 Seconds", "2000ms"]],
    ["10m", ["10m", "10 m", "10 min", "10MIN", "10 minutes", "600s"]],
    ["1h 30m", ["1h30m", "1H30M", "1h 30m", "1.5h", "1,5 hours", "1 hour and 30 minutes", "1 hr, 30 mins", "90m"]],
  ])("is %s, however that is typed", (shown, spellings) => {
    for (const typed of spellings) {
      expect([typed, outcome(Result.map(parseAmount(typed), formatAmount))]).toEqual([typed, shown])
    }
  })

  it.each([
    [/has no unit/, ["2", "200k", "1h30", "1:30"]],
    [/minutes.*millions/, ["30M"]],
    [/thousands or decimals/, ["1,500 USD", "1,500k tokens", "1,500s", "$1.000,50"]],
    [/tokens are whole/, ["1.500 tokens"]],
    [/US dollars/, ["€2", "2 EUR", "2eur"]],
    [/negative/, ["-5m", "$-2", "-$2"]],
    [/not above zero/, ["0 tokens", "$0", "0s"]],
    [/too large/, [`${"9".repeat(400)} tokens`]],
    [/not one amount/, ["$2 30m", "30m $2", "lots", "$2 tokens", "10m 10m", "2 months", ""]],
  ])("is refused with %s", (cause, spellings) => {
    for (const typed of spellings) {
      expect([typed, outcome(parseAmount(typed))]).toEqual([typed, expect.stringMatching(cause)])
    }
  })
})

describe("the line after /loop", () => {
  it.each([
    ["10m check CI", 600_000, undefined, "check CI"],
    ["every 10 Minutes: check CI", 600_000, undefined, "check CI"],
    ["10M\r\ncheck\r\n  CI", 600_000, undefined, "check\r\n  CI"],
    ["1h 30m --times 3 /review main", 5_400_000, 3, "/review main"],
    ["--times=3 2s go", 2000, 3, "go"],
    ["2s —times 3 go", 2000, 3, "go"],
    ["１０ｍ　ＣＩを確認", 600_000, undefined, "ＣＩを確認"],
    ["10m 5 minutes of tidying", 600_000, undefined, "5 minutes of tidying"],
    ["10m 3 sécurités", 600_000, undefined, "3 sécurités"],
    ["10m 200 lines at most", 600_000, undefined, "200 lines at most"],
    ["10m /bench --times 3", 600_000, undefined, "/bench --times 3"],
  ])("reads %j", (line, milliseconds, times, text) => {
    expect(outcome(parseLoopLine(line))).toEqual({ milliseconds, times, text })
  })

  it.each([
    ["10 check CI", /"10" is ambiguous.*no unit/],
    ["1h30 check CI", /"1h30" is ambiguous.*no unit/],
    ["check CI", /"check" is not an interval/],
    ["10m --times 0 go", /whole number above zero/],
    ["10m --times go", /got "go"/],
    ["10m --time 3 go", /"--time" is not expected/],
    ["10m go --times 3", /ambiguous at the end/],
  ])("refuses %j", (line, cause) => {
    expect(outcome(parseLoopLine(line))).toMatch(cause)
  })
})
