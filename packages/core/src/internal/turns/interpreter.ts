/** Runs the turn machine for one open session: applies each input, and performs the actions that follow. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Tracer from "effect/Tracer"
import type { SessionInfo } from "../../Backend.ts"
import type { Invocation } from "../../CommandExecutor.ts"
import * as Content from "../../Content.ts"
import { Busy, type Kind, type Outcome, type Request, type Result } from "../../Turn.ts"
import { failureOf } from "../calls.ts"
import { type Action, atRest, initial, type Input, type State } from "../machine/model.ts"
import { transition } from "../machine/transition.ts"
import { runCommand } from "./command.ts"
import { Feed } from "./feed.ts"
import { LiveTurn } from "./live.ts"
import * as requests from "./requests.ts"
import type { Services } from "./services.ts"

/** A turn that the host has asked for, and that has no result yet. */
export interface Submitted {
  request: Request
  readonly result: Deferred.Deferred<Result>
  readonly parent: Tracer.AnySpan | undefined
}

export type Fork = (effect: Effect.Effect<unknown>) => Fiber.Fiber<unknown>

/** At most one of each is awaited. Starting another, or the end of the turn, makes the earlier one's reply void. */
type Slot = "send" | "barrier" | "deadline"

/** How many finished messages are remembered, so that a retry is answered without the backend. */
const remembered = 256

const busyMessages = {
  turn: "A turn is still running. Wait for it to end, or cancel it.",
  wake: "The session is working on its own, as after background work. Wait for it to end, or cancel it.",
}

export class Interpreter {
  readonly services: Services
  readonly info: SessionInfo
  readonly feed = new Feed()
  readonly submitted = new Map<string, Submitted>()
  readonly cuts = new Map<string, Deferred.Deferred<void, Busy>>()
  /** Results by turn id, and the turn ids of delivered steers by input id. */
  readonly results = new Map<string, Result>()
  readonly steered = new Map<string, string>()
  state: State = initial
  live: LiveTurn | undefined
  /** Called when a turn has started or ended, after the consumer's update about it. */
  onTurn: (live: LiveTurn | undefined, outcome?: Outcome) => void = () => {}
  readonly #fork: Fork
  readonly #inputs: Array<() => Input | undefined> = []
  readonly #slots = new Map<Slot, { fiber?: Fiber.Fiber<unknown> }>()
  readonly #awaitingRest: Array<() => void> = []
  #held: Array<() => void> | undefined
  #queued = 0

  constructor(services: Services, info: SessionInfo, fork: Fork) {
    this.services = services
    this.info = info
    this.#fork = fork
  }

  dispatch(input: Input): void {
    this.#apply(() => input)
  }

