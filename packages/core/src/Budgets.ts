/**
 * A cap on what a session spends, and the command `/budget`. It counts the session's turns, wakes and subagents. At the
 * cap it cancels the work, background work included, and refuses new turns until the cap is replaced or lifted.
 *
 * @example
 * ```ts
 * import { Budgets } from "acp-lifetime"
 *
 * const twoDollarsEach = Budgets.layer({ default: { unit: "dollars", value: 2 } })
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import { type BackendError, BackendUsage, type SessionInfo } from "./Backend.ts"
import type { CommandExecutor, Invocation } from "./CommandExecutor.ts"
import { within } from "./internal/calls.ts"
import {
  type Budget,
  budgetUpdates,
  describeSpending,
  howToGoOn,
  makeSessionBudget,
  StoredBudget,
} from "./internal/unattended/budget.ts"
import { registerResponding } from "./internal/unattended/commands.ts"
import { followStored } from "./internal/unattended/follow.ts"
import { type Amount, formatAmount, parseAmount } from "./internal/unattended/quantities.ts"
import type { Journal, JournalError } from "./Journal.ts"
import { Limits } from "./Limits.ts"
import { Loops } from "./Loops.ts"
import type { Usage } from "./SessionEvent.ts"
import type { Sessions } from "./Sessions.ts"
import type { Refused } from "./Turn.ts"

export type { Amount, Budget }

/** Reads an amount as people type it, such as `50K Tokens`, `$0.50` or `1h30m`. A failure is a message for the user. */
export const parse: (text: string) => Result.Result<Amount, string> = parseAmount

/** The settings of `layer`. */
export interface Options {
  /** The cap of each session in which the user has set none. */
  readonly default?: Amount | undefined
  /** The cost of a model call in US dollars, for a backend that reports none. */
  readonly price?: ((usage: Usage) => number) | undefined
}

/** The budgets of the sessions that have a runtime. A call for any other session is refused as `closed`. */
export class Budgets extends Context.Service<
  Budgets,
  {
    readonly get: (sessionId: string) => Effect.Effect<Budget | undefined, Refused>
    /**
     * Caps what the session spends from now on, or with `undefined` lifts the cap. A cap in money is `invalid` if the
     * model has no price. After a `JournalError` the change holds, but a restart may undo it.
     */
    readonly set: (
      sessionId: string,
      cap: Amount | undefined,
    ) => Effect.Effect<void, Refused | BackendError | JournalError>
  }
>()("acp-lifetime/Budgets") {}

const respond = Effect.fnUntraced(function* (budgets: Budgets["Service"], { sessionId, text }: Invocation) {
  const before = yield* budgets.get(sessionId)
  if (text.trim() === "") {
    if (!before) return "No budget is set. Set one as in `/budget 200k tokens`, `/budget $2` or `/budget 30m`."
    return `Budget: ${describeSpending(before)} spent.${before.reached ? ` ${howToGoOn}` : ""}`
  }
  const cap = /^(off|none|clear)$/i.test(text.trim()) ? Result.succeed(undefined) : parseAmount(text)
  if (Result.isFailure(cap)) return `The budget was not changed. ${cap.failure}`
  const replaced = before ? ` It replaces the cap of ${formatAmount(before.cap)}.` : ""
  const done = cap.success ? `The budget is ${formatAmount(cap.success)} from now on.${replaced}` : "The budget is off."
  return yield* Effect.match(budgets.set(sessionId, cap.success), {
    onSuccess: () => done,
    onFailure: ({ _tag, message }) =>
      _tag === "JournalError"
        ? `${done} A restart may undo that. ${message}`
        : `The budget was not changed. ${message}`,
  })
})

const make = Effect.fnUntraced(function* ({ default: defaultCap, price }: Options) {
  const usage = Option.getOrUndefined(yield* Effect.serviceOption(BackendUsage))
  const loops = Option.getOrUndefined(yield* Effect.serviceOption(Loops))
  const call = within((yield* Limits).callDeadline, "say what the model costs")

  const isPriced = (session: SessionInfo): Effect.Effect<boolean, BackendError> =>
    price || !usage
      ? Effect.succeed(price !== undefined)
      : Effect.map(call(Effect.suspend(() => usage.read(session))), ({ priced = false }) => priced)

  const hasLoops = ({ id }: SessionInfo): Effect.Effect<boolean> =>
    loops
      ? Effect.match(loops.list(id), { onFailure: () => false, onSuccess: ({ length }) => length > 0 })
      : Effect.succeed(false)

  const options = {
    name: "budget",
    schema: StoredBudget,
    only: budgetUpdates,
    isAlwaysNeeded: defaultCap !== undefined,
  }
  const find = yield* followStored(options, (session, record) =>
    makeSessionBudget(session, {
      record,
      defaultCap,
      price,
      isPriced: isPriced(session.info),
      hasLoops: hasLoops(session.info),
    }),
  )
  const budgets = Budgets.of({
    get: (sessionId) => Effect.flatMap(find(sessionId), ({ get }) => get),
    set: (sessionId, cap) => Effect.flatMap(find(sessionId), ({ set }) => set(cap)),
  })
  yield* registerResponding(find, {
    name: "budget",
    description: "Cap the tokens, money or time that this session spends from now on",
    hint: "200k tokens | $2 | 30m | off",
    respond: (invocation) => respond(budgets, invocation),
  })
  return budgets
})

/** Provides `Budgets`, and registers `/budget`. If `Loops` is beneath it, the time between rounds counts as spent. */
export const layer = (options: Options = {}): Layer.Layer<Budgets, never, Sessions | Journal | CommandExecutor> =>
  Layer.effect(Budgets, make(options))
