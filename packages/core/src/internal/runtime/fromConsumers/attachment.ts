/**
 * The calls that one consumer makes on a session, checked and turned into the machine's facts. Each call reaches the
 * machine before it first waits, so that calls take effect in the order in which they are started.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { constTrue } from "effect/Function"
import * as Option from "effect/Option"
import { BackendError } from "../../../Backend.ts"
import * as Content from "../../../Content.ts"
import type { JournalError } from "../../../Journal.ts"
import type { Extent } from "../../../SessionEvents.ts"
import { type Message, Refused, type Request, type Result } from "../../../Turn.ts"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import { commandsOf, send, type Sender } from "../../commands/sending.ts"
import type { Mailbox } from "../../consumers/mailbox.ts"
import { isHeld, stopsAreAnswered, takesSteers } from "../../machine/state.ts"
import type { Attachment, Handle, Observed, Placement, Steered, StopIntent, StopOptions } from "../../sessionApi.ts"
import { isReserved } from "../../turnIds.ts"
import { withReply } from "../actions/backendTasks.ts"
import { checkRoom, unreadInputsOf } from "./messageLimits.ts"
import type { Runtime } from "../runtime.ts"
import { idsRemembered } from "../state/recentIds.ts"
import { Submission } from "../state/submission.ts"

/** The consumer behind an attachment. */
export interface Consumer {
  readonly mailbox: Mailbox
  readonly lastTurns?: number | undefined
}

/** A runtime, and the way to have its session replayed. */
export interface ReplayableRuntime {
  readonly runtime: Runtime
  /** Asks the subscription for a `Replayed` for the consumers that wait for one. */
  readonly requestReplay: (extent: Extent) => Effect.Effect<void, BackendError>
}

/** The refusal of a request that the journal could not store. */
export const notStored = ({ message }: JournalError): Refused => new Refused({ reason: "not-stored", message })

/** Cancels one turn. If the turn is a command that waits to be resumed, the cycle that it left running is stopped too. */
function cancelTurn({ machine, turn, queued }: Runtime, id: string): void {
  const waitsForOwnCycle =
    turn?.kind === "wake" && queued.find((each) => each.turnId === id)?.arrival._tag === "Resumed"
  machine.dispatch({ _tag: "CancelRequest", id })
  if (waitsForOwnCycle) machine.dispatch({ _tag: "CancelRequest", id: turn.id })
}

/** What the calls of one consumer share. The calls are functions of this module, so an idle consumer holds little. */
interface Caller extends Consumer, ReplayableRuntime, Pick<Sender, "latestStop"> {
  /** The turn ids and input ids that this consumer has sent most recently. There is room for all that may be waiting. */
  ownIds?: BoundedMap<string, true>
}

function noteOwnId(caller: Caller, id: string): void {
  caller.ownIds ??= new BoundedMap(idsRemembered + 2 * caller.runtime.services.limits.queueLength)
  caller.ownIds.set(id, true)
}

const isClosed = ({ mailbox, runtime }: Caller): boolean => mailbox.isClosed || runtime.machine.state.disconnected

const checkOpen = (caller: Caller): Effect.Effect<void, Refused> =>
  isClosed(caller) ? new Refused({ reason: "closed", message: "The session is closed. Open it again." }) : Effect.void

/** Changes a queued turn, and returns once the journal has the change. */
const changeQueued = (
  runtime: Runtime,
  turnId: string,
  apply: (submission: Submission) => void,
): Effect.Effect<void, Refused> =>
  Effect.suspend(() => {
    const submission = runtime.queued.find((each) => each.turnId === turnId)
    if (!submission) {
      const message = `Turn ${turnId} is not in the queue. It may have started, or been cancelled.`
      return Effect.fail(new Refused({ reason: "not-queued", message }))
    }
    apply(submission)
    // The change has taken effect either way, and the runtime logs a failed write and tries it again.
    return Effect.ignore(runtime.stored)
  })

