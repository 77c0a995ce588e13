/** A session's caps as plain data: how they are stored, and how they are put to the user. */
import * as Schema from "effect/Schema"
import { type Amount, formatAmount } from "@acp-lifetime/shared/quantities"

/** What a cap counts. A session has at most one cap of each unit. */
export type Unit = Amount["unit"]

/** A cap, and what has been spent since it was set, in the cap's unit. */
export interface Budget {
  readonly cap: Amount
  readonly spent: number
  /** Whether the cap has stopped the work. */
  readonly reached: boolean
}

/** Every unit. */
export const allUnits: ReadonlyArray<Unit> = ["tokens", "dollars", "milliseconds"]

type Spending = Pick<Budget, "cap" | "spent">

const Cap = Schema.Struct({ unit: Schema.Literals(allUnits), value: Schema.Finite })

/** What the backend's total for one session was, or would have been, when nothing of a cap was spent. */
const Origin = Schema.Struct({ sessionId: Schema.String, total: Schema.Finite })
export type Origin = typeof Origin.Type

const StoredCap = Schema.Struct({ cap: Cap, spent: Schema.Finite, origin: Schema.optional(Origin) })

/** The journal's record `budget`. A record with no cap says that the user lifted it, so the default does not return. */
export const StoredBudget = Schema.Union([
  Schema.Struct({ version: Schema.Literal(2), caps: Schema.Array(StoredCap) }),
  Schema.Struct({ version: Schema.Literal(1), cap: Schema.NullOr(Cap), spent: Schema.Finite }),
])

/** The caps in a record of any version. */
export const capsIn = (stored: typeof StoredBudget.Type): ReadonlyArray<typeof StoredCap.Type> => {
  if (stored.version === 2) return stored.caps
  return stored.cap ? [{ cap: stored.cap, spent: stored.spent }] : []
}

/** The word for each unit in messages, and in `/budget off WORD`. */
export const unitNames: Readonly<Record<Unit, string>> = { tokens: "tokens", dollars: "money", milliseconds: "time" }

/** What has been spent of a cap, as in "45 tokens of 40 tokens". */
export const describeSpending = ({ cap, spent }: Spending): string =>
  `${formatAmount({ unit: cap.unit, value: spent })} of ${formatAmount(cap)}`

/** Tells the user how to lift one cap. */
export const howToLift = (unit: Unit): string => `lift it with \`/budget off ${unitNames[unit]}\``

/** Says that a cap is used up, and what the user can do about it. */
export const describeUsedUp = (spending: Spending): string => {
  const { unit } = spending.cap
  return `The budget is used up: ${describeSpending(spending)}. To go on, set a new cap on ${unitNames[unit]} with \`/budget AMOUNT\`, or ${howToLift(unit)}.`
}
