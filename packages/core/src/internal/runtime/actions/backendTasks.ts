/** The machine's actions that call the backend. Each task ends with a fact that reports how its calls went. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { BackendError } from "../../../Backend.ts"
import type { Failure, SessionEvent } from "../../../SessionEvent.ts"
import type { Ending, Outcome, Result } from "../../../Turn.ts"
import { entries } from "../../history/boundaries.ts"
import { replyIn } from "../../lastMessage.ts"
import { failureOf, isTransient, retried, within, withoutDefects } from "../../calls.ts"
import type { ActionOf, Fact } from "../../machine/protocol.ts"
import { type Cleanup, failed } from "../../machine/state.ts"
import type { Task } from "../machineDriver.ts"
import type { RunningTurn } from "../state/runningTurn.ts"
import type { Runtime } from "../runtime.ts"

const warn = (what: string) => (error: BackendError) => Effect.logWarning(`Could not ${what}: ${error.message}`)

/** A session that is gone has nothing left to stop or to withdraw. */
const unlessGone = (call: Effect.Effect<unknown, BackendError>): Effect.Effect<unknown, BackendError> =>
  Effect.catchIf(
    call,
    ({ reason }) => reason === "not-found",
    () => Effect.void,
  )

/** Reads the session's own events from its beginning. */
export const readHistory = (
  { backend, limits }: Runtime["services"],
  sessionId: string,
): Effect.Effect<ReadonlyArray<SessionEvent>, BackendError> =>
  retried(Effect.suspend(() => backend.snapshot(sessionId, { after: 0 }))).pipe(
    within(limits.callDeadline, "read the session"),
    Effect.map(({ events }) => events),
  )

/** The outcome of a turn that has run before under this id, if the history has one. The turn takes that run's reply. */
export const earlierOutcomeOf = (
  { services, info, journal }: Runtime,
  { id: turnId, reply }: RunningTurn,
): Effect.Effect<Outcome | undefined, BackendError> =>
  Effect.map(readHistory(services, info.id), (events) => {
    const entry = entries(info.id, events, journal.record.ended).find((each) => each.turnId === turnId)
    reply.recall(entry && replyIn(info.id, events, turnId))
    return entry && (entry.outcome ?? failed({ code: "unavailable", message: "The backend stopped during this turn." }))
  })

/** The result of a turn that the journal has as ended. The journal has no replies, so that is read from the history. */
export const withReply = ({ services, info }: Runtime, ending: Ending): Effect.Effect<Result> =>
  readHistory(services, info.id).pipe(
    Effect.map((events) => replyIn(info.id, events, ending.turnId)),
    Effect.catch((error) => Effect.as(warn("read the reply of an earlier turn")(error), undefined)),
    Effect.map((reply) => (reply === undefined ? ending : { ...ending, reply })),
  )

const stoppedFirst = (): BackendError =>
  new BackendError({ reason: "failed", message: "The turn was stopped before the backend had confirmed the message." })

/** Sends one message of the turn. The turn is stored in the journal first, or a crash could make it run twice. */
export function send(runtime: Runtime, turn: RunningTurn, inputId: string): Task {
  const { backend, limits } = runtime.services
  const message = turn.messages.get(inputId)
  const command = message?.author === "executor" ? turn.submission?.request.command : undefined
  const sessionId = runtime.info.id
  const admit = Effect.suspend(() => {
    const isSteer = message?.author === "user" && inputId !== backend.inputId(sessionId, turn.id)
    const admission = { sessionId, inputId, turnId: turn.id, content: message?.content ?? [] }
    const call = backend.admit({ ...admission, ...(command && { command }), ...(isSteer && { isSteer }) })
    let attempts = 0
    // Do not retry after a stop. The stop has withdrawn the message, and a retry would give it to the model after all.
    return retried(Effect.suspend(() => (attempts++ > 0 && turn.isStopped ? stoppedFirst() : call)))
  })
  const notSent = (error: BackendError, failure: Failure): Effect.Effect<Fact> =>
    Effect.as(message ? Deferred.fail(message.accepted, error) : Effect.void, {
      _tag: "SendFailed",
      failure,
      uncertain: error.reason === "uncertain",
    })
  return {
    run: (turn.historyCheck ? Effect.andThen(turn.historyCheck, runtime.stored) : runtime.stored).pipe(
      Effect.andThen(turn.submission?.confirmStored ?? Effect.void),
      Effect.andThen(within(limits.callDeadline, "accept the message")(admit)),
      Effect.andThen(message ? Deferred.succeed(message.accepted, undefined) : Effect.void),
      Effect.as<Fact>({ _tag: "Sent" }),
      Effect.catchTags({
        BackendError: (error) => notSent(error, failureOf(error)),
        JournalError: ({ message }) =>
          notSent(new BackendError({ reason: "failed", message }), { code: "not-stored", message }),
      }),
    ),
    ifItDies: (failure) => ({ _tag: "SendFailed", failure, uncertain: true }),
  }
}

/** Waits until no cycle runs. This call has no deadline, since a cycle may take hours, but a stop or an outage still ends the turn. */
export const barrier = ({ services, info }: Runtime): Task => ({
  run: Effect.match(withoutDefects(Effect.suspend(() => retried(services.backend.barrier(info.id)))), {
    onSuccess: (mark) => ({ _tag: "BarrierReached", mark }),
    onFailure: (error) => ({ _tag: "BarrierFailed", failure: failureOf(error) }),
  }),
  ifItDies: (failure) => ({ _tag: "BarrierFailed", failure }),
})

