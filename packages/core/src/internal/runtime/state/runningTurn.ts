/** What the runtime holds for the running turn beside the machine's ids: contents, waiting callers, the span and the usage. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import { BackendError } from "../../../Backend.ts"
import type { Command } from "../../../CommandExecutor.ts"
import type { Content } from "../../../Content.ts"
import type { CycleOutcome, Usage } from "../../../SessionEvent.ts"
import type { Kind, Outcome, UpdateOf } from "../../../Turn.ts"
import { LastMessage } from "../../lastMessage.ts"
import { sumOf } from "@acp-lifetime/shared/usage"
import type { Telemetry } from "../telemetry.ts"
import type { Submission } from "./submission.ts"

/** A message of the turn, from the moment it is added until the cycle that read it ends. */
export interface TurnMessage {
  readonly content: ReadonlyArray<Content>
  readonly author: "user" | "executor"
  /** Completes once the backend has the message. */
  readonly accepted: Deferred.Deferred<void, BackendError>
  /** Gives the outcome of the cycle that read the message, or `undefined` if none did within the turn. */
  readonly outcome: Deferred.Deferred<CycleOutcome | undefined>
}

/** Where a command's executor runs. A host's executor comes with the command that was registered. */
export type ExecutorPlace = { readonly _tag: "Host"; readonly command: Command } | { readonly _tag: "Backend" }

/** What a running turn is made from. */
interface TurnOptions {
  readonly id: string
  readonly kind: Kind
  readonly sessionId: string
  readonly submission: Submission | undefined
  readonly telemetry: Telemetry
}

/** The methods are synchronous, and so use `Unsafe` calls, because the runtime calls them while it reads an event. */
export class RunningTurn {
  readonly id: string
  readonly kind: Kind
  /** A wake has no submission. */
  readonly submission: Submission | undefined
  readonly span: Tracer.Span
  readonly reply = new LastMessage()
  readonly #sessionId: string
  readonly #telemetry: Telemetry
  readonly #messages = new Map<string, TurnMessage>()
  readonly #readByThisCycle = new Set<string>()
  readonly #drained = Deferred.makeUnsafe<void>()
  readonly #calledOff = Deferred.makeUnsafe<void>()
  #historyCheck: Deferred.Deferred<void> | undefined
  #executor: ExecutorPlace | undefined
  #executorHasReturned = false
  /** The span of the cycle that is working for the turn. */
  #cycleSpan: Tracer.Span | undefined
  #usage: Usage | undefined
  #inHistory: boolean
  #stopped = false
  #isCutShort = false

  constructor({ id, kind, sessionId, submission, telemetry }: TurnOptions) {
    const arrival = submission?.arrival
    const parentSpan = arrival?._tag === "Submitted" ? arrival.parentSpan : undefined
    this.id = id
    this.kind = kind
    this.submission = submission
    this.span = telemetry.start("turn", parentSpan, { "session.id": sessionId, "turn.kind": kind })
    this.#sessionId = sessionId
    this.#telemetry = telemetry
    this.#inHistory = arrival?._tag === "Followed" || (arrival?._tag === "Resumed" && arrival.inHistory)
    const mayBeRepeat = arrival?._tag === "Submitted" && submission?.request.messageId !== undefined
    if (kind === "command" && mayBeRepeat) this.#historyCheck = Deferred.makeUnsafe()
  }

  /** The update that tells of the turn's start. */
  get started(): UpdateOf<"TurnStarted"> {
    const round = this.submission?.request.round
    return { _tag: "TurnStarted", turnId: this.id, kind: this.kind, ...(round && { round }) }
  }

  /** The messages that no cycle has finished with, by input id. */
  get messages(): ReadonlyMap<string, TurnMessage> {
    return this.#messages
  }

  /** The sum over the model calls so far. */
  get usage(): Usage | undefined {
    return this.#usage
  }

  /** True once one of the turn's messages has been delivered. */
  get inHistory(): boolean {
    return this.#inHistory
  }

  /** True once the user has stopped the turn. */
  get isStopped(): boolean {
    return this.#stopped
  }

  /** Where the command's executor runs. This is `undefined` until the executor has been looked up. */
  get executor(): ExecutorPlace | undefined {
    return this.#executor
  }

