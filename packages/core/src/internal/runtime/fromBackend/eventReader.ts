/**
 * Reads a session's events, dispatches the facts among them to the machine, and publishes what the consumers should
 * see.
 */
import type { Snapshot } from "../../../Backend.ts"
import type { Of, SessionEvent } from "../../../SessionEvent.ts"
import type { Item } from "../../../SessionEvents.ts"
import { continuation, continuationRemark } from "../../continuation.ts"
import { noteIfLeftToRun, remarkOnRetry } from "../actions/pause.ts"
import { limitIn } from "../../machine/pause.ts"
import type { Sender } from "../../machine/protocol.ts"
import { cycleRuns, failureBeingPassedOver, type Queued, stopped } from "../../machine/state.ts"
import { checkForRollback } from "../../history/foreignRollback.ts"
import type { Runtime } from "../runtime.ts"

type Admitted = Of<"InputAdmitted">

/** The kinds of item after which a session may have work in the background. A relayed frame may stand for any tool call. */
const backgroundClues = new Set<Item["_tag"]>(["ToolStarted", "ChildStarted", "Relayed", "Resynced", "Unavailable"])

/** The reader runs for every event of the session, so it is synchronous. */
export class EventReader {
  readonly #runtime: Runtime
  /** The inputs in the backend's intake. A delivery names its input by id alone. */
  readonly #intake = new Map<string, Admitted>()
  /** The latest command of another host that the consumers have been told of. */
  #foreignCommandTurnId: string | undefined

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /** Tells the machine how the session was found. `events` is the first `Replayed` of a subscription. */
  open(snapshot: Omit<Snapshot, "events">, events: ReadonlyArray<SessionEvent>, queue: ReadonlyArray<Queued>): void {
    const { running, started, staged } = snapshot
    const { info, machine, requests, journal, pause } = this.#runtime
    if (running || started + snapshot.ended > 0) this.#runtime.backgroundClues.note()
    let worked = false
    let latestSpeaker: Admitted | undefined
    for (const event of events) {
      requests.track(event)
      if (event.sessionId !== info.id) continue
      if (event._tag === "InputAdmitted") this.#intake.set(event.inputId, event)
      else if (event._tag === "StepStarted" || event._tag === "CompactionStarted") worked = true
      else if (event._tag === "CycleEnded") [worked, latestSpeaker] = [false, undefined]
      else if (event._tag === "InputDelivered") {
        const input = this.#takeFromIntake(event.inputId)
        worked ||= input?.origin !== "control"
        if (input && (input.origin === "user" || input.turnId !== undefined)) latestSpeaker = input
      }
    }
    const sender = running && latestSpeaker ? this.#senderOf(latestSpeaker) : "this host"
    this.#foreignCommandTurnId = latestSpeaker?.turnId
    // A host that was killed may have left a steer in the intake. The cleanup withdraws it, unless a cycle reads it first.
    const left = [...this.#intake.values()].filter(({ turnId }) => turnId !== undefined)
    machine.dispatch({
      _tag: "Opened",
      latestStart: started,
      cycle: !running ? "none" : worked ? "working" : "empty",
      cycleIsForeign: sender === "another host",
      leftInIntake: left.map(({ inputId }) => inputId),
      staged,
      queue,
      stopIsUnconfirmed: journal.record.stopIsUnconfirmed && sender === "this host",
      stopsBackground: journal.record.backgroundStopAt !== undefined,
      isPaused: pause.current !== undefined,
    })
    if (!running) return
    if (worked) this.#noteOutput()
    for (const input of left) this.#tellOfAdmission(input)
  }

  /**
   * Reads one item of the subscription. A subagent's event, such as a text delta, is published here. An event of the
   * session itself goes on to `#readOwn`, whose default case publishes a text delta.
   */
  read(item: Item): void {
    const { machine, audience, requests, info } = this.#runtime
    if (backgroundClues.has(item._tag)) this.#runtime.backgroundClues.note()
    switch (item._tag) {
      case "Replayed":
        return audience.replayed(item)
      case "Resynced":
        machine.dispatch(item)
        // A cycle that waits for an answer produces no output, so nothing else would begin the wake that asks again.
        return requests.needsTurn ? machine.dispatch({ _tag: "Worked" }) : undefined
      case "Unavailable":
        return machine.dispatch({ _tag: "Unavailable", failure: { code: "unavailable", message: item.error.message } })
      case "CatalogChanged":
        this.#runtime.fork(this.#runtime.commands.followChange)
        return audience.publish(item)
      default:
        // A consumer may answer a request as soon as it is published, so the request is listed first.
        requests.track(item)
        if (item._tag === "StepEnded" && item.usage && item.sessionId !== info.id)
          this.#runtime.turn?.addUsage(item.usage)
        if (item.sessionId === info.id) this.#readOwn(item)
        else audience.publish(item)
        if (item._tag === "StepEnded" || item._tag === "CompactionEnded") {
          this.#runtime.supervisors.tell(({ onModelCall }) => onModelCall?.(item))
        }
    }
  }

  #senderOf(input: Admitted | undefined): Sender {
    if (input?.turnId === undefined) return "unknown"
    return this.#runtime.recent.isOwnTurn(input.turnId) ? "this host" : "another host"
  }

