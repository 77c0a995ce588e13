/**
 * Submits a v2 prompt, and waits until its message is in the conversation. That is when the model has received it or, for
 * a command, when its turn has begun. Until then a stop can still withdraw the message, so its prompt is not answered.
 */
import { Backend, Content, type Sessions, type Turn } from "@acp-lifetime/core"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { type AgentError, Cancelled, TurnFailed } from "../connection/errors.ts"
import type { Services } from "../connection/services.ts"
import type { Inserted } from "./inserted.ts"

/** A message that is not in the conversation yet. */
export interface Message {
  readonly turnId: string
  readonly request: Turn.Request
  /** Whether the client has sent a Cancel or a close since this prompt. */
  readonly isStopped: () => boolean
  /** Completes when the client withdraws this prompt. */
  readonly unwanted: Deferred.Deferred<void>
}

/** The messages of one client in one session. */
export interface Deliveries {
  /** Hands the message to the runtime before it first waits, and returns its id once it is in the conversation. */
  readonly deliver: (message: Message) => Effect.Effect<string, AgentError>
  /**
   * Gives the echo for a delivered input, if the input is one of this client's messages. The runtime publishes no echo
   * if an outage ended the message's turn before the event stream showed the delivery.
   */
  readonly echoOf: (inputId: string) => Turn.UpdateOf<"Prompted"> | undefined
  /** Takes note of an update that the client has been shown. */
  readonly note: (update: Turn.Update) => void
}

/** A message that has been handed to the runtime. */
interface Pending extends Message {
  readonly order: number
  readonly inputId: string
  readonly inserted: Deferred.Deferred<string>
  /** Set while the message is a steer. */
  steer?: Steer | undefined
}

/** A message's attempt to join a running turn. */
interface Steer {
  readonly turnId: string
  /** Completes when the message leaves the backend's intake unread. */
  readonly unread: Deferred.Deferred<void>
  readonly ended: Deferred.Deferred<Turn.Outcome>
}

type Placed<Tag> = Extract<Sessions.Placement, { readonly _tag: Tag }>

const isStop = (outcome: Turn.Outcome): boolean =>
  outcome._tag === "Stopped" || (outcome._tag === "Interrupted" && outcome.reason === "user")

const isDisconnect = (outcome: Turn.Outcome): boolean => outcome._tag === "Stopped" && outcome.intent === "disconnect"

const neverRead = (): Backend.BackendError =>
  new Backend.BackendError({
    reason: "failed",
    message: "The turn ended before the model read the message. Send it again.",
  })

