/**
 * The agent's work on one prompt, or on something that it has begun by itself. The work may include many model calls.
 * The engine stores it as one `CycleEngine.Step`, because ACP does not say where each model call begins.
 */
import type { SessionEvent } from "@acp-lifetime/core"
import type { CycleEngine } from "@acp-lifetime/model"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import type { AgentRefused } from "../process/connection.ts"
import type { Activity, Habits } from "../process/habits.ts"
import { type WrappedSession, showsWork, type Work } from "../sessions/wrappedSession.ts"
import { allowingResponse } from "../sessions/levels.ts"
import { endsCall, Recorder } from "./recorder.ts"
import { isRefusal, type RequestKind } from "./requests.ts"
import type { Run } from "../sessions/router.ts"
import { Spending, type Spent, usageOf } from "./spending.ts"

const callsForCheckpoint = 16

/** Receives the session's messages from `WrappedSession.handOver` until `end`. */
export class AgentWork implements Work {
  readonly recorder: Recorder
  /** The engine's record of this work. */
  readonly step: CycleEngine.Step
  /** Each sign of work opens this latch. A fiber closes it before it waits for the next sign. */
  readonly stirred = Latch.makeUnsafe()
  /** Each input opens this latch. */
  readonly hasInput = Latch.makeUnsafe()
  /** The activity that the agent has last reported. Only some agents report any. */
  activity: Activity | undefined
  /** The text that the agent has sent since it said that it had failed. */
  errorText = ""
  /** The error with which the agent has answered the prompt. */
  error: AgentRefused | undefined
  /** True if the prompt is a command, which the agent may answer without its model. */
  isCommand = false
  hasWorked = false
  /** True if there is output that no checkpoint has stored. */
  isUnsaved = true
  /** Opens after every few tool calls, whose output stays in memory until a checkpoint has stored it. */
  readonly hasMuchUnsaved = Latch.makeUnsafe()
  #endedCalls = 0
  /**
   * `isOver` is true once the agent has answered, or has ended work that it began itself. `isWhole` is true if nothing
   * cut the work short.
   */
  isOver = false
  isWhole = false
  /** The tokens that the agent's answer reports. */
  usage: SessionEvent.Usage | undefined
  openRequests = 0
  wasDeclined = false
  /**
   * The message that the user gave with a refusal. The model is stopped, and is then sent this message in a further
   * prompt.
   */
  followUp: string | undefined
  readonly #wrapped: WrappedSession
  readonly #cycle: CycleEngine.Cycle
  readonly #run: Run
  readonly #cancelled = Deferred.makeUnsafe<void>()
  readonly #habits: Habits
  readonly #spending: Spending
  /** True from a rate limit at which the agent waits, until its next output. The user is told of such a wait once. */
  #waitsAtRateLimit = false

  constructor(wrapped: WrappedSession, cycle: CycleEngine.Cycle, run: Run) {
    this.#wrapped = wrapped
    this.#cycle = cycle
    this.#run = run
    this.#habits = wrapped.live?.agent.habits ?? {}
    this.#spending = new Spending(this.#habits, this.#cost, (spent) => this.#reportCall(spent))
    this.step = cycle.beginStep()
    this.recorder = new Recorder(wrapped.session.id, this.step)
  }

