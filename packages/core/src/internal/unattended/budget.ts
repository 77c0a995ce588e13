/** The budget of one session: it counts what is spent, stops the work at the cap, and then keeps new work out. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { BackendError } from "../../Backend.ts"
import type { JournalError } from "../../Journal.ts"
import type { Of, Usage } from "../../SessionEvent.ts"
import type { Observed } from "../../Sessions.ts"
import type { Update } from "../../Turn.ts"
import { subagentUpdates, trackSubagents } from "../subagents.ts"
import type { Follower } from "./follow.ts"
import { type Amount, formatAmount } from "./quantities.ts"
import type { JournalRecord } from "./record.ts"
import { makeChanges } from "./rounds.ts"

/** A cap, and what has been spent since it was set, in the cap's unit. */
export interface Budget {
  readonly cap: Amount
  readonly spent: number
  /** Whether the cap has stopped the work. */
  readonly reached: boolean
}

/** The journal's record `budget`. A `cap` of `null` is one that the user lifted, so that the default does not return. */
export const StoredBudget = Schema.Struct({
  version: Schema.Literal(1),
  cap: Schema.NullOr(
    Schema.Struct({ unit: Schema.Literals(["tokens", "dollars", "milliseconds"]), value: Schema.Finite }),
  ),
  spent: Schema.Finite,
})

/** What a session's budget is controlled with. */
export interface SessionBudget extends Follower {
  readonly get: Effect.Effect<Budget | undefined>
  readonly set: (cap: Amount | undefined) => Effect.Effect<void, BackendError | JournalError>
}

/** What a budget needs to know from outside. */
export interface Surroundings {
  readonly record: JournalRecord<typeof StoredBudget.Type>
  readonly defaultCap: Amount | undefined
  /** Whether the session's model has a price. */
  readonly isPriced: Effect.Effect<boolean, BackendError>
  /** The cost of a model call for which the backend reports none. */
  readonly price: ((usage: Usage) => number) | undefined
  readonly hasLoops: Effect.Effect<boolean>
}

/** A cap that is in force. */
interface Meter {
  readonly cap: Amount
  spent: number
  /** For a cap on time, the monotonic time since which the session has worked without that being added to `spent`. */
  workingSince?: number | undefined
}

/** All tokens of a model call, as ACP's `totalTokens` counts them. */
export const totalTokens = (usage: Usage | undefined): number =>
  usage ? usage.input + usage.output + usage.reasoning + usage.cacheRead + usage.cacheWrite : 0

/** What has been spent of a cap, as in "45 tokens of 40 tokens". */
export const describeSpending = ({ cap, spent }: Pick<Budget, "cap" | "spent">): string =>
  `${formatAmount({ unit: cap.unit, value: spent })} of ${formatAmount(cap)}`

/** What the user can do once a cap is in the way. */
export const howToGoOn = "To go on, set a new cap with `/budget AMOUNT`, or lift it with `/budget off`."

const noPrice = "This session's model has no price, so a cap in money cannot be kept."

// A sum of decimal fractions can fall short of the cap by a rounding error.
const isReached = ({ cap, spent }: Meter): boolean => spent >= cap.value - 1e-9

const monotonicMillis = Effect.map(Clock.monotonicTimeNanos, (nanos) => Number(nanos) / 1e6)

/** Time that has been spent is stored at least this often, which bounds what a crash forgets. */
const storeTimeEvery = 30_000

/** The kinds of update that a budget reads. A loop that ends while the session is idle says so in a `Remark`. */
export const budgetUpdates = [
  ...subagentUpdates,
  "TurnStarted",
  "TurnEnded",
  "Remark",
  "OptionsChanged",
  "CatalogChanged",
] as const

