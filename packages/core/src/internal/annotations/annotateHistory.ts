/**
 * Turns a backend's history into the replay that consumers get. Each turn has its start, its prompts and its end. They
 * come from the annotations where there are any, and are otherwise worked out from the events.
 */
import type { CycleOutcome, Of, SessionEvent, TypedCommand, Usage } from "../../SessionEvent.ts"
import type { Replayed } from "../../SessionEvents.ts"
import type { Outcome, UpdateOf } from "../../Turn.ts"
import { isContinuation } from "../continuation.ts"
import { turnIdOf } from "../history/boundaries.ts"
import { cutOffMessageOf } from "../journal/recovery.ts"
import type { Recorded } from "../sessionApi.ts"
import { wakePrefix } from "../turnIds.ts"
import { sumOf } from "@acp-lifetime/shared/usage"
import type { Annotation } from "./annotation.ts"
import { endOfEarlierTurns, place, type Placed } from "./placement.ts"

type Updates = UpdateOf<"Replayed">["updates"]
type Admitted = Of<"InputAdmitted">

/** What the runtime knows of a session beside the backend's events. */
export interface Known {
  readonly annotations: ReadonlyArray<Annotation>
  /** The turns in the journal. One that has no outcome is not over. */
  readonly recorded: ReadonlyArray<Recorded>
}

/** The turn that the replay has started and not ended. */
interface OpenTurn {
  readonly started: UpdateOf<"TurnStarted">
  /** True if an annotation will end the turn. Until then, every event belongs to it. */
  hasAnnotatedEnd: boolean
  hasPrompt: boolean
  latestCycle?: CycleOutcome | undefined
  usage?: Usage | undefined
}

/** A history, or the end of one, with its turns. */
export interface Annotated {
  readonly updates: Updates
  /** For the end of a history: how many of the latest turns are sure to be as the whole history has them. */
  readonly sureTurns?: number | undefined
}

/** Adds to a history what the backend does not know. */
export function annotateHistory(
  sessionId: string,
  { events, isPartial }: Pick<Replayed, "events" | "isPartial">,
  known: Known,
): Annotated {
  const writer = new ReplayWriter(sessionId, events, known)
  const sureFrom = isPartial ? writer.indexAfterEarlierTurns(known.annotations) : 0
  const { written, sure } = writer.write(sureFrom)
  const updates = withUnplacedCutOffs(sessionId, written, writer.recorded)
  if (!isPartial) return { updates }
  // A cut-off turn that has no place here may have one in the part that was not read, so its remark is in doubt.
  const isSure = new Set(sure)
  const after = updates.slice(updates.findLastIndex((update) => !isSure.has(update)) + 1)
  return { updates, sureTurns: after.filter(({ _tag }) => _tag === "TurnStarted").length }
}

class ReplayWriter {
  readonly #sessionId: string
  readonly #events: ReadonlyArray<SessionEvent>
  readonly #recorded: ReadonlyMap<string, Recorded>
  readonly #placed: ReadonlyArray<Placed>
  readonly #inputs = new Map<string, Admitted>()
  /** The index of the latest delivery of each turn. */
  readonly #lastDeliveries = new Map<string, number>()
  /** The backend's reports of commands that sent no input, by turn id. */
  readonly #commandsRan = new Map<string, Of<"CommandRan">>()
  readonly #updates: Array<Updates[number]> = []
  readonly #turnsWithBoundary = new Set<string>()
  readonly #commandsShown = new Set<string>()
  /** The history may have more of a turn after its end, if the turn was stopped while the event stream was behind. */
  readonly #annotatedOutcomes = new Map<string, Outcome>()
  #turn: OpenTurn | undefined
  /** The start of the cycle that has not ended. `position` is its index in the updates. */
  #cycle: { readonly at: number; readonly position: number; hasWorked: boolean } | undefined

  constructor(sessionId: string, events: ReadonlyArray<SessionEvent>, { annotations, recorded }: Known) {
    this.#sessionId = sessionId
    this.#events = events
    this.#recorded = new Map(recorded.map((turn) => [turn.turnId, turn]))
    for (const [index, event] of events.entries()) {
      if (event.sessionId !== sessionId) continue
      if (event._tag === "InputAdmitted") this.#inputs.set(event.inputId, event)
      else if (event._tag === "CommandRan") this.#commandsRan.set(event.turnId, event)
      const turnId = this.#turnIdOf(event)
      if (turnId !== undefined) this.#lastDeliveries.set(turnId, index)
    }
    const isKnownTurn = (turnId: string): boolean => this.#recorded.has(turnId) || this.#lastDeliveries.has(turnId)
    this.#placed = place(sessionId, events, annotations, isKnownTurn)
  }

