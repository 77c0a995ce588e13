/** What the runtime holds for the running turn beside the machine's ids: contents, waiting callers, the span and the usage. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import { BackendError } from "../../../Backend.ts"
import type { Command } from "../../../CommandExecutor.ts"
import type { Content } from "../../../Content.ts"
import type { CycleOutcome, Usage } from "../../../SessionEvent.ts"
import type { Kind } from "../../../Turn.ts"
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

/** The runtime changes it while it reads an event, which is synchronous code on the hot path. So it uses `Unsafe` calls. */
export class RunningTurn {
  readonly id: string
  readonly kind: Kind
  /** A wake has no submission. */
  readonly submission: Submission | undefined
  readonly span: Tracer.Span
  readonly messages = new Map<string, TurnMessage>()
  /** Completes once the backend has no more work for the turn. A command's drain waits for it. */
  readonly drained = Deferred.makeUnsafe<void>()
  /** Completes when the user stops the turn, or when it ends. An executor that has not started by then never does. */
  readonly calledOff = Deferred.makeUnsafe<void>()
  /**
   * Set until a command with a `messageId` has looked in the history for an earlier run of itself, and found its
   * executor. No steer is sent before then, since the history would show that steer as such a run.
   */
  historyCheck: Deferred.Deferred<void> | undefined
  readonly #readByThisCycle = new Set<string>()
  /** This is set once a command's executor has been looked up. */
  executor: ExecutorPlace | undefined
  /** True once the executor has returned, failed or been interrupted. */
  executorHasReturned = false
  /** The span of the cycle that is working for the turn. */
  cycleSpan: Tracer.Span | undefined
  usage: Usage | undefined
  /** True once one of its messages has been delivered. */
  inHistory = false
  #stopped = false

  constructor(id: string, kind: Kind, submission: Submission | undefined, span: Tracer.Span) {
    this.id = id
    this.kind = kind
    this.submission = submission
    this.span = span
    const mayBeRepeat = submission?.source._tag === "Submitted" && submission.request.messageId !== undefined
    if (kind === "command" && mayBeRepeat) this.historyCheck = Deferred.makeUnsafe()
  }

  /** True once the user has stopped the turn. */
  get isStopped(): boolean {
    return this.#stopped
  }

  addMessage(inputId: string, content: ReadonlyArray<Content>, author: TurnMessage["author"]): TurnMessage {
    const message: TurnMessage = { content, author, accepted: Deferred.makeUnsafe(), outcome: Deferred.makeUnsafe() }
    this.messages.set(inputId, message)
    return message
  }

  delivered(inputId: string): void {
    const message = this.messages.get(inputId)
    if (!message) return
    this.#readByThisCycle.add(inputId)
    Deferred.doneUnsafe(message.accepted, Effect.void)
  }

  cycleEnded(outcome: CycleOutcome): void {
    const inputIds = [...this.#readByThisCycle]
    this.#readByThisCycle.clear()
    for (const inputId of inputIds) this.release(inputId, outcome)
  }

  /** Answers whoever waits for a message. One that a stop catches before it is sent counts as accepted, and stopped. */
  release(inputId: string, outcome?: CycleOutcome): void {
    const message = this.messages.get(inputId)
    if (!message) return
    this.messages.delete(inputId)
    const neverSent = Effect.suspend(
      () => new BackendError({ reason: "failed", message: "The turn ended before the backend took the message." }),
    )
    Deferred.doneUnsafe(message.accepted, this.#stopped ? Effect.void : neverSent)
    Deferred.doneUnsafe(message.outcome, Effect.succeed(outcome))
  }

  stop(): void {
    this.#stopped = true
    Deferred.doneUnsafe(this.calledOff, Effect.void)
  }

  finishDraining(): void {
    Deferred.doneUnsafe(this.drained, Effect.void)
  }

  end(): void {
    Deferred.doneUnsafe(this.calledOff, Effect.void)
    this.finishDraining()
    for (const inputId of this.messages.keys()) this.release(inputId)
  }

  addUsage(step: Usage): void {
    const sum = this.usage
    this.usage = sum
      ? {
          input: sum.input + step.input,
          output: sum.output + step.output,
          reasoning: sum.reasoning + step.reasoning,
          cacheRead: sum.cacheRead + step.cacheRead,
          cacheWrite: sum.cacheWrite + step.cacheWrite,
        }
      : step
  }
}
