/** The job of one session. It is an observer, so it goes on with no client, and never counts as one. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { type Answer, BackendError } from "@acp-lifetime/core/Backend"
import * as Content from "@acp-lifetime/core/Content"
import type { Observed } from "@acp-lifetime/core/Sessions"
import type { Request } from "@acp-lifetime/core/Transcript"
import type { Refused, Update } from "@acp-lifetime/core/Turn"
import { describePause } from "@acp-lifetime/shared/describePause"
import { type Conclusion, conclusionOfStop } from "@acp-lifetime/core/Work"
import { type Ending, endingFrom, type Finding, type Result, type Round } from "../../Job.ts"
import type { Follower, SetUpServices } from "../follow.ts"
import type { JournalRecord } from "../record.ts"
import { makeProgress } from "./progress.ts"
import { endedWith, type Running, type Status, type StoredJob } from "./stored.ts"
import { resultOfTally } from "./tally.ts"

/** Judges a round. If it fails, so does the job. */
export type Check = (round: Round) => Effect.Effect<Finding, { readonly message: string }>

/** What a job is to do. */
export interface Settings {
  /** A prompt, or a slash command as a user would type it. */
  readonly prompt: Content.Input
  /** A shell command or a function that runs after each round. The agent is prompted again until it passes. */
  readonly until?: string | Check | undefined
  /** How many rounds may fail the check. The default is 10. */
  readonly maxRounds?: number | undefined
  /** Makes the job wait for the end of a usage limit. Otherwise it ends there, as `paused`. */
  readonly unattended?: boolean | undefined
}

/** A job whose prompt has been accepted. */
export interface Started {
  readonly ended: Effect.Effect<Result>
  /** Says that whoever waited for the job has gone. From then on it is as one that was started as `unattended`. */
  readonly leave: Effect.Effect<void>
}

type Failure = BackendError | Refused

export interface SessionJob extends Follower {
  readonly status: () => Status | undefined
  readonly isChecking: () => boolean
  readonly start: (settings: Settings) => Effect.Effect<Started, Failure>
  readonly wait: (ignoring: ReadonlyArray<string>, withTotals: boolean) => Effect.Effect<Result, Failure>
  readonly answer: Observed["answer"]
}

/** What a job needs from outside. */
export interface Surroundings {
  readonly record: JournalRecord<typeof StoredJob.Type>
  /** Makes the check for a shell command, if the host can run one. */
  readonly checkFor: (command: string) => Check | undefined
}

const invalid = (message: string): BackendError => new BackendError({ reason: "invalid", message })

const isRefusal = (answer: Answer): boolean =>
  answer._tag === "Dismiss" || (answer._tag === "Permission" && answer.decision === "reject")

const describe = (requests: ReadonlyArray<Request>): string =>
  requests
    .map((each) => (each._tag === "QuestionAsked" ? each.title : [each.action, ...each.resources].join(" ")))
    .join("; ")

const promptAfter = (finding: Finding): string =>
  `The check of your work has failed. Keep working until it passes.${finding ? `\n\n${finding}` : ""}`

/** A cap that was reached at the very end of one round refuses the next. */
const endingOfError = (error: { readonly message: string; readonly reason?: string }): Ending => ({
  outcome: error.reason === "blocked" ? "budget" : "failed",
  reason: error.message,
})

const conclusionOfJob = ({ outcome, reason }: Ending): Conclusion => ({
  outcome: outcome === "done" || outcome === "cancelled" || outcome === "budget" ? outcome : "failed",
  // A check's finding goes on with all of its output.
  reason: outcome === "cancelled" ? undefined : reason?.split("\n", 1)[0],
})

/** A wake, such as the late report of a build, has the newer reply. It must not make a job that has failed seem done. */
const outdates = (update: Update, { outcome }: Result): boolean =>
  update._tag === "RolledBack" || (update._tag === "TurnStarted" && (update.kind !== "wake" || outcome === "done"))

const lostCheck: Check = () => Effect.fail({ message: "The host ended during the job, and its check was lost." })

/** Says why settings cannot be followed, if they cannot. */
export function problemWith({ until, maxRounds = 10 }: Settings): BackendError | undefined {
  if (!Number.isInteger(maxRounds) || maxRounds < 1) return invalid("maxRounds must be a whole number above zero.")
  return typeof until === "string" && until.trim() === "" ? invalid("The command of the check is empty.") : undefined
}