  #takeFromIntake(inputId: string): Admitted | undefined {
    const input = this.#intake.get(inputId)
    this.#intake.delete(inputId)
    return input
  }

  #tellOfAdmission(input: Admitted): void {
    const { inputId, origin, turnId } = input
    this.#runtime.machine.dispatch({ _tag: "Admitted", inputId, origin, turnId, sender: this.#senderOf(input) })
  }

  /** Notes that the cycle is doing something, and returns whether there is a turn to show it in. */
  #noteOutput(): boolean {
    const runtime = this.#runtime
    if (runtime.machine.state.cycle === "empty") runtime.machine.dispatch({ _tag: "Worked" })
    const { turn } = runtime
    if (runtime.machine.state.cycle === "working") turn?.cycleWorked()
    return turn !== undefined
  }

  /** Publishes `Prompted` if a delivered input is something that a user said, and not an executor's text. */
  #publishPrompt(inputId: string, input: Admitted | undefined): void {
    const { turn, audience, services, info } = this.#runtime
    if (!turn) return
    const message = turn.messages.get(inputId)
    const beginsTurn = inputId === services.backend.inputId(info.id, turn.id)
    if (message?.content === continuation && !beginsTurn) {
      return audience.publish({ _tag: "Remark", sessionId: info.id, text: continuationRemark })
    }
    if (message?.author === "user") {
      const round = beginsTurn ? turn.started.round : undefined
      const { content } = message
      return audience.publish({ _tag: "Prompted", turnId: turn.id, inputId, content, ...(round && { round }) })
    }
    if (message || !input || this.#senderOf(input) === "this host") return
    const { turnId = turn.id, command, content } = input
    if (command) {
      const isNews = turnId !== this.#foreignCommandTurnId && turnId !== turn.id
      this.#foreignCommandTurnId = turnId
      if (isNews) audience.publish({ _tag: "Prompted", turnId, content: [], command })
    } else if (input.origin === "user" && (input.turnId !== undefined || turn.kind !== "command")) {
      audience.publish({ _tag: "Prompted", turnId, inputId, content })
    }
  }

  /**
   * Publishes a remark if a steer's cycle follows a failed cycle. Without the remark, the two replies would read as
   * one.
   */
  #remarkOnBreak(inputId: string): void {
    const { turn, machine, audience, info } = this.#runtime
    const failure = failureBeingPassedOver(machine.state)
    if (!failure || (turn?.kind === "command" && turn.messages.get(inputId)?.author !== "user")) return
    audience.publish({ _tag: "Remark", sessionId: info.id, text: `The reply broke off here. ${failure.message}` })
  }

  #delivered(event: Of<"InputDelivered">): void {
    const runtime = this.#runtime
    const { inputId } = event
    const input = this.#takeFromIntake(inputId)
    const origin = input?.origin ?? "user"
    if (origin !== "control") this.#remarkOnBreak(inputId)
    runtime.machine.dispatch({ _tag: "Delivered", inputId, origin, sender: this.#senderOf(input) })
    runtime.audience.publish(event)
    this.#publishPrompt(inputId, input)
    if (origin !== "control") this.#noteOutput()
    const { turn } = runtime
    if (turn?.messages.has(inputId)) runtime.recent.noteDelivery(inputId, turn.id)
    turn?.reply.track(event)
    turn?.delivered(inputId)
  }

  #cycleEnded(event: Of<"CycleEnded">): void {
    const { turn, machine, audience, pause } = this.#runtime
    const { activity, cycle } = machine.state
    const endSpan = (): void =>
      turn?.endCycleSpan(activity._tag === "Stopping" ? stopped(activity.intent) : event.outcome)
    if (limitIn(event.outcome)) {
      // The machine hears of a usage limit first, so that consumers and the executor find the session paused.
      endSpan()
      noteIfLeftToRun(this.#runtime)
      audience.publish(event, () => machine.dispatch(event))
      return turn?.cycleEnded(event.outcome)
    }
    audience.publish(event)
    endSpan()
    if (event.outcome._tag === "Completed" && cycle === "working") pause.startAfresh()
    turn?.cycleEnded(event.outcome)
    machine.dispatch(event)
  }

  /** Reads an event of the session itself, as opposed to one of its children. */
  #readOwn(event: SessionEvent): void {
    const runtime = this.#runtime
    const { machine, audience } = runtime
    switch (event._tag) {
      case "InputAdmitted":
        this.#intake.set(event.inputId, event)
        audience.publish(event)
        return this.#tellOfAdmission(event)
      case "InputDelivered":
        return this.#delivered(event)
      case "InputWithdrawn":
        this.#intake.delete(event.inputId)
        // A consumer may send the input again at once, so the machine must know first that the input has left the intake.
        return audience.publish(event, () => machine.dispatch({ _tag: "Withdrawn", inputId: event.inputId }))
      case "CycleStarted":
        audience.publish(event)
        return machine.dispatch(event)
      case "CycleEnded":
        return this.#cycleEnded(event)
      case "SessionDeleted":
        audience.publish(event)
        runtime.journal.erase()
        runtime.eraseAnnotations()
        return machine.state.activity._tag === "Running" || machine.state.isPaused
          ? machine.dispatch({ _tag: "Stop", intent: "delete" })
          : undefined
      case "PermissionAsked":
      case "QuestionAsked":
        // A plugin may ask with no cycle running.
        if (this.#noteOutput() || !cycleRuns(machine.state)) audience.publish(event)
        else runtime.requests.keepForNextTurn(event.requestId)
        return
      case "Relayed":
        return event.frameId === undefined || this.#noteOutput() ? audience.publish(event) : undefined
      case "HistoryCut":
        return checkForRollback(runtime)
      case "SessionMoved":
        runtime.movedTo(event.directory)
        return audience.publish(event)
      case "RequestSettled":
      case "ChildStarted":
      case "TitleChanged":
      case "Remark":
      case "GoalChanged":
      case "OptionsChanged":
        return audience.publish(event)
      default:
        // The output of a cycle that outlived its stop belongs to no turn, and is not shown.
        if (!this.#noteOutput()) return
        if (event._tag === "StepEnded" && event.usage) runtime.turn?.addUsage(event.usage)
        if (event._tag === "ToolCalled") runtime.pause.startAfresh()
        runtime.turn?.reply.track(event)
        audience.publish(event)
        if (event._tag === "RetryScheduled") remarkOnRetry(runtime, event)
    }
  }
}
