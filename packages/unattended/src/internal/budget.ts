/** The budget of one session: it counts what is spent, stops the work at the first cap, and then keeps new work out. */
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import { BackendError } from "@acp-lifetime/core/Backend"
import type { JournalError } from "@acp-lifetime/core/Journal"
import type { Failure, Of, Usage } from "@acp-lifetime/core/SessionEvent"
import type { Observed } from "@acp-lifetime/core/Sessions"
import type { Update } from "@acp-lifetime/core/Turn"
import * as WallClock from "@acp-lifetime/core/WallClock"
import { subagentUpdates, trackSubagents } from "@acp-lifetime/shared/subagents"
import { type Budget, capsIn, describeUsedUp, howToLift, type Origin, type StoredBudget, type Unit } from "./caps.ts"
import { type Follower, onEveryStop, type SetUpServices } from "./follow.ts"
import type { Amount } from "@acp-lifetime/shared/quantities"
import type { JournalRecord } from "./record.ts"
import { makeChanges } from "./rounds.ts"

/** What a session's budget is controlled with. */
export interface SessionBudget extends Follower {
  readonly list: () => ReadonlyArray<Budget>
  /** Lifts the caps of the units in `lift`, and then sets `caps`. Nothing changes if one of those cannot be kept. */
  readonly change: (
    lift: ReadonlyArray<Unit>,
    caps: ReadonlyArray<Amount>,
  ) => Effect.Effect<void, BackendError | JournalError>
  /** Sets caps as default ones are set: a cap that cannot be kept blocks the work, and is not refused. */
  readonly setDefault: (caps: ReadonlyArray<Amount>) => Effect.Effect<void, JournalError>
  /** Brings the journal up to date with what has been spent. */
  readonly flush: Effect.Effect<void, JournalError>
}

/** An amount for some of the units. */
export type Totals = { readonly [Key in Unit]?: number | undefined }

/** What a budget needs to know from outside. */
export interface Surroundings {
  readonly record: JournalRecord<typeof StoredBudget.Type>
  readonly defaultCaps: ReadonlyArray<Amount>
  /** Gives the reason for which a cap of this unit cannot be kept in the session, if there is one. */
  readonly whyUnenforceable: (unit: Unit) => Effect.Effect<string | undefined, BackendError>
  /** The cost of a model call for which the backend reports none. */
  readonly price: ((usage: Usage) => number) | undefined
  /** All that the backend knows the session to have spent, in each unit for which it has a figure. */
  readonly totals: Effect.Effect<Totals>
  /** Whether a loop waits for its next round, or a job's check runs. */
  readonly isBetweenRounds: Effect.Effect<boolean>
}

/** A cap that is in force. */
interface Meter {
  readonly cap: Amount
  spent: number
  origin?: Origin | undefined
  /** For a cap on time, this returns the working time that has not been added to `spent` yet. */
  stopwatch?: (() => number) | undefined
  /** Why the cap cannot be kept. No work starts meanwhile, since the user counts on the cap. */
  unenforceable?: string | undefined
}

/** All tokens of a model call, as ACP's `totalTokens` counts them. */
export const totalTokens = (usage: Usage | undefined): number =>
  usage ? usage.input + usage.output + usage.reasoning + usage.cacheRead + usage.cacheWrite : 0

/** Why a cap in money cannot be kept on a model with no price. */
export const noPrice = "This session's model has no price, so a cap in money cannot be kept."

const noFigures = "No tokens were reported for this session's model calls, so its cap cannot be kept."

// A sum of decimal fractions can fall short of the cap by a rounding error.
const isReached = ({ cap, spent }: Pick<Meter, "cap" | "spent">): boolean => spent >= cap.value - 1e-9

const unspent = (caps: ReadonlyArray<Amount>): ReadonlyArray<Meter> => caps.map((cap) => ({ cap, spent: 0 }))

const budgetOf = ({ cap, spent: counted, stopwatch }: Meter): Budget => {
  const spent = counted + (stopwatch?.() ?? 0)
  return { cap, spent, reached: isReached({ cap, spent }) }
}

