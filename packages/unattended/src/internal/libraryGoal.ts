/** The library's goal, for a backend with none: a round of work, a check, and so on. Each is a turn of its own. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Hash from "effect/Hash"
import * as Schema from "effect/Schema"
import type { SessionInfo } from "@acp-lifetime/core/Backend"
import type { Content } from "@acp-lifetime/core/Content"
import { Goal } from "@acp-lifetime/core/SessionEvent"
import type { Observed } from "@acp-lifetime/core/Sessions"
import type { Outcome, Update } from "@acp-lifetime/core/Turn"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { onEveryStop, type SetUpServices } from "./follow.ts"
import { checkPrompt, type Verdict, verdictIn, workPrompt } from "./goalPrompts.ts"
import { effectOf, outOfBudget, roundPrefix, type SessionGoal } from "./goal.ts"
import { GoalWaiters } from "./goalWait.ts"
import type { JournalRecord } from "./record.ts"
import { causeOf } from "@acp-lifetime/core/Work"
import { cancelPausedRound, makeRounds, roundUpdates } from "./rounds.ts"

/** What a host's check is told after each round of work. */
export interface Round {
  readonly session: SessionInfo
  readonly objective: string
  /** The last text that the model wrote in the round. */
  readonly reply: string
}

/** The journal's record `goal`. */
export const StoredGoal = Schema.Struct({ version: Schema.Literal(1), goal: Goal })

/** What a goal needs to know from outside. */
export interface Surroundings {
  readonly record: JournalRecord<typeof StoredGoal.Type>
  readonly check: ((round: Round) => Effect.Effect<Verdict, unknown>) | undefined
  readonly isOutOfBudget: Effect.Effect<boolean>
}

/** Why the work on a goal has ended. */
type Halt = Pick<Goal, "status" | "reason">

/** What the model did in one of the goal's turns. */
interface Transcript {
  readonly turnId: string
  reply: string
  /** A hash of the input of each tool call. */
  readonly calls: Set<number>
}

const mostRounds = 50
const mostRoundsWithoutProgress = 3
/** A check may return all the output of a test run, whose end says the most. */
const longestReason = 8000

const haltAfter = (outcome: Outcome): Halt | undefined => {
  switch (outcome._tag) {
    case "Completed":
      return undefined
    case "Failed":
      return { status: "paused", reason: causeOf(outcome.failure) }
    case "Interrupted":
      return outcome.reason === "declined"
        ? { status: "blocked", reason: "A request was declined" }
        : { status: "paused" }
    case "Stopped":
      return { status: "paused" }
  }
}

/** The kinds of update that `makeLibraryGoal` reads. */
export const libraryGoalUpdates = [...roundUpdates, "TurnStarted", "ToolCalled", "TextEnded", "SessionDeleted"] as const