const editQueued = Effect.fnUntraced(function* (caller: Caller, id: string, request: Omit<Request, "messageId">) {
  const { runtime } = caller
  yield* checkOpen(caller)
  yield* checkRoom(runtime, request, { ahead: 0, replaces: id })
  yield* changeQueued(runtime, id, (submission) => {
    submission.edit(request)
    runtime.machine.dispatch({ _tag: "Replace", queued: runtime.queueEntryOf(submission) })
  })
})

/** Whether a new turn joins a queue. One that is sent during a pause does not, because it is meant to try at once. */
const joinsQueue = ({ machine: { state }, queued }: Runtime): boolean =>
  !state.isPaused && (state.activity._tag === "Running" || queued.length > 0)

/**
 * A new order for the agent's own goal, such as `/goal pause`, takes the place of the turn that would go on with that goal
 * at the reset. Behind that turn, the order would wait for as long as the goal runs.
 */
function dropPausedGoal(runtime: Runtime, { command, round }: Request): void {
  const { state } = runtime.machine
  if (!state.isPaused || round || command?.name !== "goal" || /^(status)?$/i.test(command.text.trim())) return
  const held = isHeld(state) ? runtime.turn?.submission : undefined
  for (const { turnId, request } of [...runtime.queued, ...(held ? [held] : [])]) {
    if (request.round?.of === "goal" || request.command?.name === "goal") cancelTurn(runtime, turnId)
  }
}

/** Ends the pause at the user's wish, and returns whether the session was shown as paused. */
function resume({ machine, pause, audience }: Runtime): boolean {
  if (!machine.state.isPaused) return false
  const wasShown = audience.pause !== undefined
  pause.forgetAttempts()
  machine.dispatch({ _tag: "Resume" })
  return wasShown
}

const submit = Effect.fnUntraced(function* (caller: Caller, request: Request): Effect.fn.Return<Handle, Refused> {
  const { runtime, mailbox } = caller
  const { info, services, machine } = runtime
  const parentSpan = Option.getOrUndefined(yield* Effect.option(Effect.currentParentSpan))
  const answered = yield* Deferred.make<Result>()
  const turnId = request.messageId ?? crypto.randomUUID()
  if (isReserved(turnId)) {
    const message = `Ids that begin with "wake:" or "at:" name the library's own turns. Choose another than "${turnId}".`
    return yield* new Refused({ reason: "reserved-id", message })
  }
  const ended = runtime.journal.record.ended.find((turn) => turn.turnId === turnId)
  if (ended) {
    const { command: _, ...ending } = ended
    return { turnId, result: Effect.andThen(mailbox.caughtUp, withReply(runtime, ending)), cancel: Effect.void }
  }
  if (!runtime.pending.has(turnId)) {
    yield* checkOpen(caller)
    yield* checkRoom(runtime, request, { ahead: machine.state.queue.length })
    const message = runtime.supervisors.refusal()
    if (message !== undefined) return yield* new Refused({ reason: "blocked", message })
  }

  const earlier = runtime.pending.get(turnId)
  if (!earlier) dropPausedGoal(runtime, request)
  const submission =
    earlier ?? new Submission(turnId, request, { _tag: "Submitted", parentSpan, isQueued: joinsQueue(runtime) })
  submission.onResult((result, hasUpdates) => {
    const answer = (): void => void Deferred.doneUnsafe(answered, Effect.succeed(result))
    if (hasUpdates) mailbox.afterUpdates(answer)
    else answer()
  })
  noteOwnId(caller, request.command ? turnId : services.backend.inputId(info.id, turnId))
  if (!earlier && machine.state.isPaused && !submission.isLeftToRun) runtime.pause.noteWaitingUser(turnId)
  // The pause ends first, or it would be shown for a moment as holding this turn back.
  if (!earlier && !request.round) resume(runtime)
  if (!earlier) runtime.enqueue(submission)
  yield* Effect.catch(Effect.andThen(runtime.stored, submission.confirmStored), (error) => {
    // The turn stays if an earlier `submit` of it was acknowledged, or if a later write has stored it after all.
    if (!earlier) submission.refuse(error)
    if (!submission.isRefused) return Effect.void
    machine.dispatch({ _tag: "NotStored", id: turnId, failure: { code: "not-stored", message: error.message } })
    // A write that failed may have been stored in part, so its removal comes before the refusal.
    return Effect.andThen(Effect.ignore(runtime.stored), Effect.fail(notStored(error)))
  })
  const cancel = Effect.sync(() => {
    if (runtime.pending.get(turnId) === submission) cancelTurn(runtime, turnId)
  })
  // The result is stored first, or a crash just after the answer could run a cancelled prompt after all.
  const result = Effect.tap(Deferred.await(answered), Effect.ignore(runtime.stored))
  return { turnId, result, cancel }
})