/** Time that has been spent is stored at least this often, which bounds what a crash forgets. */
const storeTimeEvery = 30_000

/** The kinds of update that a budget reads. A loop that ends while the session is idle says so in a `Remark`. */
export const budgetUpdates = [
  ...subagentUpdates,
  "TurnStarted",
  "TurnEnded",
  "PauseChanged",
  "Remark",
  "OptionsChanged",
  "CatalogChanged",
] as const

/** Enforces the caps that are in the journal, or else the default caps, until the scope closes. */
export const makeSessionBudget = Effect.fnUntraced(function* (
  session: Observed,
  { record, defaultCaps, whyUnenforceable, price, totals, isBetweenRounds }: Surroundings,
): Effect.fn.Return<SessionBudget, never, SetUpServices> {
  const fork = Effect.forkIn(yield* Effect.scope, { startImmediately: true })
  const activity = yield* makeChanges
  // The session's own set may be ahead of the updates that the budget has read, so the budget keeps a copy.
  const subagents = new Set(session.subagents)
  const meters = new Map<Unit, Meter>()
  /** Set while the stored caps are unknown. No work starts meanwhile. */
  let unreadable: string | undefined
  let toldOfUnpricedSubagent = false
  let isDeleted = false
  /** How many model calls have been reported. */
  let calls = 0

  const list = (): ReadonlyArray<Budget> => [...meters.values()].map(budgetOf)
  const current = (): typeof StoredBudget.Type | undefined =>
    isDeleted
      ? undefined
      : {
          version: 2,
          caps: [...meters.values()].map((meter) => ({
            cap: meter.cap,
            spent: budgetOf(meter).spent,
            origin: meter.origin,
          })),
        }
  const save = record.write(current)
  // Spending is counted at every step, and reaches the disk with the session's next flush.
  const saveLater = Effect.asVoid(fork(Effect.ignore(record.write(current, { flush: false }), { log: "Warn" })))
  const flush = Effect.suspend(() => (list().some(({ spent }) => spent > 0) ? save : Effect.void))
  const forget = Effect.andThen(
    Effect.sync(() => (isDeleted = true)),
    saveLater,
  )

  // The timekeeper adds its last stretch of time as the scope closes, when a forked write would no longer start.
  yield* Effect.addFinalizer(() => Effect.ignore(flush, { log: "Warn" }))
  const timekeeper = yield* FiberHandle.make()

  const obstacle = (): string | undefined => {
    const usedUp = list().find(({ reached }) => reached)
    if (usedUp) return describeUsedUp(usedUp)
    const broken = [...meters.values()].find(({ unenforceable }) => unenforceable !== undefined)
    return broken ? `${broken.unenforceable} To go on, ${howToLift(broken.cap.unit)}.` : unreadable
  }

  /** The cause that the stopped turn's outcome gets. */
  const causeOfStop = (): Failure => {
    const usedUp = list().find(({ reached }) => reached)
    if (!usedUp) return { code: "budget", message: "The session's budget cannot be kept." }
    return {
      code: usedUp.cap.unit === "tokens" ? "output-limit" : "budget",
      message: "The session's budget is used up.",
    }
  }

  const stopWork = Effect.fnUntraced(function* (opening = "The work was stopped.") {
    yield* session.remark(`${opening} ${obstacle()}`)
    yield* fork(session.stop("cancel", { background: true, cause: causeOfStop() }))
  })

  /** An amount below zero corrects an earlier one. It never reopens a cap that has stopped the work. */
  const add = (meter: Meter, amount: number): void => {
    meter.spent = Math.max(meter.spent + amount, isReached(meter) ? meter.spent : 0)
  }

  /** Runs `count`, which changes the meters. If a cap then blocks the session, the work is stopped once. */
  const spend = Effect.fnUntraced(function* (count: () => void, opening?: string) {
    const isBlocked = (): boolean => [...meters.values()].some((meter) => isReached(meter) || meter.unenforceable)
    const wasBlocked = isBlocked()
    count()
    if (!wasBlocked && isBlocked()) yield* stopWork(opening)
    yield* saveLater
  })

  const totalsFor = (caps: Iterable<Pick<Meter, "cap">>): Effect.Effect<Totals> =>
    [...caps].some(({ cap }) => cap.unit !== "milliseconds") ? totals : Effect.succeed({})

  /** Adds what the backend's total has beyond the calls that were counted here: a title, or work in another program. */
  const catchUp = (meter: Meter, { [meter.cap.unit]: total }: Totals): Meter => {
    if (total === undefined) return meter
    const sessionId = session.info.id
    // A fork has its source's record, but totals of its own.
    const spent = meter.origin?.sessionId === sessionId ? total - meter.origin.total : -1
    if (spent >= meter.spent) meter.spent = spent
    else meter.origin = { sessionId, total: total - meter.spent }
    return meter
  }

  /** While work runs, the totals may have a call that is still to be reported here, and would be counted twice. */
  const catchUpAtRest = Effect.gen(function* () {
    const [before, callsBefore] = [[...meters.values()], calls]
    const found = yield* totalsFor(before)
    const isAtRest = (yield* session.state)._tag === "Idle" && subagents.size === 0 && calls === callsBefore
    if (!isAtRest || Object.keys(found).length === 0) return
    yield* spend(() => before.forEach((meter) => catchUp(meter, found)), "Nothing more will run.")
  })

  const isWorking = Effect.gen(function* () {
    const { _tag } = yield* session.state
    return subagents.size > 0 || (_tag !== "Paused" && (_tag !== "Idle" || (yield* isBetweenRounds)))
  })

  const countTime = Effect.fnUntraced(function* (meter: Meter) {
    while (!isReached(meter)) {
      const changed = yield* activity.next
      if (!(yield* isWorking)) {
        yield* changed
        continue
      }
      const elapsed = (meter.stopwatch = yield* WallClock.stopwatch)
      const countStretch = Effect.suspend(() => {
        meter.stopwatch = undefined
        return meters.get("milliseconds") === meter ? spend(() => add(meter, elapsed())) : Effect.void
      })
      const longest = Math.min(Math.ceil(meter.cap.value - meter.spent), storeTimeEvery)
      yield* Effect.ensuring(Effect.timeoutOption(changed, longest), countStretch)
    }
  })

  const install = (meter: Meter): Effect.Effect<unknown> => {
    meters.set(meter.cap.unit, meter)
    return meter.cap.unit === "milliseconds" ? FiberHandle.run(timekeeper, countTime(meter)) : Effect.void
  }

  const installAll = Effect.fnUntraced(function* (caps: ReadonlyArray<Meter>) {
    const found = yield* totalsFor(caps)
    for (const each of caps) yield* install(catchUp({ ...each }, found))
  })

  /** Checks whether each cap can be enforced. If the backend cannot say, the first model call will show the answer. */
  const checkCaps = Effect.gen(function* () {
    for (const meter of meters.values()) {
      const reason = yield* Effect.orElseSucceed(whyUnenforceable(meter.cap.unit), () => undefined)
      if (meter.unenforceable !== noFigures) meter.unenforceable = reason
    }
  })

  const countCall = Effect.fnUntraced(function* (call: Of<"StepEnded" | "CompactionEnded">) {
    const { usage } = call
    calls += 1
    const [tokenMeter, moneyMeter] = [meters.get("tokens"), meters.get("dollars")]
    if (!tokenMeter && !moneyMeter) return
    const tokens = totalTokens(usage)
    const cost = call.cost || (usage && price?.(usage)) || 0
    const isOwn = call.sessionId === session.info.id
    const step = call._tag === "StepEnded" ? call : undefined
    const isUncounted = isOwn && step?.isUncounted
    const isUnpriced = step && tokens > 0 && cost === 0 && !price && !(step.isLate && call.cost === 0)
    const count = (): void => {
      if (tokenMeter) {
        add(tokenMeter, tokens)
        if (isUncounted) tokenMeter.unenforceable = noFigures
      }
      if (moneyMeter) {
        add(moneyMeter, cost)
        if (isUncounted && cost === 0) moneyMeter.unenforceable = noFigures
        if (isUnpriced && isOwn) moneyMeter.unenforceable = noPrice
      }
    }
    yield* spend(
      count,
      step?.isLate ? "That reply had ended by the time it was counted. Nothing more will run." : undefined,
    )
    if (moneyMeter && isUnpriced && !isOwn && !toldOfUnpricedSubagent) {
      toldOfUnpricedSubagent = true
      yield* session.remark("A subagent's model has no price, so the budget does not count it.")
    }
  })

  /** The supervisor refuses this host's turns. A wake or a subagent starts in the backend, and so has to be stopped. */
  const onWorkStarted = Effect.gen(function* () {
    if (obstacle() !== undefined && (yield* session.state)._tag !== "Stopping") yield* stopWork()
    yield* activity.notify
  })

  /** A turn that was let in while the caps were being checked has to be stopped if one of them cannot be kept. */
  const checkCapsAgain = Effect.gen(function* () {
    const wasBlocked = obstacle() !== undefined
    yield* checkCaps
    const { _tag } = yield* session.state
    if (!wasBlocked && (_tag === "Running" || _tag === "Waiting")) yield* onWorkStarted
  })

  const onUpdate = (update: Update): Effect.Effect<void> => {
    const subagentsBefore = subagents.size
    trackSubagents(session.info.id, subagents, update)
    switch (update._tag) {
      case "TurnStarted":
        return onWorkStarted
      case "TurnEnded":
        return Effect.andThen(fork(catchUpAtRest), activity.notify)
      case "PauseChanged":
        return Effect.flatMap(session.state, ({ _tag }) => (_tag === "Running" ? onWorkStarted : activity.notify))
      case "CycleStarted":
      case "StepStarted":
        return subagents.size > subagentsBefore ? onWorkStarted : Effect.void
      case "OptionsChanged":
        // The user may have chosen a model that gives figures, and their next prompt must not be refused meanwhile.
        if (update.sessionId === session.info.id) for (const meter of meters.values()) meter.unenforceable = undefined
        return Effect.asVoid(fork(checkCapsAgain))
      case "CatalogChanged":
        return Effect.asVoid(fork(checkCapsAgain))
      case "SessionDeleted":
        return update.sessionId === session.info.id ? forget : activity.notify
      default:
        return activity.notify
    }
  }

  yield* session.supervise({ blocks: obstacle, onModelCall: countCall })
  yield* onEveryStop(session, (intent) => (intent === "delete" ? forget : Effect.void))
  yield* Effect.matchEffect(record.read, {
    onFailure: ({ message }) =>
      Effect.sync(() => {
        unreadable = `This session's budget is unknown. ${message} To go on, set a cap with \`/budget AMOUNT\`, or type \`/budget off\`.`
      }),
    onSuccess: (stored) => Effect.andThen(installAll(stored ? capsIn(stored) : unspent(defaultCaps)), checkCaps),
  })
  if (subagents.size > 0) yield* onWorkStarted

  return {
    session,
    onUpdate,
    list,
    flush,
    setDefault: (caps) => installAll(unspent(caps)).pipe(Effect.andThen(checkCaps), Effect.andThen(save)),
    change: Effect.fnUntraced(function* (lift, caps) {
      for (const { unit } of caps) {
        const reason = yield* whyUnenforceable(unit)
        if (reason !== undefined) return yield* new BackendError({ reason: "invalid", message: reason })
      }
      const added = unspent(caps)
      const found = yield* totalsFor(added)
      unreadable = undefined
      for (const unit of lift) meters.delete(unit)
      if (lift.includes("milliseconds")) yield* FiberHandle.run(timekeeper, Effect.void)
      yield* Effect.forEach(added, (meter) => install(catchUp(meter, found)))
      yield* save
    }),
  }
})