/** Tells the executors and hooks of a stop, in this process and inside the backend. */
export function announce({ services, info, turn }: Runtime, { intent, interrupt }: ActionOf<"Announce">): Task {
  const { commands, intents, limits } = services
  const inBackend = turn?.executor?._tag === "Backend"
  const tellHost = Effect.catchCause(
    Effect.suspend(() => intents.stop(info.id, intent)),
    (cause) => Effect.logError("InterruptionIntent.stop failed", cause),
  )
  const run = Effect.gen(function* (): Effect.fn.Return<Fact> {
    // Unless the executor is inside the backend, this process is told first.
    if (!inBackend) yield* tellHost
    let undelivered: Cleanup["announce"]
    const stop = { intent, fence: inBackend, turnId: turn?.id, ...(interrupt && { interrupt }) }
    const tellBackend = Effect.suspend(() => commands?.announce(info, stop) ?? Effect.undefined)
    const announced = yield* tellBackend.pipe(
      // Only a transient error makes the cleanup repeat the call. If the deadline passes, the backend still finishes
      // the call.
      Effect.tapError((error) =>
        Effect.sync(() => (undelivered = inBackend && isTransient(error) ? { intent, turnId: turn.id } : undefined)),
      ),
      within(limits.announceDeadline, "pass on the stop"),
      Effect.catch(warn("tell the backend's plugins of a stop")),
    )
    // Telling this process interrupts the call to the backend that runs the command. The executor there would take that
    // for a disconnect, so the backend had to be told the intent first.
    if (inBackend) yield* tellHost
    return {
      _tag: "Announced",
      fenceCommand: inBackend && !announced?.heard,
      undelivered,
      interrupted: announced?.interrupted,
    }
  })
  return { run, ifItDies: () => ({ _tag: "Announced", fenceCommand: inBackend, undelivered: undefined }) }
}

/** Withdraws inputs, and gives the ids of those that are surely out of the intake. */
const withdrawAll = (
  { services, info }: Runtime,
  inputIds: ReadonlyArray<string>,
): Effect.Effect<ReadonlyArray<string>> =>
  Effect.filter(
    inputIds,
    (inputId) =>
      Effect.suspend(() => services.backend.withdraw(info.id, inputId)).pipe(
        within(services.limits.announceDeadline, "withdraw a message"),
        Effect.tapError(warn("withdraw an unread message")),
        Effect.isSuccess,
      ),
    { concurrency: "unbounded" },
  )

/** Withdraws the inputs that no cycle is going to read. For a retried prompt it also finds the true outcome. */
export function withdrawStranded(runtime: Runtime, turn: RunningTurn, action: ActionOf<"WithdrawStranded">): Task {
  const isRetry = action.mayBeRetry && turn.submission?.request.messageId !== undefined
  const earlierOutcome = isRetry
    ? Effect.catch(earlierOutcomeOf(runtime, turn), (error) => Effect.succeed(failed(failureOf(error))))
    : Effect.undefined
  return {
    run: withdrawAll(runtime, action.inputIds).pipe(
      Effect.andThen(earlierOutcome),
      Effect.map((earlierOutcome) => ({ _tag: "StrandedWithdrawn", earlierOutcome })),
    ),
    ifItDies: (failure) => ({ _tag: "StrandedWithdrawn", earlierOutcome: failed(failure) }),
  }
}

/** Withdraws a stopped turn's inputs and interrupts its cycle. The barrier that follows shows whether that worked. */
export const halt = (runtime: Runtime, { withdraw, background }: ActionOf<"Halt">): Task => ({
  run: Effect.gen(function* (): Effect.fn.Return<Fact> {
    const { backend, limits } = runtime.services
    const withdrawn = yield* withdrawAll(runtime, withdraw)
    const interruptFailed = yield* retried(backend.interrupt(runtime.info.id, { background })).pipe(
      within(limits.stopDeadline, "take the interrupt"),
      unlessGone,
      Effect.tapError(warn("interrupt the session")),
      Effect.isFailure,
    )
    return { _tag: "Halted", withdrawn, interruptFailed }
  }),
  ifItDies: () => ({ _tag: "Halted", withdrawn: [], interruptFailed: true }),
})

/** Removes what earlier work left in the backend. A staged rollback is cleared last, because that runs a cycle which would read the intake. */
export function cleanUp({ services, info }: Runtime, cleanup: Cleanup): Task {
  const { backend, commands, history, limits } = services
  const calls = Effect.gen(function* () {
    if (cleanup.announce && commands) {
      yield* commands.announce(info, { ...cleanup.announce, fence: true }).pipe(
        within(limits.stopDeadline, "pass on the stop"),
        Effect.catchIf((error) => !isTransient(error), warn("tell the backend's plugins of a stop")),
      )
    }
    for (const inputId of cleanup.withdraw) {
      yield* backend.withdraw(info.id, inputId).pipe(within(limits.stopDeadline, "withdraw a stopped turn's message"))
    }
    if (cleanup.interrupt !== "nothing") {
      yield* backend
        .interrupt(info.id, { background: cleanup.interrupt === "cycle and background" })
        .pipe(Effect.andThen(backend.barrier(info.id)), within(limits.stopDeadline, "stop the previous turn"))
    }
    if (cleanup.clearStage && history)
      yield* history.clear(info.id).pipe(within(limits.cutDeadline, "clear the rollback"))
  })
  const cleanupFailed = (failure: Failure): Fact => {
    const message = `Nothing was sent, since earlier work could not be cleared away. Try again. ${failure.message}`
    return { _tag: "CleanupFailed", failure: { ...failure, message } }
  }
  return {
    run: Effect.match(unlessGone(calls), {
      onSuccess: () => ({ _tag: "CleanedUp", done: cleanup }),
      onFailure: (error) => cleanupFailed(failureOf(error)),
    }),
    ifItDies: cleanupFailed,
  }
}