  add(params: Fields): void {
    this.recorder.add(params)
    this.isUnsaved = true
    const update = fieldsOf(params.update)
    if (endsCall(update) && ++this.#endedCalls % callsForCheckpoint === 0) this.hasMuchUnsaved.openUnsafe()
    this.hasWorked ||= showsWork(update)
    this.stirred.openUnsafe()
    if (params.sessionId !== undefined) return
    if (this.activity === "failed") this.errorText += stringAt(update, "content", "text") ?? ""
    if (showsWork(update)) {
      this.#waitsAtRateLimit = false
      this.#spending.onOutput()
    }
    if (endsCall(update) && !this.recorder.hasOpenCalls) this.#spending.onToolsEnded()
    const usage = this.#habits.hasTokensInChunks && usageOf(update._meta)
    if (usage) this.#spending.onCall(usage)
  }

  notice(update: Fields): void {
    if (update.sessionUpdate === "usage_update") this.#spending.onUsageUpdate(update, this.#cost)
    if (!this.#waitsAtRateLimit && this.#habits.waitsAtRateLimit?.(update)) this.#reportWait()
    const activity = this.#habits.activityOf?.(update)
    if (!activity) return
    this.activity = activity
    this.stirred.openUnsafe()
  }

  onInput(): void {
    this.hasInput.openUnsafe()
  }

  ask(kind: RequestKind, params: Fields, signal: AbortSignal): Promise<unknown> {
    if (Deferred.isDoneUnsafe(this.#cancelled)) return Promise.resolve(kind.cancelled)
    if (params.toolCall && !params.sessionId) this.recorder.track(fieldsOf(params.toolCall), { isAsking: true })
    const allowed = allowingResponse(this.#wrapped.session.info, params, fieldsOf(params.toolCall))
    if (allowed) {
      this.hasWorked = true
      return Promise.resolve(allowed)
    }
    const ids = {
      sessionId: this.#wrapped.session.id,
      requestId: this.#cycle.newId(),
      messageId: this.step.messageId,
    }
    this.hasWorked = true
    this.openRequests++
    const event = kind.eventOf(ids, params)
    const request = event._tag === "PermissionAsked" ? { ...event, view: this.recorder.viewOfRequest(params) } : event
    const response = this.#cycle.ask(request).pipe(
      Effect.raceFirst(Effect.as(Deferred.await(this.#cancelled), undefined)),
      Effect.map((answer) => {
        if (!answer) return kind.cancelled
        this.wasDeclined = isRefusal(answer)
        if (answer.native !== undefined) return answer.native
        // The port promises that a refusal stops the model, and many agents would let it go on.
        if (this.wasDeclined) this.cancel()
        if (answer._tag === "Dismiss" && answer.message) this.followUp = answer.message
        else if (this.wasDeclined) this.#cycle.stop({ _tag: "Interrupted", reason: "declined" })
        return kind.responseOf(answer, params)
      }),
      Effect.ensuring(
        Effect.sync(() => {
          this.openRequests--
          this.stirred.openUnsafe()
        }),
      ),
    )
    return this.#run(response, { signal }).catch(() => kind.cancelled)
  }

  /** Tells the agent to stop, and then answers its requests, since some agents stop only once those are answered. */
  cancel(): void {
    if (Deferred.isDoneUnsafe(this.#cancelled)) return
    this.#wrapped.cancel()
    Deferred.doneUnsafe(this.#cancelled, Effect.void)
  }

  end(): void {
    this.#wrapped.handOver(undefined)
    Deferred.doneUnsafe(this.#cancelled, Effect.void)
    this.recorder.close({ isCutShort: !this.isWhole })
    this.step.end(this.#spending.rest(this.usage, this))
  }

  get #cost(): number {
    return this.#wrapped.note.cost?.total ?? 0
  }

  #reportWait(): void {
    this.#waitsAtRateLimit = true
    const report = (at: number): void =>
      this.step.record({
        _tag: "RetryScheduled",
        sessionId: this.#wrapped.session.id,
        attempt: 2,
        at,
        isTimeUnknown: true,
        failure: { code: "rate-limit", message: "The provider's rate limit was reached." },
      })
    void this.#run(Effect.map(Clock.currentTimeMillis, report)).catch(() => {})
  }

  /** One prompt holds many calls of the model. Each gets a `StepEnded` of its own, which is what a budget counts. */
  #reportCall(spent: Spent): void {
    this.step.record({
      _tag: "StepEnded",
      sessionId: this.#wrapped.session.id,
      messageId: this.#cycle.newId(),
      ...spent,
    })
  }
}