/** Adds a message to the running turn without waiting. It gives `undefined` if no turn can take the message. */
const addSteer = Effect.fnUntraced(function* (
  caller: Caller,
  message: Message,
): Effect.fn.Return<Steered | undefined, Refused> {
  const { runtime } = caller
  const { info, services, machine } = runtime
  yield* checkOpen(caller)
  const inputId = services.backend.inputId(info.id, message.messageId ?? crypto.randomUUID())
  const joined = runtime.recent.turnThatRead(inputId)
  if (joined !== undefined) return { _tag: "Steered", turnId: joined, accepted: Effect.void }
  if (!runtime.turn?.messages.has(inputId))
    yield* checkRoom(runtime, message, { ahead: unreadInputsOf(runtime).length })
  const { turn } = runtime
  if (!turn || !takesSteers(machine.state) || isHeld(machine.state)) return undefined
  noteOwnId(caller, inputId)
  let sent = turn.messages.get(inputId)
  if (!sent) {
    sent = turn.addMessage(inputId, Content.from(message.content), "user")
    machine.dispatch({ _tag: "AddInput", inputId })
  }
  return { _tag: "Steered", turnId: turn.id, accepted: Deferred.await(sent.accepted) }
})

const steer = Effect.fnUntraced(function* (caller: Caller, message: Message) {
  const steered = yield* addSteer(caller, message)
  if (!steered) return { _tag: "NoTurn" } as const
  yield* steered.accepted
  return { _tag: "Injected", turnId: steered.turnId } as const
})

/** Whether a request must become a turn of its own, even if the running turn could take a steer. */
function needsOwnTurn({ runtime, ownIds }: Caller, { command, messageId }: Request): boolean {
  if (command) return true
  const { services, info, pending, journal, queued } = runtime
  const isRetryOfTurn =
    messageId !== undefined &&
    (pending.has(messageId) || journal.record.ended.some(({ turnId }) => turnId === messageId))
  const isOwn = (turnId: string): boolean | undefined =>
    ownIds?.has(turnId) || ownIds?.has(services.backend.inputId(info.id, turnId))
  return isRetryOfTurn || queued.some(({ turnId }) => isOwn(turnId))
}

const steerOrSubmit = Effect.fnUntraced(function* (
  caller: Caller,
  request: Request,
): Effect.fn.Return<Placement, Refused> {
  const steered = needsOwnTurn(caller, request) ? undefined : yield* addSteer(caller, request)
  return steered ?? { _tag: "Submitted", ...(yield* submit(caller, request)) }
})