  /** Holds replies back during a batch of events. A snapshot lists the inbox last, after the end of the cycle. */
  batch(observe: () => void): void {
    const held: Array<() => void> = (this.#held = [])
    observe()
    this.#held = undefined
    for (const reply of held) reply()
  }

  /** Waits until every stop so far has run its course. */
  readonly rested: Effect.Effect<void> = Effect.callback((resume) => {
    if (this.#inputs.length === 0 && atRest(this.state)) resume(Effect.void)
    else this.#awaitingRest.push(() => resume(Effect.void))
  })

  remember<A>(map: Map<string, A>, key: string, value: A): void {
    map.set(key, value)
    for (const oldest of map.keys()) {
      if (map.size <= remembered) break
      map.delete(oldest)
    }
  }

  /** An action may wake a fiber that dispatches in its turn. That input waits until all the actions are performed. */
  #apply(input: () => Input | undefined): void {
    if (this.#inputs.push(input) > 1) return
    for (const next of this.#inputs) {
      const current = next()
      if (!current) continue
      const [state, actions] = transition(this.state, current)
      this.state = state
      for (const action of actions) this.#perform(action)
    }
    this.#inputs.length = 0
    const queued = this.state.queue.filter(({ _tag }) => _tag !== "Cut").length
    if (queued !== this.#queued) this.services.telemetry.queued(queued - this.#queued)
    this.#queued = queued
    if (this.state.activity._tag !== "Stopping") this.#vacate("deadline")
    if (atRest(this.state)) for (const resume of this.#awaitingRest.splice(0)) resume()
  }

  #ask(request: Effect.Effect<Input>, wanted: () => boolean = () => true): Fiber.Fiber<unknown> {
    const traced = this.live ? Effect.withParentSpan(request, this.live.span) : request
    const reply = (input: Input): void => {
      if (this.#held) this.#held.push(() => reply(input))
      else this.#apply(() => (wanted() ? input : undefined))
    }
    return this.#fork(Effect.map(traced, reply))
  }

  #occupy(slot: Slot, request: Effect.Effect<Input>): void {
    this.#vacate(slot)
    const occupant: { fiber?: Fiber.Fiber<unknown> } = {}
    this.#slots.set(slot, occupant)
    occupant.fiber = this.#ask(request, () => this.#slots.get(slot) === occupant && this.#slots.delete(slot))
  }

  #vacate(slot: Slot): void {
    const fiber = this.#slots.get(slot)?.fiber
    this.#slots.delete(slot)
    fiber?.interruptUnsafe()
  }

  #perform(action: Action): void {
    const { services, info, live } = this
    switch (action._tag) {
      case "Start":
        return this.#start(action.id, action.kind)
      case "Begun":
        if (live) live.begun = true
        return this.feed.push({ _tag: "Boundary", turnId: action.id, inputId: action.inputId })
      case "End":
        return live && this.#end(live, action.outcome)
      case "Drop":
        return this.#settle({ turnId: action.id, outcome: action.outcome })()
      case "Send":
        return live && this.#send(live, action.inputId)
      case "Release":
        return live?.release(action.inputId)
      case "Sweep":
        return this.#occupy("send", requests.sweep(services, info.id, action.withdraw))
      case "Barrier":
        return this.#occupy("barrier", requests.barrier(services, info.id))
      case "Signal":
        if (live) live.stopping = true
        return void this.#ask(requests.signal(services, info, action.intent, live))
      case "Halt":
        return void this.#ask(requests.halt(services, info.id, action))
      case "Deadline":
        return this.#occupy("deadline", Effect.as(this.feed.allow(services.limits.stopDeadline), { _tag: "Expired" }))
      case "Clean":
        return void this.#ask(requests.clean(services, info.id, action))
      case "GrantCut":
      case "RefuseCut": {
        const cut = this.cuts.get(action.id)
        const busy =
          action._tag === "RefuseCut" && new Busy({ reason: action.reason, message: busyMessages[action.reason] })
        if (cut) Deferred.doneUnsafe(cut, busy ? Effect.fail(busy) : Effect.void)
      }
    }
  }

  #start(id: string, kind: Kind): void {
    const { services, info } = this
    const submitted = this.submitted.get(id)
    const span = services.telemetry.start("turn", submitted?.parent, { "session.id": info.id, "turn.kind": kind })
    const live = (this.live = new LiveTurn(id, kind, span))
    this.feed.push({ _tag: "TurnStarted", turnId: id, kind })
    this.onTurn(live)
    if (!submitted) return
    const { command, content } = submitted.request
    if (!command) return void live.offer(services.backend.inputId(info.id, id), Content.from(content))
    const attachments = content === "" ? [] : Content.from(content)
    const invocation: Invocation = { sessionId: info.id, text: command.text, attachments }
    const returned = (input: Input): void => this.#apply(() => (this.live === live ? input : undefined))
    this.#fork(Effect.withParentSpan(runCommand(this, live, command.name, invocation, returned), span))
  }

  #send(live: LiveTurn, inputId: string): void {
    const outgoing = live.outgoing.get(inputId)
    const admission = { sessionId: this.info.id, inputId, turnId: live.id, content: outgoing?.content ?? [] }
    const reply = requests.admit(this.services, admission).pipe(
      Effect.match({
        onSuccess: (): Input => {
          if (outgoing) Deferred.doneUnsafe(outgoing.accepted, Effect.void)
          return { _tag: "Sent" }
        },
        onFailure: (error): Input => {
          if (outgoing) Deferred.doneUnsafe(outgoing.accepted, Effect.fail(error))
          return { _tag: "SendFailed", failure: failureOf(error), uncertain: error.reason === "uncertain" }
        },
      }),
    )
    this.#occupy("send", reply)
  }

  #end(live: LiveTurn, outcome: Outcome): void {
    const { services, info } = this
    const { id: turnId, kind, usage } = live
    const result: Result = { turnId, outcome, ...(usage && { usage }) }
    const request = this.submitted.get(turnId)?.request
    this.live = undefined
    // Nothing else would end an executor that has lost its turn to a disconnect or an outage.
    if (live.kind === "command" && !live.returned) this.#fork(services.intents.stop(info.id, "disconnect"))
    live.end()
    this.#vacate("send")
    this.#vacate("barrier")
    if (request?.messageId !== undefined && live.begun) this.remember(this.results, turnId, result)
    services.telemetry.end(live.span, outcome)
    services.telemetry.countTurn(kind, outcome)
    this.feed.push({ _tag: "TurnEnded", kind, ...result })
    this.onTurn(undefined, outcome)
    this.feed.after(this.#settle(result))
  }

  /** Forgets the request, and returns the function that answers it. */
  #settle(result: Result): () => void {
    const submitted = this.submitted.get(result.turnId)
    this.submitted.delete(result.turnId)
    return () => submitted && Deferred.doneUnsafe(submitted.result, Effect.succeed(result))
  }
}