/** Makes the deliveries of one session. */
export const make = ({ backend, call }: Services, attachment: Sessions.Attachment, inserted: Inserted): Deliveries => {
  const sessionId = attachment.info.id
  const pending = new Map<string, Pending>()
  let count = 0
  /** The latest of the client's messages, and the turn that it was given to. */
  let newest = { order: 0, turnId: "" }

  const givenTo = (turnId: string, { order }: Pending): void => {
    if (order >= newest.order) newest = { order, turnId }
  }

  /** Runs `takeBack` if the client withdraws the prompt. It never returns. */
  const whenUnwanted = ({ unwanted }: Pending, takeBack: Effect.Effect<void, unknown>): Effect.Effect<never> =>
    Deferred.await(unwanted).pipe(Effect.andThen(Effect.ignore(takeBack)), Effect.andThen(Effect.never))

  const awaitOwnTurn = Effect.fnUntraced(function* (
    message: Pending,
    { result }: Placed<"Submitted">,
  ): Effect.fn.Return<string, AgentError> {
    const { turnId, request, inputId } = message
    const { outcome } = yield* Effect.raceFirst(result, whenUnwanted(message, attachment.queue.cancel(turnId)))
    // If the outcome shows that the turn has run, but its message was never reported, then the prompt ran earlier under
    // the same key.
    const hasRun = outcome._tag === "Completed" || (!!request.command && isDisconnect(outcome))
    const earlier = inserted.seen(turnId) ?? (hasRun && (request.command ? turnId : inputId))
    return earlier || (yield* outcome._tag === "Failed" ? new TurnFailed(outcome.failure) : new Cancelled())
  })

  /** Returns only if the running turn does not read the message, and it should be sent again. */
  const awaitUnread = Effect.fnUntraced(function* (
    message: Pending,
    steer: Steer,
    { turnId, accepted }: Placed<"Steered">,
  ): Effect.fn.Return<void, AgentError> {
    /** A command may go on for hours after a cycle has failed. Any other turn is about to end, and will say why. */
    const commandGoesOn = Effect.map(
      attachment.state,
      (state) => "kind" in state && state._tag !== "Stopping" && state.turnId === turnId && state.kind === "command",
    )
    yield* accepted.pipe(
      // The message may have arrived despite the error, or may have failed together with the turn's own prompt. The end
      // of the turn shows which.
      Effect.catchTag("BackendError", (error) =>
        Effect.flatMap(commandGoesOn, (goesOn) =>
          (goesOn && error.reason !== "uncertain") || error.reason === "invalid" ? Effect.fail(error) : Effect.void,
        ),
      ),
    )
    const leftIntake = Effect.gen(function* () {
      yield* Deferred.await(steer.unread)
      // A message that a stop has withdrawn may still arrive, so in that case the end of the turn decides.
      return Deferred.isDoneUnsafe(message.unwanted) || (yield* commandGoesOn) ? false : yield* Effect.never
    })
    const wasStopped = yield* Effect.raceAllFirst([
      Effect.map(Deferred.await(steer.ended), isStop),
      leftIntake,
      whenUnwanted(
        message,
        Effect.suspend(() => call(backend.withdraw(sessionId, message.inputId))),
      ),
    ])
    if (wasStopped || message.isStopped() || Deferred.isDoneUnsafe(message.unwanted)) return yield* new Cancelled()
    // The messages of one client enter the conversation in their order, or not at all.
    if (newest.order > message.order && newest.turnId !== turnId) return yield* neverRead()
  })

  /** Lets the runtime place the message. A steer that its turn did not read is sent once more. */
  const send = Effect.fnUntraced(function* (message: Pending, isAgain: boolean): Effect.fn.Return<string, AgentError> {
    const state = yield* attachment.state
    // The running turn may report on the message before `steerOrSubmit` has returned, so the watch begins first.
    const turnId = "kind" in state ? state.turnId : message.turnId
    const steer: Steer = { turnId, unread: Deferred.makeUnsafe(), ended: Deferred.makeUnsafe() }
    message.steer = steer
    const placed = yield* attachment.steerOrSubmit({ ...message.request, messageId: message.turnId })
    givenTo(placed.turnId, message)
    if (placed._tag === "Submitted") {
      message.steer = undefined
      return yield* awaitOwnTurn(message, placed)
    }
    yield* awaitUnread(message, steer, placed)
    return isAgain ? yield* neverRead() : yield* send(message, true)
  })

  return {
    deliver: (given) =>
      Effect.suspend(() => {
        const inputId = backend.inputId(sessionId, given.turnId)
        const message: Pending = { ...given, order: ++count, inputId, inserted: Deferred.makeUnsafe() }
        pending.set(message.turnId, message)
        return Effect.raceFirst(Deferred.await(message.inserted), send(message, false)).pipe(
          Effect.ensuring(Effect.sync(() => pending.delete(message.turnId))),
        )
      }),
    echoOf: (inputId) => {
      const message = [...pending.values()].find((each) => each.inputId === inputId)
      if (!message || message.request.command) return undefined
      const turnId = message.steer?.turnId ?? message.turnId
      return { _tag: "Prompted", turnId, inputId, content: Content.from(message.request.content) }
    },
    note: (update) => {
      const { _tag } = update
      if (
        _tag !== "Prompted" &&
        _tag !== "Boundary" &&
        _tag !== "InputWithdrawn" &&
        _tag !== "TurnEnded" &&
        _tag !== "Replayed"
      )
        return
      // Completing a message runs its fiber at once, which may add to `pending`.
      const messages = [...pending.values()]
      for (const message of messages) {
        const { steer } = message
        const messageId = inserted.seen(message.turnId)
        if (messageId !== undefined) Deferred.doneUnsafe(message.inserted, Effect.succeed(messageId))
        else if (_tag === "InputWithdrawn" && steer && update.inputId === message.inputId) {
          Deferred.doneUnsafe(steer.unread, Effect.void)
        } else if (_tag === "TurnEnded" && steer?.turnId === update.turnId) {
          Deferred.doneUnsafe(steer.ended, Effect.succeed(update.outcome))
        }
      }
    },
  }
}
