/** One step of a cycle: the agent's work on one prompt, or on something that it has begun by itself. */
import type { CycleEngine, SessionEvent } from "@acp-lifetime/core"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { type Fields, fieldsOf, numberAt } from "../relay/json.ts"
import { type Link, showsWork, type Work } from "./link.ts"
import { Recorder } from "./recorder.ts"
import { isRefusal, type RequestKind } from "./requests.ts"
import type { Run } from "./router.ts"

/** It takes the link's messages until `end`. */
export class Step implements Work {
  readonly recorder: Recorder
  readonly record: CycleEngine.Step
  /** Opened by each sign of work. Whoever waits for one closes it. */
  readonly stirred = Latch.makeUnsafe()
  /** Opened by each input. */
  readonly hasInput = Latch.makeUnsafe()
  /** What the agent has last said of itself, if it is one that says so. */
  activity: "working" | "idle" | undefined
  hasWorked = false
  /** True if there is output that no checkpoint has stored. */
  isUnsaved = true
  /** True once the agent has answered, or its own work has ended. `isWhole` says that nothing cut that work short. */
  isOver = false
  isWhole = false
  /** The tokens that the agent's answer reports. */
  usage: SessionEvent.Usage | undefined
  openRequests = 0
  wasDeclined = false
  /** What the user said with a refusal. The model is stopped, and then told this in a further prompt. */
  followUp: string | undefined
  readonly #link: Link
  readonly #cycle: CycleEngine.Cycle
  readonly #run: Run
  readonly #cancelled = Deferred.makeUnsafe<void>()
  readonly #costBefore: number
  /** The sum of the context sizes that the agent has reported, one for each call of the model. */
  #tokensSeen = 0

  constructor(link: Link, cycle: CycleEngine.Cycle, run: Run) {
    this.#link = link
    this.#cycle = cycle
    this.#run = run
    this.#costBefore = link.note.cost?.total ?? 0
    this.record = cycle.beginStep()
    this.recorder = new Recorder(link.session.id, this.record)
  }

  add(params: Fields): void {
    this.recorder.add(params)
    this.isUnsaved = true
    this.hasWorked ||= showsWork(fieldsOf(params.update))
    this.stirred.openUnsafe()
  }

  notice(update: Fields): void {
    if (update.sessionUpdate === "usage_update") this.#tokensSeen += numberAt(update, "used") ?? 0
    const activity = this.#link.live?.agent.habits.activityOf?.(update)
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
    const ids = { sessionId: this.#link.session.id, requestId: this.#cycle.newId(), messageId: this.record.messageId }
    this.hasWorked = true
    this.openRequests++
    const response = this.#cycle.ask(kind.eventOf(ids, params)).pipe(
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
    this.#link.cancel()
    Deferred.doneUnsafe(this.#cancelled, Effect.void)
  }

  /** Without the `usage` of an answer, the tokens are taken from the sizes of the context. */
  end(): void {
    this.#link.handOver(undefined)
    Deferred.doneUnsafe(this.#cancelled, Effect.void)
    this.recorder.close({ isCutShort: !this.isWhole })
    const cost = (this.#link.note.cost?.total ?? 0) - this.#costBefore
    const seen = this.#tokensSeen > 0 && {
      input: this.#tokensSeen,
      output: 0,
      reasoning: 0,
      cacheRead: 0,
      cacheWrite: 0,
    }
    const spent = this.usage ?? seen
    this.record.end({ ...(spent && { usage: spent }), ...(cost > 0 && { cost }) })
  }
}