  /** True from the lookup of the executor until it has returned, failed or been interrupted. */
  get executorIsRunning(): boolean {
    return this.#executor !== undefined && !this.#executorHasReturned
  }

  /** Whether the turn is a host's command that asked to be resumed, or a prompt that a usage limit has cut short. */
  get isResumable(): boolean {
    if (this.kind === "prompt") return this.#isCutShort
    const executor = this.#executor
    return executor?._tag === "Host" ? executor.command.resumable === true : this.submission?.arrival._tag === "Resumed"
  }

  /** Waits until the user stops the turn, or the turn ends. An executor that has not started by then never does. */
  get calledOff(): Effect.Effect<void> {
    return Deferred.await(this.#calledOff)
  }

  /** Waits until the backend has no more work for the turn. This is a command's drain. */
  get drained(): Effect.Effect<void> {
    return Deferred.await(this.#drained)
  }

  /**
   * Waits until a command with a `messageId` has looked in the history for an earlier run of itself, and has found its
   * executor. No steer is sent before then, since the history would show that steer as such a run. This is `undefined`
   * if no such check is under way.
   */
  get historyCheck(): Effect.Effect<void> | undefined {
    return this.#historyCheck && Deferred.await(this.#historyCheck)
  }

  /** Ends the check of the history. `record` runs before any waiting steer does, so that it can journal the turn first. */
  endHistoryCheck(record: () => void): void {
    const check = this.#historyCheck
    this.#historyCheck = undefined
    record()
    if (check) Deferred.doneUnsafe(check, Effect.void)
  }

  executorFound(place: ExecutorPlace): void {
    this.#executor = place
  }

  executorReturned(): void {
    this.#executorHasReturned = true
  }

  /** Notes whether the turn waits for the message that makes it go on after a usage limit. */
  setCutShort(isCutShort: boolean): void {
    this.#isCutShort = isCutShort
  }

  enterHistory(): void {
    this.#inHistory = true
  }

  addMessage(inputId: string, content: ReadonlyArray<Content>, author: TurnMessage["author"]): TurnMessage {
    const message: TurnMessage = { content, author, accepted: Deferred.makeUnsafe(), outcome: Deferred.makeUnsafe() }
    this.#messages.set(inputId, message)
    return message
  }

  /** Starts the span of the running cycle, unless that cycle has one already. */
  cycleWorked(): void {
    this.#cycleSpan ??= this.#telemetry.start("cycle", this.span, { "session.id": this.#sessionId })
  }

  endCycleSpan(outcome: Outcome): void {
    if (this.#cycleSpan) this.#telemetry.end(this.#cycleSpan, outcome)
    this.#cycleSpan = undefined
  }

  /** Notes that the running cycle has read a message. */
  delivered(inputId: string): void {
    const message = this.#messages.get(inputId)
    if (!message) return
    this.#readByThisCycle.add(inputId)
    Deferred.doneUnsafe(message.accepted, Effect.void)
  }

  /** Gives the outcome to the callers that wait for the messages which this cycle has read. */
  cycleEnded(outcome: CycleOutcome): void {
    const inputIds = [...this.#readByThisCycle]
    this.#readByThisCycle.clear()
    for (const inputId of inputIds) this.release(inputId, outcome)
  }

  /** Answers the callers that wait for a message. If the turn was stopped before the message was sent, the message counts as accepted. */
  release(inputId: string, outcome?: CycleOutcome): void {
    const message = this.#messages.get(inputId)
    if (!message) return
    this.#messages.delete(inputId)
    const neverSent = Effect.suspend(
      () => new BackendError({ reason: "failed", message: "The turn ended before the backend took the message." }),
    )
    Deferred.doneUnsafe(message.accepted, this.#stopped ? Effect.void : neverSent)
    Deferred.doneUnsafe(message.outcome, Effect.succeed(outcome))
  }

  stop(): void {
    this.#stopped = true
    Deferred.doneUnsafe(this.#calledOff, Effect.void)
  }

  finishDraining(): void {
    Deferred.doneUnsafe(this.#drained, Effect.void)
  }

  end(): void {
    Deferred.doneUnsafe(this.#calledOff, Effect.void)
    this.finishDraining()
    for (const inputId of this.#messages.keys()) this.release(inputId)
  }

  addUsage(step: Usage): void {
    this.#usage = sumOf(this.#usage, step)
  }
}