  get recorded(): ReadonlyArray<Recorded> {
    return [...this.#recorded.values()]
  }

  /** The end of a history may begin in the middle of a turn. This is the index after the last cycle of any such turn. */
  indexAfterEarlierTurns(annotations: ReadonlyArray<Annotation>): number {
    const [first = Infinity] = this.#lastDeliveries.values()
    const last = Math.max(first, endOfEarlierTurns(this.#sessionId, this.#events, annotations) - 1)
    const end = this.#events.findIndex(
      ({ _tag, sessionId }, index) => index >= last && _tag === "CycleEnded" && sessionId === this.#sessionId,
    )
    return end < 0 ? Infinity : end + 1
  }

  /** Gives all the updates, and as `sure` those that were written from the event with the index `sureFrom` on. */
  write(sureFrom: number): { readonly written: Updates; readonly sure: Updates } {
    let position = Infinity
    const annotated = new Set(this.#placed.map(({ update }) => update._tag === "Prompted" && update.turnId))
    let next = 0
    for (let index = 0; index <= this.#events.length; index++) {
      if (index === sureFrom) position = this.#updates.length
      while (this.#placed[next]?.index === index) this.#addAnnotation(this.#placed[next++]!)
      const event = this.#events[index]
      if (event && !(event._tag === "CommandRan" && annotated.has(event.turnId))) this.#addEvent(event, index)
    }
    if (!this.#cycle) this.#endIfOver(Infinity)
    return { written: this.#updates, sure: this.#updates.slice(position) }
  }

  /** The turn whose input this event delivers, if it is such an event. */
  #turnIdOf(event: SessionEvent): string | undefined {
    const input = event._tag === "InputDelivered" ? this.#inputs.get(event.inputId) : undefined
    return input && turnIdOf(input)
  }

  #addAnnotation({ update, turnHasEnd }: Placed): void {
    const turn = this.#turn
    switch (update._tag) {
      case "TurnStarted": {
        if (turn && this.#continues(turn.started, update)) turn.hasAnnotatedEnd = turnHasEnd
        else this.#start(update, turnHasEnd)
        return
      }
      case "TurnEnded":
        this.#annotatedOutcomes.set(update.turnId, update.outcome)
        if (turn) this.#updates.push({ ...update, turnId: turn.started.turnId, kind: turn.started.kind })
        this.#turn = undefined
        return
      case "Prompted": {
        const ran = this.#commandsRan.get(update.turnId)
        this.#commandsShown.add(update.turnId)
        return void this.#updates.push(update, ...(ran ? [ran] : []))
      }
      default:
        this.#updates.push(update)
    }
  }

  /** A runtime that finds a prompt's cycle running shows the rest of that cycle as a wake. In a replay the turn is whole. */
  #continues({ turnId, kind }: UpdateOf<"TurnStarted">, next: UpdateOf<"TurnStarted">): boolean {
    if (next.turnId === turnId) return true
    const wasLeftRunning = kind !== "command" && this.#cycle?.hasWorked === true && !this.#recorded.has(turnId)
    return next.kind === "wake" && wasLeftRunning
  }

  #addEvent(event: SessionEvent, index: number): void {
    if (event.sessionId === this.#sessionId) {
      switch (event._tag) {
        case "CycleStarted":
          this.#cycle = { at: event.at, position: this.#updates.length, hasWorked: false }
          break
        case "InputAdmitted":
          if (!this.#turn?.hasPrompt || !isContinuation(event.content)) break
          return void this.#updates.push({ ...event, origin: "synthetic" })
        case "InputDelivered":
          return this.#addDelivery(event, index)
        case "StepStarted":
        case "CompactionStarted":
          this.#noteWork(index)
          break
        case "CycleEnded":
          this.#updates.push(event)
          if (this.#turn && (this.#cycle?.hasWorked ?? true)) this.#turn.latestCycle = event.outcome
          this.#cycle = undefined
          return this.#endIfOver(index)
        case "CommandRan":
          return this.#addCommandRan(event, index)
      }
    }
    if (event._tag === "StepEnded" && event.usage && this.#turn) this.#turn.usage = sumOf(this.#turn.usage, event.usage)
    this.#updates.push(event)
  }

  #addCommandRan(event: Of<"CommandRan">, index: number): void {
    const isBetweenTurns = !this.#turn
    if (isBetweenTurns) this.#start({ _tag: "TurnStarted", turnId: event.turnId, kind: "command" }, false)
    this.#addCommand(event.turnId, event.command)
    this.#updates.push(event)
    if (isBetweenTurns) this.#endIfOver(index)
  }

  #addDelivery(event: Of<"InputDelivered">, index: number): void {
    const { inputId } = event
    const input = this.#inputs.get(inputId)
    if (input?.origin === "control") return void this.#updates.push(event)
    const turnId = this.#turnIdOf(event)
    const open = this.#turn
    // A message from another client, or from a command that has ignored its stop, joins the turn whose cycle reads it.
    const hasNoOpenTurn = !input?.turnId || this.#annotatedOutcomes.has(input.turnId)
    const joins = open?.hasAnnotatedEnd || open?.started.kind === "wake" || (this.#cycle?.hasWorked && hasNoOpenTurn)
    if (open && turnId !== undefined && turnId !== open.started.turnId && !joins) this.#end()
    const turn = this.#noteWork(index)
    if (turnId !== undefined && !this.#turnsWithBoundary.has(turnId)) {
      this.#turnsWithBoundary.add(turnId)
      this.#updates.push({ _tag: "Boundary", turnId, inputId })
    }
    this.#updates.push(event)
    if (input) this.#addPrompt(turn, input)
  }

  /** Adds the `Prompted` for an input that a user sent, or for the first input of a command. */
  #addPrompt(turn: OpenTurn, input: Admitted): void {
    const { started } = turn
    const { inputId, content, turnId = started.turnId } = input
    const command = input.command ?? (this.#commandsShown.has(turnId) ? undefined : this.#recorded.get(turnId)?.command)
    if (command) return this.#addCommand(turnId, command)
    if (input.origin !== "user" || (input.turnId === undefined && started.kind === "command")) return
    if (turn.hasPrompt && isContinuation(content)) return
    const round = started.kind === "prompt" && !turn.hasPrompt ? started.round : undefined
    turn.hasPrompt = true
    // A steer that was read unseen, and then sent again as a turn of its own, still names the turn that has ended.
    const shownIn = this.#annotatedOutcomes.has(turnId) ? started.turnId : turnId
    this.#updates.push({ _tag: "Prompted", turnId: shownIn, inputId, content, ...(round && { round }) })
  }

  #addCommand(turnId: string, command: TypedCommand): void {
    if (this.#commandsShown.has(turnId)) return
    this.#commandsShown.add(turnId)
    this.#updates.push({ _tag: "Prompted", turnId, content: [], command })
  }

  /** Notes that the cycle does something at this index, and gives its turn. That turn is started if none is open. */
  #noteWork(index: number): OpenTurn {
    const cycle = this.#cycle
    const hasOnlyBegun = cycle && !cycle.hasWorked && !this.#updates.slice(cycle.position).some(isTurnEnd)
    const turn = this.#turn ?? this.#start(this.#startOfWorkAt(index), false, hasOnlyBegun ? cycle.position : undefined)
    if (cycle) cycle.hasWorked = true
    return turn
  }

  /** Work belongs to the first turn whose input is read before the next model call, and is otherwise a wake. */
  #startOfWorkAt(first: number): UpdateOf<"TurnStarted"> {
    for (let index = first; index < this.#events.length; index++) {
      const event = this.#events[index]!
      if (event.sessionId !== this.#sessionId) continue
      if (event._tag === "StepStarted" || event._tag === "CycleEnded") break
      const turnId = this.#turnIdOf(event)
      if (turnId === undefined || event._tag !== "InputDelivered") continue
      const command = this.#inputs.get(event.inputId)?.command ?? this.#recorded.get(turnId)?.command
      return { _tag: "TurnStarted", turnId, kind: command ? "command" : "prompt" }
    }
    return { _tag: "TurnStarted", turnId: `${wakePrefix}${this.#cycle?.at ?? 0}`, kind: "wake" }
  }

  #start(started: UpdateOf<"TurnStarted">, hasAnnotatedEnd: boolean, position?: number): OpenTurn {
    this.#end()
    this.#updates.splice(position ?? this.#updates.length, 0, started)
    return (this.#turn = { started, hasAnnotatedEnd, hasPrompt: false })
  }

  /** Ends the open turn, unless an annotation will, or it is still running, or it has an input after this index. */
  #endIfOver(index: number): void {
    if (!this.#turn || this.#turn.hasAnnotatedEnd) return
    const { turnId } = this.#turn.started
    const isRunning = this.#recorded.has(turnId) && !this.#recorded.get(turnId)?.outcome
    if (!isRunning && (this.#lastDeliveries.get(turnId) ?? 0) <= index) this.#end()
  }

  /** Ends the open turn with the outcome that the journal or an annotation has, or else with that of its last cycle. */
  #end(): void {
    if (!this.#turn) return
    const { started, latestCycle, usage } = this.#turn
    const { turnId, kind } = started
    const known = this.#recorded.get(turnId)?.outcome ?? this.#annotatedOutcomes.get(turnId)
    const outcome: Outcome = known ?? latestCycle ?? { _tag: "Completed" }
    const text = cutOffMessageOf(outcome)
    if (text !== undefined) this.#updates.push({ _tag: "Remark", sessionId: this.#sessionId, text })
    this.#updates.push({ _tag: "TurnEnded", kind, turnId, outcome, ...(usage && { usage }) })
    this.#turn = undefined
  }
}

const isTurnEnd = ({ _tag }: Updates[number]): boolean => _tag === "TurnEnded"

/** Adds the remark of each cut-off turn of which nothing else is stored. It precedes the next turn that the journal knows. */
function withUnplacedCutOffs(sessionId: string, updates: Updates, recorded: ReadonlyArray<Recorded>): Updates {
  return recorded.reduce((all, { turnId, outcome }, position) => {
    const startOf = (id: string): number => all.findIndex((each) => each._tag === "TurnStarted" && each.turnId === id)
    const text = outcome && cutOffMessageOf(outcome)
    if (text === undefined || startOf(turnId) >= 0) return all
    const later = recorded.slice(position + 1).find((turn) => startOf(turn.turnId) >= 0)
    return all.toSpliced(later ? startOf(later.turnId) : all.length, 0, { _tag: "Remark", sessionId, text })
  }, updates)
}
