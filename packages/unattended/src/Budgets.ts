/**
 * Caps on the tokens, money and time that a session spends, and the command `/budget`. A session can have one cap of each
 * unit, which counts its turns, wakes and subagents. The first cap to be reached cancels the work, background work
 * included, and new turns are refused until that cap is replaced or lifted. A fork starts with what is left of each cap.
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
import type * as Result from "effect/Result"
import { BackendError, BackendUsage, type SessionInfo } from "@acp-lifetime/core/Backend"
import type { CommandExecutor } from "@acp-lifetime/core/CommandExecutor"
import { History } from "@acp-lifetime/core/History"
import { backendService } from "./internal/backendService.ts"
import { budgetUpdates, makeSessionBudget, noPrice, type Totals, totalTokens } from "./internal/budget.ts"
import { respondToBudget } from "./internal/budgetCommand.ts"
import { allUnits, type Budget, StoredBudget, type Unit } from "./internal/caps.ts"
import { registerResponding } from "./internal/commands.ts"
import { followStored } from "./internal/follow.ts"
import { type Amount, parseAmount } from "@acp-lifetime/shared/quantities"
import { Journal, type JournalError } from "@acp-lifetime/core/Journal"
import { Limits, within } from "@acp-lifetime/core/Limits"
import { Loops } from "./Loops.ts"
import type { Usage } from "@acp-lifetime/core/SessionEvent"
import type { InterruptionIntent } from "@acp-lifetime/core/InterruptionIntent"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import { BudgetInForce, JobIsChecking } from "./internal/rounds.ts"
import { shareWithSiblings, sibling } from "./internal/siblings.ts"
import { type CapsHook, type Observed, Sessions } from "@acp-lifetime/core/Sessions"
import type { Refused } from "@acp-lifetime/core/Turn"

export type { Amount, Budget }

/** Reads an amount as people type it, such as `50K Tokens`, `$0.50` or `1h30m`. A failure is a message for the user. */
export const parse: (text: string) => Result.Result<Amount, string> = parseAmount

/** One cap, several of different units, or none. Of two caps of one unit, the later counts. */
export type Caps = Amount | ReadonlyArray<Amount> | undefined

/** The settings of `layer`. */
export interface Options {
  /** The caps with which each session starts. */
  readonly default?: Caps
  /** The cost of a model call in US dollars, for a backend that reports none. */
  readonly price?: ((usage: Usage) => number) | undefined
}

type Change = Effect.Effect<void, Refused | BackendError | JournalError>

/**
 * The budgets of the sessions that have a runtime. A call for any other session is refused as `closed`. A cap for which the
 * backend has no figures, such as one in money on a model with no price, fails as `invalid` and changes nothing. After a
 * `JournalError` a change holds, but a restart may undo it.
 */
export class Budgets extends Context.Service<
  Budgets,
  {
    /** Returns the cap of which the largest share is spent. If a cap has stopped the work, the result is such a cap. */
    readonly get: (sessionId: string) => Effect.Effect<Budget | undefined, Refused>
    /** All of the session's caps. */
    readonly list: (sessionId: string) => Effect.Effect<ReadonlyArray<Budget>, Refused>
    /** Replaces all of the session's caps with these, which count from now on. `undefined` lifts them all. */
    readonly set: (sessionId: string, caps: Caps) => Change
    /** Sets the cap of one unit, which counts from now on. The caps of other units stay as they are. */
    readonly add: (sessionId: string, cap: Amount) => Change
    /** Gives these caps to a session that has never had any, as `Options.default` does for all sessions. */
    readonly setDefault: (sessionId: string, caps: Caps) => Change
    /** Lifts the cap of one unit. */
    readonly lift: (sessionId: string, unit: Amount["unit"]) => Change
  }
>()("acp-lifetime/Budgets") {}

const recordName = "budget"

const notAnAmount = 'A cap needs a value above 0, and the unit "tokens", "dollars" or "milliseconds".'

const listOf = (caps: Caps): ReadonlyArray<Amount> => [caps ?? []].flat()

const shareSpent = ({ cap, spent, reached }: Budget): number => (reached ? 1 : spent / cap.value)