/** Resumes the goal that is in the journal, and pursues the session's goal until the scope closes. */
export const makeLibraryGoal = Effect.fnUntraced(function* (
  session: Observed,
  { record, check, isOutOfBudget }: Surroundings,
): Effect.fn.Return<SessionGoal, never, SetUpServices> {
  const { info } = session
  const fork = Effect.forkIn(yield* Effect.scope, { startImmediately: true })
  const rounds = yield* makeRounds(session)
  const waiters = new GoalWaiters()
  yield* Effect.addFinalizer(() => Effect.sync(() => waiters.close()))
  const pursuit = yield* FiberHandle.make()
  let goal = (yield* Effect.catch(record.read, (error) => Effect.as(Effect.logWarning(error.message), undefined)))?.goal
  let transcript: Transcript | undefined
  let runningTurnId: string | undefined

  const write = record.write(() => goal && { version: 1, goal })
  const remove = record.write(() => undefined)
  // A full disk still allows a removal. It is safer for a restart to find no goal than to find a stopped goal active.
  const save = write.pipe(
    Effect.catch((error) => (goal?.status === "active" ? Effect.fail(error) : Effect.andThen(remove, write))),
    Effect.uninterruptible,
    Effect.catch(({ message }) => session.remark(`A restart may lose this change of the goal. ${message}`)),
  )

  const change = Effect.fnUntraced(function* (next: Goal | undefined) {
    goal = next && { ...next, updatedAt: yield* Clock.currentTimeMillis }
    yield* session.report({ _tag: "GoalChanged", sessionId: info.id, goal })
    yield* fork(save)
    waiters.wake()
  })

  const halt = Effect.fnUntraced(function* (why: Halt) {
    if (goal?.status !== "active") return
    const isLimited = why.status === "paused" && (yield* isOutOfBudget)
    yield* change({ ...goal, reason: undefined, ...(isLimited ? outOfBudget : why) })
  })

  /** True from the user's command that sets or resumes the goal until its first round has been submitted. */
  let isRequested = false

  const runTurn: (content: ReadonlyArray<Content>) => Effect.Effect<Transcript, Halt> = Effect.fnUntraced(
    function* (content) {
      const own: Transcript = { turnId: roundPrefix + crypto.randomUUID(), reply: "", calls: new Set() }
      transcript = own
      const round = { of: "goal", number: (goal?.rounds ?? 0) + 1 } as const
      const { result } = yield* Effect.mapError(
        rounds.submitWhenIdle({ messageId: own.turnId, content, round }, { isRequested }),
        ({ message }): Halt => ({ status: "paused", reason: message }),
      )
      isRequested = false
      const { outcome } = yield* result
      // A disconnect leaves the goal active. The turn is submitted again, by this runtime if it continues, or else by
      // the next.
      if (outcome._tag === "Stopped" && outcome.intent === "disconnect") return yield* runTurn(content)
      const why = haltAfter(outcome)
      return why ? yield* Effect.fail(why) : own
    },
  )

  const judge = (objective: string, reply: string): Effect.Effect<Verdict, Halt> =>
    check
      ? Effect.catchCause(
          Effect.suspend(() => check({ session: info, objective, reply })),
          (cause) =>
            Effect.fail<Halt>({ status: "blocked", reason: `The check failed. ${messageOf(Cause.squash(cause))}` }),
        )
      : Effect.map(runTurn(checkPrompt(objective)), (turn) => verdictIn(turn.reply) ?? { _tag: "NotMet" })

  const pursue = Effect.fnUntraced(function* (start: Goal): Effect.fn.Return<Halt, Halt> {
    const { objective } = start
    const earlierCalls = new Set<number>()
    let finding = start.reason
    let roundsWithoutProgress = 0
    for (let round = 1; ; round++) {
      const { reply, calls } = yield* runTurn(workPrompt(objective, finding))
      const verdict = yield* judge(objective, reply)
      const reason = verdict.reason?.slice(-longestReason)
      const checked: Goal = { objective, status: "active", reason, rounds: (start.rounds ?? 0) + round }
      goal = checked
      if (verdict._tag !== "NotMet") return { status: verdict._tag === "Met" ? "complete" : "blocked", reason }

      // A model words the same finding differently each time, so only a host's check can show progress by changing.
      const progressed =
        [...calls].some((each) => !earlierCalls.has(each)) || (check !== undefined && reason !== finding)
      roundsWithoutProgress = progressed ? 0 : roundsWithoutProgress + 1
      if (roundsWithoutProgress >= mostRoundsWithoutProgress) {
        return { status: "blocked", reason: `${roundsWithoutProgress} rounds made no progress. ${reason ?? ""}`.trim() }
      }
      if (round >= mostRounds) return { status: "limited", reason: `${mostRounds} rounds did not meet it` }
      for (const each of calls) earlierCalls.add(each)
      finding = reason
      yield* change(checked)
    }
  })

  const launch = (start: Goal): Effect.Effect<unknown> =>
    session.keepAlive.pipe(
      Effect.andThen(pursue(start)),
      Effect.matchEffect({ onSuccess: halt, onFailure: halt }),
      Effect.scoped,
      FiberHandle.run(pursuit),
    )

  /**
   * Interrupts the fiber that pursues the goal, and does not wait, so that a slow check delays no stop. The running
   * turn goes on.
   */
  const abandon = FiberHandle.run(pursuit, Effect.void)

  const forget = Effect.gen(function* () {
    goal = undefined
    yield* abandon
    yield* save
    waiters.wake()
  })

  const onUpdate = (update: Update): Effect.Effect<void> => {
    if (update._tag === "TurnStarted") runningTurnId = update.turnId
    else if (update._tag === "SessionDeleted" && update.sessionId === info.id) return forget
    else if (transcript && transcript.turnId === runningTurnId) {
      if (update._tag === "ToolCalled") transcript.calls.add(Hash.string(JSON.stringify(update.input)))
      if (update._tag === "TextEnded" && update.kind === "text" && update.sessionId === info.id)
        transcript.reply = update.text
    }
    return rounds.onUpdate(update)
  }

  yield* onEveryStop(session, (intent) =>
    intent === "delete" ? forget : Effect.andThen(abandon, halt({ status: "paused" })),
  )
  if (goal?.status === "active") yield* launch(goal)

  return {
    session,
    onUpdate,
    get: Effect.sync(() => goal),
    wait: waiters.wait(Effect.sync(() => goal)),
    control: Effect.fnUntraced(function* (control) {
      const effect = effectOf(control, goal)
      if (effect === "none") return
      if (effect !== "change") return yield* effect
      yield* abandon
      yield* cancelPausedRound(session, roundPrefix)
      if (control.action === "clear") yield* change(undefined)
      else if (control.action === "pause") yield* halt({ status: "paused" })
      else {
        const next = control.action === "set" ? { objective: control.objective, rounds: 0 } : goal
        yield* change(next && { objective: next.objective, rounds: next.rounds, status: "active" })
        isRequested = true
        yield* session.resume
        if (goal) yield* launch(goal)
      }
      yield* save
    }),
  }
})
