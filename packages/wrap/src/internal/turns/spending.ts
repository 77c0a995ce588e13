/** Counts what the agent spends on one prompt, as soon as the agent reports it, so that a cap can stop the prompt. */
import type { SessionEvent } from "@acp-lifetime/core"
import { at, type Fields, numberAt } from "@acp-lifetime/shared/json"
import type { Habits } from "../process/habits.ts"

type Usage = SessionEvent.Usage

/** The figures of a `StepEnded`. */
export type Spent = Pick<SessionEvent.Of<"StepEnded">, "usage" | "cost" | "isUncounted" | "isLate">

const none: Usage = { input: 0, output: 0, reasoning: 0, cacheRead: 0, cacheWrite: 0 }

/** An agent that begins this many model calls with no figure for any of them is taken to give none. */
const mostSilentCalls = 3

const totalOf = (usage: Usage): number => Object.values(usage).reduce((sum, count) => sum + count)

const combine = (left: Usage, right: Usage, sign: 1 | -1): Usage => ({
  input: left.input + sign * right.input,
  output: left.output + sign * right.output,
  reasoning: left.reasoning + sign * right.reasoning,
  cacheRead: left.cacheRead + sign * right.cacheRead,
  cacheWrite: left.cacheWrite + sign * right.cacheWrite,
})

/** Reads the `usage` of a prompt's answer, or of any other value that has one in the same form. */
export const usageOf = (answer: unknown): Usage | undefined => {
  const count = (key: string): number => numberAt(answer, "usage", key) ?? 0
  if (!at(answer, "usage")) return undefined
  const [cacheRead, cacheWrite] = [count("cachedReadTokens"), count("cachedWriteTokens")]
  const [input, output] = [count("inputTokens"), count("outputTokens")]
  // Some agents count thoughts as part of the output, which shows in their total.
  const unaccounted = Math.max(0, count("totalTokens") - input - output - cacheRead - cacheWrite)
  return { input, output, reasoning: Math.min(count("thoughtTokens"), unaccounted), cacheRead, cacheWrite }
}

/** Says why the agent's figures are of no use to a cap of this unit, if that is known beforehand. */
export const whyUncounted = (habits: Habits | undefined, unit: "tokens" | "dollars"): string | undefined => {
  if (unit === "tokens") {
    if (habits?.reportsTokens !== "per prompt") return undefined
    return "This agent reports its tokens only when a prompt has ended, which is too late to keep a cap on tokens."
  }
  if (habits?.reportsCost === "per prompt") {
    return "This agent reports its cost only when a prompt has ended, which is too late to keep a cap in money."
  }
  return habits?.reportsCost === "never" ? "This agent reports no cost, so a cap in money cannot be kept." : undefined
}

/**
 * A `usage_update` gives the size of the context after a model call, and that is the total of the call's tokens. It does
 * not say which kind they were, so they count as input until the prompt's answer corrects that.
 */
export class Spending {
  readonly #habits: Habits
  readonly #report: (spent: Spent) => void
  /** The session's cost in US dollars, as far as it has been reported. */
  #cost: number
  #counted = none
  #lastSize: number | undefined
  /** The size that the agent gave at the start of the call that is under way, if it reports twice for each call. */
  #sizeAtStart: number | undefined
  #hasOutputSinceReport = false
  #hasReportedZero = false
  #hasReportedCost = false
  /** A guess at the number of model calls: output that follows the end of a tool call is taken to begin another. */
  #calls = 0
  #isBetweenCalls = true

  constructor(habits: Habits, cost: number, report: (spent: Spent) => void) {
    this.#habits = habits
    this.#cost = cost
    this.#report = report
  }

  /** Notes that the model has written text or called a tool. */
  onOutput(): void {
    this.#hasOutputSinceReport = true
    if (!this.#isBetweenCalls) return
    this.#isBetweenCalls = false
    if (++this.#calls === mostSilentCalls && this.#givesNoFigures()) this.#report({ isUncounted: true })
  }

  /** Notes that the last open tool call has ended. */
  onToolsEnded(): void {
    this.#isBetweenCalls = true
  }

  /** Counts a `usage_update`. `cost` is the session's cost after it. */
  onUsageUpdate(update: Fields, cost: number): void {
    const size = numberAt(update, "used")
    const tokens = size === undefined ? 0 : this.#newTokens(size)
    this.#hasReportedZero ||= size === 0
    this.#count({ ...none, input: tokens }, cost)
  }

  /** Counts the exact figures of one model call. */
  onCall(usage: Usage): void {
    this.#hasReportedZero ||= totalOf(usage) === 0
    this.#count(usage, this.#cost)
  }

  /**
   * Returns what is left to report at the end of the prompt, so that all reports add up to the `usage` of its answer. The
   * answer to a prompt that was cut short may leave out a call, and is then ignored.
   */
  rest(answered: Usage | undefined, { isWhole, isCommand }: { isWhole: boolean; isCommand: boolean }): Spent {
    const total = totalOf(answered ?? none)
    if (answered && total > 0 && (isWhole || total >= totalOf(this.#counted))) {
      const usage = combine(answered, this.#counted, -1)
      // A cost of zero says that these tokens have been paid for in an earlier report.
      const paid = this.#hasReportedCost && { cost: 0 }
      return Object.values(usage).some((count) => count !== 0) ? { usage, ...paid, isLate: true } : {}
    }
    // An agent may answer a command without calling the model.
    return isWhole && !isCommand && this.#calls > 0 && this.#givesNoFigures() ? { isUncounted: true, isLate: true } : {}
  }

  #givesNoFigures(): boolean {
    const { reportsTokens = "per prompt" } = this.#habits
    return totalOf(this.#counted) === 0 && (reportsTokens === "per prompt" || this.#hasReportedZero)
  }

  /** The tokens that a report of this size adds to those that have been counted. */
  #newTokens(size: number): number {
    const { reportsTokens } = this.#habits
    if (reportsTokens === "per prompt") return 0
    if (reportsTokens === undefined) return size
    if (size === this.#lastSize && !this.#hasOutputSinceReport) return 0
    const sizeAtStart = this.#hasOutputSinceReport ? this.#sizeAtStart : undefined
    this.#sizeAtStart = reportsTokens === "twice per call" && sizeAtStart === undefined ? size : undefined
    this.#lastSize = size
    this.#hasOutputSinceReport = false
    return Math.max(0, size - (sizeAtStart ?? 0))
  }

  #count(usage: Usage, costSoFar: number): void {
    const cost = costSoFar - this.#cost
    const hasTokens = totalOf(usage) > 0
    this.#cost = costSoFar
    this.#hasReportedCost ||= cost > 0
    this.#counted = combine(this.#counted, usage, 1)
    if (hasTokens || cost > 0) this.#report({ ...(hasTokens && { usage }), ...(cost > 0 && { cost }) })
  }
}