const make = Effect.fnUntraced(function* ({ default: defaults, price }: Options) {
  const backendUsage = yield* backendService(BackendUsage)
  const loops = yield* sibling(Loops)
  const isChecking = yield* sibling(JobIsChecking)
  const history = yield* History
  const journal = yield* Journal
  const call = within((yield* Limits).callDeadline, "say what the model costs")

  const whyUnenforceable = Effect.fnUntraced(function* (
    { info: session, services }: Pick<Observed, "info" | "services">,
    unit: Unit,
  ) {
    if (unit === "milliseconds") return undefined
    const usage = backendUsage.find(services)
    // With a `price`, the cost is worked out from the tokens.
    const needed = price ? "tokens" : unit
    const reason = usage?.whyUncounted && (yield* call(usage.whyUncounted(session, needed)))
    if (reason !== undefined || needed === "tokens") return reason
    return usage && (yield* call(usage.read(session))).priced ? undefined : noPrice
  })

  /** If the backend cannot say now, a later reading makes up for it. */
  const totalsOf = ({ info, services }: Observed): Effect.Effect<Totals> =>
    Effect.suspend(() => backendUsage.find(services)?.read(info) ?? Effect.undefined).pipe(
      call,
      Effect.map((read) => (read ? { tokens: read.usage && totalTokens(read.usage), dollars: read.cost } : {})),
      Effect.orElseSucceed(() => ({})),
    )

  const hasLoops = ({ id }: SessionInfo): Effect.Effect<boolean> =>
    Effect.suspend(() => loops()?.list(id) ?? Effect.succeed([])).pipe(
      Effect.match({ onFailure: () => false, onSuccess: ({ length }) => length > 0 }),
    )

  const defaultCaps = listOf(defaults)
  const options = {
    name: recordName,
    schema: StoredBudget,
    only: budgetUpdates,
    isAlwaysNeeded: defaultCaps.length > 0,
  }
  const find = yield* followStored(options, (session, record) =>
    makeSessionBudget(session, {
      record,
      defaultCaps,
      price,
      totals: totalsOf(session),
      whyUnenforceable: (unit) => whyUnenforceable(session, unit),
      isBetweenRounds: Effect.map(hasLoops(session.info), (has) => has || (isChecking()?.(session.info.id) ?? false)),
    }),
  )

  /** Copies the record unchanged. If a session's caps cannot be read, new work is then refused in its fork too. */
  const copyCaps = Effect.fnUntraced(
    function* (sourceId: string, fork: SessionInfo) {
      const open = yield* Effect.option(find(sourceId))
      if (Option.isSome(open)) yield* open.value.flush
      const record = yield* journal.read(sourceId, recordName)
      if (record !== undefined) yield* journal.write(fork.id, recordName, record)
    },
    Effect.mapError(
      ({ message }) =>
        new BackendError({ reason: "failed", message: `The fork could not be given its source's budget. ${message}` }),
    ),
  )
  yield* history.onFork(copyCaps)

  const storeFirstCaps: CapsHook = Effect.fnUntraced(function* (info, caps, services) {
    for (const cap of caps) {
      const isAmount = allUnits.includes(cap.unit) && Number.isFinite(cap.value) && cap.value > 0
      const message = isAmount ? yield* whyUnenforceable({ info, services }, cap.unit) : notAnAmount
      const remedy = isAmount ? ` Cap ${cap.unit === "dollars" ? "tokens or time" : "time"} instead.` : ""
      if (message !== undefined) return yield* new BackendError({ reason: "invalid", message: message + remedy })
    }
    const origin = { sessionId: info.id, total: 0 }
    const byUnit = new Map([...defaultCaps, ...caps].map((cap) => [cap.unit, { cap, spent: 0, origin }]))
    const record: typeof StoredBudget.Type = { version: 2, caps: [...byUnit.values()] }
    yield* journal.write(info.id, recordName, record).pipe(
      Effect.onError(() => Effect.ignore(journal.write(info.id, recordName, undefined))),
      Effect.mapError(
        ({ message }) => new BackendError({ reason: "failed", message: `The caps could not be stored. ${message}` }),
      ),
    )
  })
  yield* (yield* Sessions).onCaps(storeFirstCaps)
  yield* shareWithSiblings(BudgetInForce, (sessionId) => Effect.ignore(find(sessionId)))

  yield* registerResponding({
    name: "budget",
    description: "Cap the tokens, money or time that this session spends from now on",
    hint: "200k tokens | $2 | 30m | off",
    respond: ({ sessionId, text }) => Effect.flatMap(find(sessionId), (budget) => respondToBudget(budget, text)),
  })

  const list = (sessionId: string): Effect.Effect<ReadonlyArray<Budget>, Refused> =>
    Effect.map(find(sessionId), (budget) => budget.list())
  const change = (sessionId: string, lift: ReadonlyArray<Unit>, caps: Caps): Change =>
    Effect.flatMap(find(sessionId), (budget) => budget.change(lift, listOf(caps)))
  return yield* shareWithSiblings(Budgets, {
    list,
    get: (sessionId) => Effect.map(list(sessionId), (all) => all.toSorted((a, b) => shareSpent(b) - shareSpent(a))[0]),
    set: (sessionId, caps) => change(sessionId, allUnits, caps),
    add: (sessionId, cap) => change(sessionId, [], cap),
    setDefault: Effect.fnUntraced(function* (sessionId, caps) {
      // A record that cannot be read blocks the session's work, with a message that says what to do.
      const stored = yield* Effect.orElseSucceed(journal.read(sessionId, recordName), () => null)
      if (stored === undefined) yield* (yield* find(sessionId)).setDefault(listOf(caps))
    }),
    lift: (sessionId, unit) => change(sessionId, [unit], undefined),
  })
})

/** Provides `Budgets`, and registers `/budget`. If the host has `Loops`, the time between rounds counts as spent. */
export const layer = (
  options: Options = {},
): Layer.Layer<Budgets, never, Sessions | History | Journal | CommandExecutor | InterruptionIntent> =>
  Layer.effect(Budgets, make(options)).pipe(tiedTo(Sessions))
