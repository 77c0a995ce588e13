/** Reads intervals and amounts as people type them. What could be read in two ways is refused with the cause. */
import * as Result from "effect/Result"
import { excerpt } from "./excerpt.ts"

/** A number of tokens, of US dollars or of milliseconds. */
export interface Amount {
  readonly unit: "tokens" | "dollars" | "milliseconds"
  readonly value: number
}

/** A value, or a message for the user that says why the text gave none. */
export type Parsed<A> = Result.Result<A, string>

const second = 1000
const minute = 60 * second
const hour = 60 * minute
const day = 24 * hour

const timeUnits: ReadonlyArray<readonly [names: RegExp, milliseconds: number]> = [
  [/^(ms|msecs?|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, second],
  [/^(m|mins?|minutes?)$/i, minute],
  [/^(h|hrs?|hours?)$/i, hour],
  [/^(d|days?)$/i, day],
  [/^(w|weeks?)$/i, 7 * day],
]

const number = String.raw`(?:\d{1,3}(?:[ _']\d{3})+(?!\d)|\d+(?:[.,]\d+)*|\.\d+)`
const timeTerm = new RegExp(String.raw`^(?:,?\s*|\s+and\s+)(${number})\s*([a-z]+)(?![\p{L}\p{M}])`, "iu")
const scaled = String.raw`(?<digits>${number})\s*(?<scale>k|m|thousand|million)?`
const tokens = new RegExp(String.raw`^${scaled}\s*(?:tokens?|toks?)$`, "i")
const money = new RegExp(
  String.raw`^(?<before>(?:us\s?)?\$|usd)?\s*${scaled}\s*(?<after>(?:us\s?)?\$|usd|(?:us\s)?dollars?|(?<cents>cents?|¢))?$`,
  "i",
)
const otherCurrency = /[€£¥₹₩₽]|(?<![a-z])(eur|euros?|gbp|pounds?|jpy|yen|cad|aud|chf|cny|inr)(?![a-z])/i

const examples = "`200k tokens`, `$2` or `30m`"

/** Turns full-width characters and special spaces into plain ones. The length stays, so an index holds in both texts. */
export const plainCharacters = (text: string): string =>
  text.replaceAll(/[\uFF01-\uFF5E\u00A0\u2000-\u200A\u202F\u3000]/g, (character) => character.normalize("NFKC"))

/**
 * A comma before one or two digits is a decimal comma. One comma before three digits separates thousands in some
 * countries and decimals in others, so it is accepted only where the caller knows that it `groupsThousands`.
 */
const parseNumber = (typed: string, groupsThousands: boolean): Parsed<number> => {
  const digits = typed.replaceAll(/[ _']/g, "")
  if (/^\d*\.?\d+$/.test(digits)) return Result.succeed(Number(digits))
  if (/^(\d+,\d{1,2}|0,\d+)$/.test(digits)) return Result.succeed(Number(digits.replace(",", ".")))
  const isGrouped = /^\d{1,3}(,\d{3})+(\.\d+)?$/.test(digits) && (groupsThousands || !/^\d+,\d+$/.test(digits))
  if (isGrouped) return Result.succeed(Number(digits.replaceAll(",", "")))
  return Result.fail(
    `"${excerpt(typed)}" is ambiguous: its separators could mark thousands or decimals. Write it as in 1500 or 1.5.`,
  )
}

/**
 * Reads the interval at the start of a text, such as `10m`, `10 min` or `1h 30m`, and returns the text after it. Each
 * further unit must be smaller than the one before, so `10m 5 minutes of tidying` is ten minutes.
 */
export const takeInterval = (text: string): Parsed<{ readonly milliseconds: number; readonly rest: string }> => {
  const plain = plainCharacters(text)
  let milliseconds = 0
  let previousUnit = Infinity
  let end = 0
  for (;;) {
    const [term, digits = "", name = ""] = timeTerm.exec(plain.slice(end)) ?? []
    const unit = timeUnits.find(([names]) => names.test(name))?.[1]
    if (term === undefined || unit === undefined || unit >= previousUnit) break
    const count = parseNumber(digits, false)
    if (Result.isFailure(count)) return Result.fail(count.failure)
    milliseconds += Math.round(count.success * unit)
    previousUnit = unit
    end += term.length
  }
  const separator = /^[,:.]?(\s+|$)/.exec(plain.slice(end))
  if (end > 0 && separator) return Result.succeed({ milliseconds, rest: text.slice(end + separator[0].length) })
  const [word = ""] = plain.trim().split(/\s/, 1)
  const cause = /^\d([\w.,:]*\d)?$/.test(word)
    ? "is ambiguous, because a number in it has no unit"
    : "is not an interval"
  return Result.fail(`"${excerpt(word)}" ${cause}. Write an interval as in \`30s\`, \`10m\` or \`1h30m\`.`)
}

const parseScaled = (groups: Partial<Record<string, string>>, groupsThousands: boolean): Parsed<number> => {
  const { digits = "", scale } = groups
  const factor = scale === undefined ? 1 : /^m/i.test(scale) ? 1e6 : 1e3
  return Result.map(parseNumber(digits, groupsThousands && factor === 1), (value) => value * factor)
}

const parseTokens = (groups: Partial<Record<string, string>>): Parsed<Amount> =>
  groups.scale === undefined && groups.digits?.includes(".")
    ? Result.fail(`"${excerpt(groups.digits)}" is ambiguous: tokens are whole. Write it as in 1500 or 1.5k.`)
    : Result.map(parseScaled(groups, true), (value) => ({ unit: "tokens", value: Math.round(value) }))

const parseAnyAmount = (text: string): Parsed<Amount> => {
  const quoted = `"${excerpt(text)}"`
  if (/^\$?[-−]/.test(text)) return Result.fail(`${quoted} is negative.`)
  if (otherCurrency.test(text)) return Result.fail(`${quoted} is not in US dollars, in which costs are counted.`)
  const asTokens = tokens.exec(text)?.groups
  if (asTokens) return parseTokens(asTokens)

  const asMoney = money.exec(text)?.groups
  if (asMoney && (asMoney.before ?? asMoney.after) && !(asMoney.before && asMoney.cents)) {
    // A sign before the number is the American way, in which a comma separates thousands.
    const value = parseScaled(asMoney, asMoney.before === "$")
    return Result.map(value, (each) => ({ unit: "dollars", value: asMoney.cents ? each / 100 : each }))
  }
  if (asMoney?.scale === "M") {
    const { digits } = asMoney
    return Result.fail(
      `${quoted} is ambiguous. Write \`${digits} min\` for minutes, or \`${digits}M tokens\` for millions.`,
    )
  }
  if (asMoney && asMoney.scale !== "m") {
    return Result.fail(`${quoted} is ambiguous, because it has no unit. Write an amount as in ${examples}.`)
  }
  const asTime = takeInterval(text)
  if (Result.isSuccess(asTime) && asTime.success.rest === "") {
    return Result.succeed({ unit: "milliseconds", value: asTime.success.milliseconds })
  }
  if (Result.isFailure(asTime) && /^\d\S*$/.test(text)) return Result.fail(asTime.failure)
  return Result.fail(`${quoted} is not one amount of tokens, money or time. Write it as in ${examples}.`)
}

/** Reads a whole text as an amount above zero, such as `50K Tokens`, `2 USD`, `$0.50` or `1h30m`. */
export const parseAmount = (text: string): Parsed<Amount> =>
  Result.flatMap(parseAnyAmount(plainCharacters(text).trim().replaceAll(/\s+/g, " ")), (amount) => {
    if (amount.value > Number.MAX_SAFE_INTEGER) return Result.fail(`"${excerpt(text)}" is too large.`)
    return amount.value > 0 ? Result.succeed(amount) : Result.fail(`"${excerpt(text)}" is not above zero.`)
  })

/** A count with its noun, as in "1 round" and "1,200 tokens". */
export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`

/** A length of time as in "1h 30m". Below a minute it has tenths of a second. */
export const formatTime = (milliseconds: number): string => {
  if (milliseconds < minute) return `${Math.round(milliseconds / 100) / 10}s`
  const total = Math.round(milliseconds / second) * second
  const parts = { d: total / day, h: (total % day) / hour, m: (total % hour) / minute, s: (total % minute) / second }
  return Object.entries(parts)
    .flatMap(([name, count]) => (count >= 1 ? [`${Math.floor(count)}${name}`] : []))
    .join(" ")
}

/** An amount as the user is shown it. */
export const formatAmount = ({ unit, value }: Amount): string => {
  if (unit === "tokens") return counted(value, "token")
  if (unit === "milliseconds") return formatTime(value)
  return `$${value.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: value < 0.01 ? 6 : 4 })}`
}