const stop = Effect.fnUntraced(function* (caller: Caller, intent: StopIntent, options: StopOptions | undefined) {
  const { runtime } = caller
  const { machine } = runtime
  if (isClosed(caller)) return yield* machine.until(stopsAreAnswered)
  caller.latestStop = { intent }
  runtime.supervisors.tell(({ beforeStop }) => beforeStop?.({ intent, cause: options?.cause }))
  // This call is how loops, budgets and goals hear of the stop. It comes first, before the session can become idle.
  yield* runtime.services.intents.stopRequested({ sessionId: runtime.info.id, intent })
  runtime.pause.startAfresh()
  machine.dispatch({ _tag: "Stop", intent, background: options?.background, cause: options?.cause })
  yield* machine.until(stopsAreAnswered)
  // The deletion itself may come after the runtime has ended, so the outcomes are forgotten now.
  if (intent === "delete") {
    runtime.journal.forgetEnded("all")
    runtime.eraseAnnotations()
  }
  if (intent === "delete") yield* runtime.children.deleteAll
  yield* Effect.ignore(runtime.stored)
})

const replay = (
  { runtime, mailbox, requestReplay }: Caller,
  lastTurns: number | undefined,
): Effect.Effect<void, BackendError> =>
  mailbox.isClosed
    ? new BackendError({ reason: "failed", message: "The session has been closed." })
    : Effect.flatten(runtime.audience.replayTo(mailbox, { history: true, lastTurns, joining: false }, requestReplay))

const allCaughtUp = Effect.fnUntraced(function* (runtime: Runtime) {
  for (const attached of runtime.attachments) yield* attached.caughtUp
  // A result is given to its caller once the journal has it.
  yield* Effect.andThen(Effect.ignore(runtime.stored), runtime.journal.flushesAreOver)
})

/** Makes one consumer's view of a runtime. */
export function makeAttachment(
  { runtime, requestReplay }: ReplayableRuntime,
  { mailbox, lastTurns }: Consumer,
): Attachment & Pick<Observed, "stop" | "replayEnd"> {
  const caller: Caller = { runtime, requestReplay, mailbox }
  const { info } = runtime
  return {
    info,
    agent: runtime.services.agent,
    services: runtime.services.port,
    // Halfway through a chain of transitions, as between one turn and the next in the queue, the session would look idle.
    state: Effect.suspend(() => Effect.map(runtime.machine.until(constTrue), () => runtime.state)),
    commands: commandsOf(caller),
    send: (message) => send(caller, message, (request) => submit(caller, request)),
    submit: (request) => submit(caller, request),
    prompt: (request) => Effect.flatMap(submit(caller, request), ({ result }) => result),
    steer: (message) => steer(caller, message),
    steerOrSubmit: (request) => steerOrSubmit(caller, request),
    stop: (intent: StopIntent, options?: StopOptions) => stop(caller, intent, options),
    resume: Effect.sync(() => !isClosed(caller) && resume(runtime)),
    queue: {
      list: Effect.sync(() => runtime.queued.map(({ turnId, request }) => ({ turnId, request }))),
      cancel: (id) => changeQueued(runtime, id, () => cancelTurn(runtime, id)),
      move: (id, index) => changeQueued(runtime, id, () => runtime.machine.dispatch({ _tag: "Move", id, index })),
      edit: (id, request) => editQueued(caller, id, request),
    },
    replay: Effect.suspend(() => replay(caller, lastTurns)),
    replayEnd: (count) => Effect.suspend(() => replay(caller, count)),
    answer: (requestId, answer) => runtime.requests.answer(requestId, answer),
    pass: (requestId, fallback) =>
      Effect.suspend(() => {
        runtime.requests.pass(requestId, mailbox, fallback)
        return runtime.dismissUnanswerable
      }),
    isOwn: ({ turnId, inputId }) => caller.ownIds?.has(inputId ?? turnId) ?? false,
    isShared: () => runtime.attachments.size > (runtime.attachments.has(mailbox) ? 1 : 0),
    caughtUp: mailbox.caughtUp,
    allCaughtUp: Effect.suspend(() => allCaughtUp(runtime)),
    remark: (text) => Effect.sync(() => runtime.audience.publish({ _tag: "Remark", sessionId: info.id, text })),
  }
}