/** Goes on with the job that is in the journal, if it had not ended. */
export const makeSessionJob = Effect.fnUntraced(function* (
  session: Observed,
  { record, checkFor }: Surroundings,
): Effect.fn.Return<SessionJob, never, SetUpServices> {
  const sessionId = session.info.id
  const scope = yield* Effect.scope
  const progress = yield* makeProgress(session)
  const unreadable = (error: { readonly message: string }): Status => endedWith(sessionId, endingOfError(error))
  let status = yield* Effect.match(record.read, { onSuccess: (stored) => stored?.status, onFailure: unreadable })
  let refused: Array<Request> = []
  /** What the job's first line answered, if that was a command which needs no turn. */
  let answered = ""
  /** The turn of the job's latest round. */
  let roundTurnId: string | undefined
  let isChecking = false
  let isDeleted = false
  /** The next stop completes this, and replaces it. */
  let nextStop = Deferred.makeUnsafe<Ending>()

  const save = record.write(() => (status && !isDeleted ? { version: 1, status } : undefined))
  const saveOrWarn = Effect.ignore(save, { log: "Warn" })
  const setStatus = (next: Status | undefined): Effect.Effect<void> =>
    Effect.suspend(() => {
      status = next
      return progress.notify
    })

  const isUnattended = (): boolean => status?._tag === "Running" && status.unattended

  const resultOf = (ending: Ending, requests: ReadonlyArray<Request> = []): Result => {
    const tally = progress.tally()
    const job = status?._tag === "Running" && { refused, rounds: status.rounds }
    return {
      ...resultOfTally(sessionId, tally, ending),
      ...(tally.turns === 0 && { reply: answered }),
      requests,
      ...job,
    }
  }

  const endingOfRefusal = (): Ending => ({ outcome: "refused", reason: `Nobody allowed this: ${describe(refused)}` })

  /** The remarks also tell the session's budget to count the time between them. */
  const runCheck = Effect.fnUntraced(function* ({ until, rounds, maxRounds }: Running, check: Check) {
    isChecking = true
    yield* session.remark(typeof until === "string" ? `Checking the work: ${until}` : "Checking the work.")
    const round = { sessionId, round: rounds, reply: resultOf({ outcome: "done" }).reply }
    const finding = yield* Effect.ensuring(
      check(round),
      Effect.sync(() => (isChecking = false)),
    ).pipe(Effect.onError(() => session.remark("The check did not finish.")))
    yield* session.remark(
      finding === true ? "The check passed." : `The check failed in round ${rounds} of ${maxRounds}.`,
    )
    return finding
  })

  const pause = Effect.map(session.state, (state) => (state._tag === "Paused" ? state : undefined))

  const endOfRound: Effect.Effect<Ending, Failure> = progress.until(
    Effect.flatMap(pause, (paused) =>
      paused && !isUnattended()
        ? Effect.as<Ending | undefined>({ outcome: "paused", reason: describePause(paused) })(session.caughtUp)
        : progress.endingAtRest,
    ),
  )

  /** Runs from the moment that a round has been sent. */
  const runRounds = Effect.fnUntraced(function* (first: Running, check: Check | undefined) {
    for (let job = first; ;) {
      const ending = yield* endOfRound
      if (ending.outcome === "refused" && refused.length > 0) return endingOfRefusal()
      if (ending.outcome !== "done") return ending
      if (!check) return refused.some(({ _tag }) => _tag === "PermissionAsked") ? endingOfRefusal() : ending
      const { turns } = progress.tally()
      const finding = yield* runCheck(job, check)
      yield* session.caughtUp
      // A user may have sent a prompt during the check, whose finding then says nothing about the work as it is now.
      if (progress.tally().turns !== turns || (yield* progress.hasTurns)) continue
      if (finding === true) return ending
      if (job.rounds >= job.maxRounds) {
        return { outcome: "unmet", reason: finding || "The check still fails." } satisfies Ending
      }
      status = job = { ...job, rounds: job.rounds + 1, unattended: isUnattended() }
      yield* saveOrWarn
      const request = { content: promptAfter(finding), ...(job.unattended && { unattended: true }) }
      roundTurnId = (yield* session.submit(request)).turnId
    }
  })

  /** Keeps the runtime alive until `work` or a stop has ended the job, and its result has been stored. */
  const supervise = Effect.fnUntraced(function* (work: Effect.Effect<Ending, { readonly message: string }>) {
    const ended = Deferred.makeUnsafe<Result>()
    const lifetime = yield* Scope.fork(scope)
    const { conclude } = yield* Scope.provide(session.beginWork, lifetime)
    const stop = nextStop
    yield* Effect.raceFirst(Deferred.await(stop), work).pipe(
      Effect.tap(() => (Deferred.isDoneUnsafe(stop) ? progress.turnIsOver : Effect.void)),
      Effect.catchDefect((defect) => Effect.fail({ message: String(defect) })),
      Effect.catch((error) => Effect.succeed(endingOfError(error))),
      Effect.map(resultOf),
      // The conclusion comes first, while whoever waits for the result is still attached.
      Effect.tap((result) => conclude(conclusionOfJob(result))),
      Effect.tap((result) => setStatus({ _tag: "Ended", result })),
      Effect.tap((result) => Deferred.succeed(ended, result)),
      Effect.andThen(saveOrWarn),
      Effect.ensuring(Scope.close(lifetime, Exit.void)),
      Effect.forkIn(scope, { startImmediately: true }),
    )
    const leave = Effect.suspend(() => {
      if (Deferred.isDoneUnsafe(ended) || status?._tag !== "Running" || status.unattended) return Effect.void
      return Effect.andThen(setStatus({ ...status, unattended: true }), status.until ? saveOrWarn : Effect.void)
    })
    return { ended: Deferred.await(ended), leave }
  })

  /** A command that is given something to do and starts no work, such as `/loop soon check`, has been mistyped. */
  const sendFirst = Effect.fnUntraced(function* (content: Content.Input, unattended: boolean) {
    const sent = yield* session.send({ content, ...(unattended && { unattended }) })
    answered = sent._tag === "Answered" ? sent.text : ""
    roundTurnId = sent._tag === "Submitted" ? sent.turnId : undefined
    const hasArguments = sent._tag === "Answered" && /\S\s+\S/.test(Content.textOf(Content.from(content)))
    if (hasArguments && (yield* progress.endingAtRest) && progress.tally().turns === 0) return yield* invalid(answered)
  })

  const start: SessionJob["start"] = Effect.fnUntraced(function* (settings) {
    const { prompt, until, maxRounds = 10, unattended = false } = settings
    const check = typeof until === "string" ? checkFor(until) : until
    const problem = problemWith(settings)
    if (problem) return yield* problem
    if (until && !check) return yield* invalid("This host cannot run a shell command as a check.")
    if (status?._tag === "Running") return yield* invalid("This session already has a job.")
    const job: Running = {
      _tag: "Running",
      until: typeof until === "function" || until,
      maxRounds,
      rounds: 1,
      unattended,
    }
    refused = []
    if (session.isUnused) progress.beginEmpty()
    yield* setStatus(job)
    const accepted = Deferred.makeUnsafe<void, Failure>()
    const work = Effect.gen(function* () {
      // With no check, the turn's own record is all that a restart needs.
      if (check) yield* save
      yield* Effect.tapError(sendFirst(prompt, unattended), (error) =>
        error.reason === "invalid" || error.reason === "too-large" ? Deferred.fail(accepted, error) : Effect.void,
      )
      yield* Deferred.succeed(accepted, undefined)
      return yield* runRounds(job, check)
    })
    const started = yield* supervise(work)
    yield* Effect.raceFirst(Deferred.await(accepted), started.ended)
    return started
  })

  const wait: SessionJob["wait"] = (ignoring, withTotals) =>
    Effect.suspend(() => {
      const stop = nextStop
      const read = withTotals ? progress.readHistory : progress.readEnd
      const look = Effect.gen(function* () {
        yield* session.caughtUp
        const requests = yield* session.requests
        if (requests.some(({ requestId }) => !ignoring.includes(requestId))) {
          yield* read
          return resultOf({ outcome: "waiting", reason: `This needs an answer: ${describe(requests)}` }, requests)
        }
        const paused = yield* pause
        if (status?._tag === "Ended" && (paused || !(yield* progress.hasTurns))) return status.result
        const isAttendedJob = status?._tag === "Running" && !status.unattended
        if (paused && paused.until === undefined && !isAttendedJob) {
          yield* read
          return resultOf({ outcome: "paused", reason: describePause(paused) })
        }
        if (status?._tag === "Running") return undefined
        const ending = yield* withTotals ? progress.endingAtRest : progress.endingFromEnd
        // A stop between the rounds of a loop leaves no stopped turn.
        const wasStopped = ending?.outcome === "done" && Deferred.isDoneUnsafe(stop)
        return ending && resultOf(wasStopped ? yield* Deferred.await(stop) : ending)
      })
      return progress.until(look)
    })

  yield* session.supervise({
    isLeftToRun: (turnId) => turnId === roundTurnId && isUnattended(),
    beforeStop: ({ intent, cause }) => {
      const stop = nextStop
      nextStop = Deferred.makeUnsafe()
      isDeleted ||= intent === "delete"
      const stopped = Deferred.succeed(stop, endingFrom(conclusionOfStop(cause)))
      return Effect.all([stopped, progress.notify, isDeleted ? saveOrWarn : Effect.void], { discard: true })
    },
  })

  if (status?._tag === "Running") {
    const job = status
    const check = job.until === undefined ? undefined : (job.until !== true && checkFor(job.until)) || lostCheck
    yield* supervise(
      Effect.flatMap(endOfRound, () =>
        progress.tally().turns > 0
          ? runRounds(job, check)
          : Effect.fail({ message: "The host ended before the job had begun." }),
      ),
    )
  }

  return {
    session,
    status: () => status,
    isChecking: () => isChecking,
    start,
    wait,
    answer: Effect.fnUntraced(function* (requestId, answer) {
      const request = (yield* session.requests).find((each) => each.requestId === requestId)
      // The turn may end before the answer's call returns, so a refusal is noted first.
      if (request && isRefusal(answer) && status?._tag === "Running") refused = [...refused, request]
      return yield* Effect.onExit(session.answer(requestId, answer), (exit) =>
        Effect.sync(() => {
          const index = request && isRefusal(answer) ? refused.lastIndexOf(request) : -1
          if (index >= 0 && !(Exit.isSuccess(exit) && exit.value === "Answered")) refused = refused.toSpliced(index, 1)
        }),
      )
    }),
    onUpdate: Effect.fnUntraced(function* (update) {
      if (status?._tag === "Ended" && outdates(update, status.result)) {
        yield* setStatus(undefined)
        yield* Effect.forkIn(saveOrWarn, scope)
      }
      yield* progress.onUpdate(update)
    }),
  }
})
