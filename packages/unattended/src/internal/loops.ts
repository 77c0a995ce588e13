/** The loops of one session. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import type { JournalError } from "@acp-lifetime/core/Journal"
import type { Observed } from "@acp-lifetime/core/Sessions"
import { type Outcome, Refused, Request } from "@acp-lifetime/core/Turn"
import * as WallClock from "@acp-lifetime/core/WallClock"
import { causeOf, type Conclusion, conclusionOf, type Work } from "@acp-lifetime/core/Work"
import { quote } from "./commands.ts"
import { type Follower, onEveryStop, type SetUpServices } from "./follow.ts"
import { counted, formatTime } from "@acp-lifetime/shared/quantities"
import type { JournalRecord } from "./record.ts"
import { cancelPausedRound, makeRounds } from "./rounds.ts"

const Loop = Schema.Struct({
  id: Schema.String,
  /** The first release stored none. */
  number: Schema.optional(Schema.Int),
  request: Request,
  intervalMillis: Schema.Finite,
  times: Schema.optional(Schema.Int),
  rounds: Schema.Int,
  failuresInARow: Schema.Int,
  nextAt: Schema.Finite,
})

/** A prompt or command that is repeated. */
export interface Loop {
  readonly id: string
  /** The number by which a user names it. It stays the same when other loops of the session end. */
  readonly number: number
  readonly request: Request
  /** The time from the start of one round to the start of the next. */
  readonly intervalMillis: number
  /** How many rounds it runs in all. Without this it runs until it is stopped. */
  readonly times?: number | undefined
  /** How many rounds have ended. */
  readonly rounds: number
  readonly failuresInARow: number
  /**
   * When the next round is due, in milliseconds since the epoch. This time is in the past while that round runs or
   * waits.
   */
  readonly nextAt: number
}

/** The journal's record `loops`. */
export const StoredLoops = Schema.Struct({ version: Schema.Literal(1), loops: Schema.Array(Loop) })

/** What a session's loops are controlled with. */
export interface SessionLoops extends Follower {
  readonly start: (loop: Pick<Loop, "request" | "intervalMillis" | "times">) => Effect.Effect<Loop, Refused>
  readonly list: () => ReadonlyArray<Loop>
  readonly end: (number: number) => Effect.Effect<Loop | undefined>
  readonly endAll: Effect.Effect<ReadonlyArray<Loop>>
}

const mostLoops = 10
const mostFailuresInARow = 3

/** A loop in a sentence of its own, as of the time `now`. */
export const describeLoop = ({ number, request, intervalMillis, times, rounds, nextAt }: Loop, now: number): string => {
  const round = `Round ${rounds + 1}${times === undefined ? "" : ` of ${times}`}`
  const due = nextAt > now ? `is due in ${formatTime(nextAt - now)}` : "is running, or waits for its turn"
  return `Loop ${number}: ${quote(request)} every ${formatTime(intervalMillis)}. ${round} ${due}.`
}

/** Why a round counts as failed, if it does. A usage limit only pauses the loop. */
const failureOf = (outcome: Outcome): string | undefined => {
  if (outcome._tag === "Failed") return outcome.failure.code === "usage-limit" ? undefined : causeOf(outcome.failure)
  return outcome._tag === "Interrupted" && outcome.reason === "declined" ? "A request was declined." : undefined
}

/** Whether the user stopped the round, be it here or in another of the backend's clients. */
const wasStopped = (outcome: Outcome): boolean =>
  outcome._tag === "Stopped"
    ? outcome.intent !== "disconnect"
    : outcome._tag === "Interrupted" && outcome.reason === "user"

/** How a loop has ended by itself. `why` completes a sentence that begins with the loop's name. */
interface LoopEnd extends Conclusion {
  readonly why: string
}

/** A cap that was reached between two rounds refuses the next. */
const endAfter = (error: Refused | JournalError): LoopEnd => ({
  outcome: error._tag === "Refused" && error.reason === "blocked" ? "budget" : "failed",
  reason: error.message,
  why: `has ended. ${error.message}`,
})

