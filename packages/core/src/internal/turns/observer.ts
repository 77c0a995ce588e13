/** Reads a session's events: tells the machine what concerns it, and passes on to the consumer what belongs to a turn. */
import type * as Tracer from "effect/Tracer"
import type { Snapshot } from "../../Backend.ts"
import type { Of, Origin, SessionEvent } from "../../SessionEvent.ts"
import type { Item, Replayed } from "../../SessionEvents.ts"
import { withBoundaries } from "../boundaries.ts"
import { initial } from "../machine/model.ts"
import type { Interpreter } from "./interpreter.ts"

type Request = Of<"PermissionAsked" | "QuestionAsked">

export class Observer {
  readonly #interpreter: Interpreter
  readonly #inbox = new Map<string, Of<"InputAdmitted">>()
  /** Open requests of the session and its children. */
  readonly #requests = new Map<string, Request>()
  /** The session's own requests that have no turn, as after an outage or a failed stop. The next turn asks them. */
  readonly #orphans = new Set<string>()
  #opening: Omit<Snapshot, "events"> | undefined
  #cycle: Tracer.Span | undefined

  constructor(interpreter: Interpreter, opening: Omit<Snapshot, "events">) {
    this.#interpreter = interpreter
    this.#opening = opening
    interpreter.onTurn = (live, outcome) => {
      for (const request of this.#requests.values()) {
        if (!live && request.sessionId === interpreter.info.id) this.#orphans.add(request.requestId)
        else if (live && this.#orphans.delete(request.requestId)) interpreter.feed.push(request)
      }
      if (!outcome) return
      if (this.#cycle) interpreter.services.telemetry.end(this.#cycle, outcome)
      this.#cycle = undefined
    }
  }

  get waiting(): boolean {
    return this.#requests.size > 0
  }

  observe(item: Item): void {
    const interpreter = this.#interpreter
    switch (item._tag) {
      case "Replayed":
        return this.#replayed(item)
      case "Resynced":
        interpreter.dispatch(item)
        return this.#orphans.size > 0 ? interpreter.dispatch({ _tag: "Worked" }) : undefined
      case "Unavailable":
        return interpreter.dispatch({
          _tag: "Unavailable",
          failure: { code: "unavailable", message: item.error.message },
        })
      case "CatalogChanged":
        return interpreter.feed.push(item)
      default:
        if (item.sessionId === interpreter.info.id) this.#own(item)
        else interpreter.feed.push(item)
        return this.#track(item)
    }
  }

  #track(event: SessionEvent): void {
    if (event._tag === "PermissionAsked" || event._tag === "QuestionAsked") this.#requests.set(event.requestId, event)
    else if (event._tag === "RequestSettled") {
      this.#requests.delete(event.requestId)
      this.#orphans.delete(event.requestId)
    }
  }

  /** Takes an input off the list of those in the inbox. */
  #originOf(inputId: string): Origin {
    const origin = this.#inbox.get(inputId)?.origin ?? "user"
    this.#inbox.delete(inputId)
    return origin
  }

  #replayed({ history, events }: Replayed): void {
    const interpreter = this.#interpreter
    const sessionId = interpreter.info.id
    interpreter.feed.push({ _tag: "Replayed", history, updates: history ? withBoundaries(sessionId, events) : events })
    if (!this.#opening) return
    const { running, started, staged } = this.#opening
    this.#opening = undefined

    let worked = false
    for (const event of events) {
      this.#track(event)
      if (event.sessionId !== sessionId) continue
      if (event._tag === "InputAdmitted") this.#inbox.set(event.inputId, event)
      else if (event._tag === "InputDelivered") worked = this.#originOf(event.inputId) !== "control" || worked
      else if (event._tag === "CycleEnded") worked = false
      else if (event._tag === "StepStarted" || event._tag === "CompactionStarted") worked = true
    }
    // A host that was killed may have left a steer in the inbox, or a rollback half done. Delivery pays the debt.
    const left = [...this.#inbox.values()].filter(({ turnId }) => turnId !== undefined)
    const debt = { withdraw: left.map(({ inputId }) => inputId), clear: staged, fresh: false }
    interpreter.state = { ...initial, started, cycle: running ? "empty" : "none", debt }
    if (!running) return
    if (worked) this.#output()
    for (const { inputId, origin, turnId } of left) interpreter.dispatch({ _tag: "Admitted", inputId, origin, turnId })
  }

  /** Notes that the cycle is doing something, and returns whether there is a turn to show it in. */
  #output(): boolean {
    const interpreter = this.#interpreter
    if (interpreter.state.cycle === "empty") interpreter.dispatch({ _tag: "Worked" })
    const { live, state, services, info } = interpreter
    if (live && state.cycle === "working") {
      this.#cycle ??= services.telemetry.start("cycle", live.span, { "session.id": info.id })
    }
    return live !== undefined
  }

  #own(event: SessionEvent): void {
    const interpreter = this.#interpreter
    const { feed } = interpreter
    switch (event._tag) {
      case "InputAdmitted":
        this.#inbox.set(event.inputId, event)
        feed.push(event)
        return interpreter.dispatch({
          _tag: "Admitted",
          inputId: event.inputId,
          origin: event.origin,
          turnId: event.command ? undefined : event.turnId,
        })
      case "InputDelivered": {
        const origin = this.#originOf(event.inputId)
        interpreter.dispatch({ _tag: "Delivered", inputId: event.inputId, origin })
        feed.push(event)
        if (origin !== "control") this.#output()
        const { live } = interpreter
        if (live?.outgoing.has(event.inputId)) interpreter.remember(interpreter.steered, event.inputId, live.id)
        return live?.delivered(event.inputId)
      }
      case "InputWithdrawn":
        this.#inbox.delete(event.inputId)
        feed.push(event)
        return interpreter.dispatch({ _tag: "Withdrawn", inputId: event.inputId })
      case "CycleStarted":
        feed.push(event)
        return interpreter.dispatch(event)
      case "CycleEnded": {
        const { live, state } = interpreter
        feed.push(event)
        if (this.#cycle) {
          const outcome =
            state.activity._tag === "Stopping" && ({ _tag: "Stopped", intent: state.activity.intent } as const)
          interpreter.services.telemetry.end(this.#cycle, outcome || event.outcome)
        }
        this.#cycle = undefined
        live?.cycleEnded(event.outcome)
        return interpreter.dispatch(event)
      }
      case "SessionDeleted":
        feed.push(event)
        return interpreter.state.activity._tag === "Running"
          ? interpreter.dispatch({ _tag: "Stop", intent: "delete" })
          : undefined
      case "PermissionAsked":
      case "QuestionAsked":
        // A plugin may ask with no cycle running.
        if (this.#output() || interpreter.state.cycle === "none") feed.push(event)
        else this.#orphans.add(event.requestId)
        return
      case "RequestSettled":
      case "ChildStarted":
      case "SessionMoved":
      case "TitleChanged":
      case "GoalChanged":
      case "OptionsChanged":
        return feed.push(event)
      default:
        if (!this.#output()) return
        if (event._tag === "StepEnded" && event.usage) interpreter.live?.spend(event.usage)
        feed.push(event)
    }
  }
}
