/** The answers to `/budget`. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { BackendError } from "@acp-lifetime/core/Backend"
import type { JournalError } from "@acp-lifetime/core/Journal"
import type { SessionBudget } from "./budget.ts"
import { allUnits, type Budget, describeSpending, describeUsedUp, type Unit, unitNames } from "./caps.ts"
import { withLifespan } from "./commands.ts"
import { type Amount, formatAmount, parseAmount, plainCharacters } from "@acp-lifetime/shared/quantities"
import { excerpt } from "@acp-lifetime/shared/excerpt"

const unitWords: ReadonlyArray<readonly [words: RegExp, unit: Unit]> = [
  [/^tokens?$/i, "tokens"],
  [/^(money|cost|dollars?|usd|\$)$/i, "dollars"],
  [/^time$/i, "milliseconds"],
]

const unchanged = (cause: string): string => `The budget was not changed. ${cause}`

const describeAll = (budgets: ReadonlyArray<Budget>): string => {
  if (budgets.length === 0)
    return "No budget is set. Set one as in `/budget 200k tokens`, `/budget $2` or `/budget 30m`."
  const usedUp = budgets.filter(({ reached }) => reached).map(describeUsedUp)
  return [`Budget: ${budgets.map(describeSpending).join(" spent, and ")} spent.`, ...usedUp].join(" ")
}

/** Makes a change to the cap of one unit or to all caps, and replies with `done` and with the caps that it leaves. */
const report = (
  change: Effect.Effect<void, BackendError | JournalError>,
  done: string,
  kept: ReadonlyArray<Budget>,
): Effect.Effect<string> => {
  const reminders = kept.map((budget) =>
    budget.reached ? describeUsedUp(budget) : `The cap of ${formatAmount(budget.cap)} still holds.`,
  )
  const reply = [done, ...reminders].join(" ")
  return Effect.match(change, {
    onSuccess: () => reply,
    onFailure: ({ _tag, message }) =>
      _tag === "JournalError" ? `${reply} A restart may undo that. ${message}` : unchanged(message),
  })
}

const capOn = (budget: SessionBudget, unit: Unit): Amount | undefined =>
  budget.list().find(({ cap }) => cap.unit === unit)?.cap

const otherThan = (budget: SessionBudget, unit: Unit): ReadonlyArray<Budget> =>
  budget.list().filter(({ cap }) => cap.unit !== unit)

const lift = (budget: SessionBudget, word: string): Effect.Effect<string> => {
  if (word === "") return report(budget.change(allUnits, []), "The budget is off.", [])
  const unit = unitWords.find(([words]) => words.test(word))?.[1]
  if (!unit) {
    return Effect.succeed(
      unchanged(`"${excerpt(word)}" names no cap. Write \`tokens\`, \`money\` or \`time\` after \`off\`.`),
    )
  }
  const cap = capOn(budget, unit)
  if (!cap) return Effect.succeed(unchanged(`There is no cap on ${unitNames[unit]}.`))
  return report(budget.change([unit], []), `The cap of ${formatAmount(cap)} is lifted.`, otherThan(budget, unit))
}

const add = (budget: SessionBudget, cap: Amount): Effect.Effect<string> => {
  const before = capOn(budget, cap.unit)
  const replaced = before ? ` It replaces the cap of ${formatAmount(before)}.` : ""
  const done = withLifespan(budget.session, "The cap", `The budget is ${formatAmount(cap)} from now on.${replaced}`)
  return report(budget.change([], [cap]), done, otherThan(budget, cap.unit))
}

/** Does what the text after `/budget` asks for, and returns the reply. */
export const respondToBudget = (budget: SessionBudget, typed: string): Effect.Effect<string> => {
  const text = plainCharacters(typed).trim()
  if (text === "") return Effect.succeed(describeAll(budget.list()))
  const off = /^(?:off|none|clear)(?:\s+(.+))?$/is.exec(text)
  if (off) return lift(budget, off[1] ?? "")
  const cap = parseAmount(text)
  return Result.isFailure(cap) ? Effect.succeed(unchanged(cap.failure)) : add(budget, cap.success)
}