/** Takes up the budget that the journal holds, or else the default, and keeps it until the scope closes. */
export const makeSessionBudget = Effect.fnUntraced(function* (
  session: Observed,
  { record, defaultCap, isPriced, price, hasLoops }: Surroundings,
): Effect.fn.Return<SessionBudget, never, Scope.Scope> {
  const fork = Effect.forkIn(yield* Effect.scope, { startImmediately: true })
  const activity = yield* makeChanges
  // The session's own set may be ahead of the updates that the budget has read, so the budget keeps a copy.
  const subagents = new Set(session.subagents)
  let meter: Meter | undefined
  /** Why the cap cannot be kept. No work starts meanwhile, since the user counts on the cap. */
  let unenforceable: string | undefined
  let toldOfUnpricedSubagent = false
  let isDeleted = false

  const save = record.write(() =>
    isDeleted ? undefined : { version: 1, cap: meter?.cap ?? null, spent: meter?.spent ?? 0 },
  )
  const saveLater = Effect.asVoid(fork(Effect.ignore(save, { log: "Warn" })))
  const forget = Effect.andThen(
    Effect.sync(() => (isDeleted = true)),
    saveLater,
  )

  // The stopwatch adds its last stretch of time as the scope closes, when a forked write would no longer start.
  yield* Effect.addFinalizer(() => (meter?.spent ? Effect.ignore(save, { log: "Warn" }) : Effect.void))
  const stopwatch = yield* FiberHandle.make()

  const obstacle = (): string | undefined => {
    if (meter && isReached(meter)) return `The budget is used up: ${describeSpending(meter)}. ${howToGoOn}`
    return unenforceable && `${unenforceable} ${howToGoOn}`
  }

  const stopWork = Effect.gen(function* () {
    yield* session.remark(`The work was stopped. ${obstacle()}`)
    yield* fork(session.stop("cancel", { background: true }))
  })

  const spend = Effect.fnUntraced(function* (current: Meter, amount: number) {
    const wasReached = isReached(current)
    current.spent += amount
    if (!wasReached && isReached(current)) yield* stopWork
    yield* saveLater
  })

  const isWorking = Effect.gen(function* () {
    return (yield* session.state)._tag !== "Idle" || subagents.size > 0 || (yield* hasLoops)
  })

  const countTime = Effect.fnUntraced(function* (current: Meter) {
    while (!isReached(current)) {
      const changed = yield* activity.next
      if (!(yield* isWorking)) {
        yield* changed
        continue
      }
      const since = (current.workingSince = yield* monotonicMillis)
      const stop = Effect.flatMap(monotonicMillis, (now) => {
        current.workingSince = undefined
        return meter === current ? spend(current, now - since) : Effect.void
      })
      const longest = Math.min(Math.ceil(current.cap.value - current.spent), storeTimeEvery)
      yield* Effect.ensuring(Effect.timeoutOption(changed, longest), stop)
    }
  })

  const install = (next: Meter | undefined): Effect.Effect<void> =>
    Effect.suspend(() => {
      meter = next
      unenforceable = undefined
      return Effect.asVoid(
        FiberHandle.run(stopwatch, next?.cap.unit === "milliseconds" ? countTime(next) : Effect.void),
      )
    })

  /** If the backend cannot say, the first step shows whether it has a cost. */
  const checkPrice = Effect.gen(function* () {
    const current = meter
    if (current?.cap.unit !== "dollars") return
    const priced = yield* Effect.orElseSucceed(isPriced, () => true)
    if (meter === current) unenforceable = priced ? undefined : noPrice
  })

  const countCall = Effect.fnUntraced(function* (call: Of<"StepEnded" | "CompactionEnded">) {
    const tokens = totalTokens(call.usage)
    if (!meter || meter.cap.unit === "milliseconds") return
    if (meter.cap.unit === "tokens") return yield* spend(meter, tokens)
    const cost = call.cost || (call.usage && price?.(call.usage))
    if (cost) return yield* spend(meter, cost)
    if (tokens === 0 || price || call._tag !== "StepEnded") return
    if (call.sessionId === session.info.id) {
      unenforceable = noPrice
      yield* stopWork
    } else if (!toldOfUnpricedSubagent) {
      toldOfUnpricedSubagent = true
      yield* session.remark("A subagent's model has no price, so the budget does not count it.")
    }
  })

  /** The guard keeps this host's turns out. A wake or a subagent starts in the backend, and has to be stopped. */
  const onWorkStarted = Effect.gen(function* () {
    if (obstacle() !== undefined && (yield* session.state)._tag !== "Stopping") yield* stopWork
    yield* activity.notify
  })

  const onUpdate = (update: Update): Effect.Effect<void> => {
    const subagentsBefore = subagents.size
    trackSubagents(session.info.id, subagents, update)
    switch (update._tag) {
      case "TurnStarted":
        return onWorkStarted
      case "CycleStarted":
      case "StepStarted":
        return subagents.size > subagentsBefore ? onWorkStarted : Effect.void
      case "OptionsChanged":
        // The user may have chosen a model with a price, and their next prompt must not be refused while that is read.
        if (unenforceable === noPrice && update.sessionId === session.info.id) unenforceable = undefined
        return Effect.asVoid(fork(checkPrice))
      case "CatalogChanged":
        return Effect.asVoid(fork(checkPrice))
      case "SessionDeleted":
        return update.sessionId === session.info.id ? forget : activity.notify
      default:
        return activity.notify
    }
  }

  yield* session.supervise({
    blocks: obstacle,
    onModelCall: countCall,
    onStop: (intent) => (intent === "delete" ? forget : Effect.void),
  })
  yield* Effect.matchEffect(record.read, {
    onFailure: ({ message }) => Effect.sync(() => (unenforceable = `This session's budget is unknown. ${message}`)),
    onSuccess: (stored) => {
      const cap = stored ? stored.cap : defaultCap
      return cap ? Effect.andThen(install({ cap, spent: stored?.spent ?? 0 }), checkPrice) : Effect.void
    },
  })
  if (subagents.size > 0) yield* onWorkStarted

  return {
    session,
    onUpdate,
    get: Effect.map(monotonicMillis, (now) => {
      if (!meter) return undefined
      return { cap: meter.cap, spent: meter.spent + now - (meter.workingSince ?? now), reached: isReached(meter) }
    }),
    set: Effect.fnUntraced(function* (cap) {
      if (cap?.unit === "dollars" && !(yield* isPriced)) {
        return yield* new BackendError({ reason: "invalid", message: `${noPrice} Cap its tokens or its time instead.` })
      }
      yield* install(cap && { cap, spent: 0 })
      yield* save
    }),
  }
})