/** Resumes the loops that are in the journal, and runs the session's loops until the scope closes. */
export const makeSessionLoops = Effect.fnUntraced(function* (
  session: Observed,
  record: JournalRecord<typeof StoredLoops.Type>,
): Effect.fn.Return<SessionLoops, never, SetUpServices> {
  const scope = yield* Effect.scope
  const { submitWhenIdle, onUpdate } = yield* makeRounds(session)
  const loops = new Map<string, Loop>()
  const fibers = new Map<string, Fiber.Fiber<void>>()

  const save = record.write(() => (loops.size > 0 ? { version: 1, loops: [...loops.values()] } : undefined))
  const saveEnd = Effect.catch(save, ({ message }) =>
    session.remark(`An ended loop may come back after a restart. ${message}`),
  )

  /** Runs rounds until the loop ends, and returns the reason for the end. */
  const repeat = Effect.fnUntraced(function* (
    first: Loop,
    work: Work,
  ): Effect.fn.Return<LoopEnd, Refused | JournalError> {
    let loop = first
    // The clock may have been set back since the record was written, so no wait is longer than the interval.
    let wait = Math.min(loop.nextAt - (yield* Clock.currentTimeMillis), loop.intervalMillis)
    for (;;) {
      loops.set(loop.id, loop)
      if (wait > 0) yield* work.setNextRound((yield* Clock.currentTimeMillis) + wait)
      yield* save
      if (wait > 0) yield* WallClock.sleep(wait)
      yield* work.setNextRound(undefined)
      // A round that a restart cut off is submitted again under the same id, which gives its outcome and runs nothing.
      const number = loop.rounds + 1
      const request = {
        ...loop.request,
        messageId: `loop-${loop.id}-${number}`,
        round: { of: "loop", number },
      } as const
      const { result } = yield* submitWhenIdle(request, { isRequested: loop.rounds === 0 })
      const elapsed = yield* WallClock.stopwatch
      const { outcome } = yield* result
      if (wasStopped(outcome)) return { ...conclusionOf(outcome), why: "was stopped." }

      const failure = failureOf(outcome)
      const rounds = loop.rounds + 1
      const failuresInARow = failure === undefined ? 0 : loop.failuresInARow + 1
      if (failure !== undefined) yield* session.remark(`Round ${rounds} of ${quote(loop.request)} failed. ${failure}`)
      if (failuresInARow >= mostFailuresInARow) {
        return {
          outcome: "failed",
          reason: failure,
          why: `has ended, because ${failuresInARow} rounds in a row failed.`,
        }
      }
      if (rounds === loop.times)
        return { ...conclusionOf(outcome), why: `has ended after ${counted(rounds, "round")}.` }
      wait = loop.intervalMillis - elapsed()
      loop = { ...loop, rounds, failuresInARow, nextAt: (yield* Clock.currentTimeMillis) + wait }
    }
  })

  const finish = Effect.fnUntraced(function* (loop: Loop, work: Work, { why, ...conclusion }: LoopEnd) {
    loops.delete(loop.id)
    yield* session.remark(`The loop ${quote(loop.request)} ${why}`)
    yield* saveEnd
    yield* work.conclude(conclusion)
  }, Effect.uninterruptible)

  const launch = Effect.fnUntraced(function* (loop: Loop) {
    loops.set(loop.id, loop)
    const fiber = yield* session.beginWork.pipe(
      Effect.flatMap((work) =>
        Effect.matchEffect(repeat(loop, work), {
          onSuccess: (ended) => finish(loop, work, ended),
          onFailure: (error) => finish(loop, work, endAfter(error)),
        }),
      ),
      Effect.scoped,
      Effect.forkIn(scope, { startImmediately: true }),
    )
    fibers.set(loop.id, fiber)
    fiber.addObserver(() => fibers.delete(loop.id))
  })

  /** `tell` runs before anything here waits, so that a remark precedes the end of the turn that is being stopped. */
  const end = Effect.fnUntraced(function* (tell: (loop: Loop) => Effect.Effect<void>, only?: number) {
    const ended = [...loops.values()].filter(({ number }) => only === undefined || number === only)
    if (ended.length === 0) return ended
    for (const { id } of ended) loops.delete(id)
    const running = ended.flatMap(({ id }) => fibers.get(id) ?? [])
    yield* Effect.forkIn(Fiber.interruptAll(running), scope, { startImmediately: true })
    yield* Effect.forEach(ended, tell)
    yield* saveEnd
    return ended
  }, Effect.uninterruptible)

  const endByUser = (only?: number): Effect.Effect<ReadonlyArray<Loop>> =>
    Effect.tap(
      end(() => Effect.void, only),
      Effect.forEach(({ id }) => cancelPausedRound(session, `loop-${id}-`)),
    )

  const tellOfStop = ({ request }: Loop): Effect.Effect<void> =>
    session.remark(`The loop ${quote(request)} was stopped.`)
  yield* onEveryStop(session, () => end(tellOfStop))
  const stored = yield* Effect.catch(record.read, (error) => Effect.as(Effect.logWarning(error.message), undefined))
  yield* Effect.forEach(stored?.loops ?? [], (loop, index) => launch({ ...loop, number: loop.number ?? index + 1 }))

  return {
    session,
    onUpdate: (update) =>
      update._tag === "SessionDeleted" && update.sessionId === session.info.id
        ? Effect.asVoid(end(() => Effect.void))
        : onUpdate(update),
    list: () => [...loops.values()],
    end: (number) => Effect.map(endByUser(number), ([loop]) => loop),
    endAll: endByUser(),
    start: Effect.fnUntraced(function* (settings) {
      if (loops.size >= mostLoops) {
        const message = `This session already has ${mostLoops} loops. \`/loop off\` ends them.`
        return yield* new Refused({ reason: "queue-full", message })
      }
      const nextAt = yield* Clock.currentTimeMillis
      const number = Math.max(0, ...Array.from(loops.values(), (each) => each.number)) + 1
      const loop: Loop = { ...settings, id: crypto.randomUUID(), number, rounds: 0, failuresInARow: 0, nextAt }
      yield* session.resume
      yield* launch(loop)
      return loop
    }),
  }
})
