/**
 * Records what one listener has been told about one session. A snapshot and the live stream may then overlap, and the
 * listener still gets each event once.
 */
import type { Snapshot } from "../../Backend.ts"
import type { Of, SessionEvent } from "../../SessionEvent.ts"
import { type Emit, Order } from "./order.ts"

interface Part {
  sent: number
  /** Deltas have no offsets, so after a gap a part is `incomplete`, and its rest is taken from its end event. */
  state: "streaming" | "incomplete" | "ended"
}

/** Why a snapshot is being read. */
export interface CatchUp {
  /** True if events have been lost. The texts that were streaming then lack some deltas. */
  readonly afterGap: boolean
  /** For a replay: the texts whose deltas another ledger is passing on. Each is emitted as its `TextStarted`. */
  readonly streamedElsewhere?: ReadonlySet<string> | undefined
}

const toolStage = { ToolStarted: 1, ToolCalled: 2, ToolEnded: 3 }

/** One session's ledger. `live` takes the stream's events and `catchUp` takes snapshots, and each emits only what is news. */
export class Ledger {
  started = 0
  ended = 0
  running = false
  readonly #sessionId: string
  /** The stream has passed the latest snapshot, so its cycle events need no checking. Two may share a mark. */
  #streamIsAhead = false
  readonly #order = new Order()
  readonly #intake = new Set<string>()
  /** Open requests, and whether each was learned from the live stream. */
  readonly #requests = new Map<string, boolean>()
  // These three are emptied at a cycle end that only the live stream has shown: no snapshot reaches past that.
  readonly #seen = new Set<string>()
  readonly #parts = new Map<string, Part>()
  readonly #tools = new Map<string, number>()
  /**
   * The latest compaction in the live stream and in a snapshot. Its deltas are dropped after a gap, since its end has
   * the whole summary.
   */
  #compaction = { live: "", snapshot: "", streaming: false }

  constructor(sessionId: string) {
    this.#sessionId = sessionId
  }

  /** The mark from which a snapshot must be read in order to include every event that the listener may lack. */
  get mark(): number {
    return this.ended > 0 ? this.ended : Math.max(0, this.started - 1)
  }

  /** Whether the consumer knows of no cycle, no input in the intake and no open request. */
  get isIdle(): boolean {
    return !this.running && this.#intake.size + this.#requests.size === 0
  }

  /** The ids of the texts whose deltas are being passed on. */
  get streaming(): ReadonlySet<string> {
    return new Set([...this.#parts].flatMap(([partId, { state }]) => (state === "streaming" ? [partId] : [])))
  }

  hasEnded({ messageId, callId }: Of<"ToolEnded" | "ToolProgress">): boolean {
    return this.#tools.get(`${messageId} ${callId}`) === toolStage.ToolEnded
  }

  live(event: SessionEvent, emit: Emit): void {
    this.#accept(event, true, emit)
  }

  /**
   * Emits the events of the snapshot that are new. Then emits the events that the snapshot implies, such as the
   * settling of a request that is no longer open.
   */
  catchUp(snapshot: Snapshot, { afterGap, streamedElsewhere }: CatchUp, emit: Emit): void {
    const sessionId = this.#sessionId
    for (const [partId, part] of this.#parts) {
      if (part.state !== "streaming" || !afterGap) continue
      part.state = "incomplete"
      this.#order.reserve(partId)
    }
    if (afterGap) this.#compaction.streaming = false
    this.#streamIsAhead = false
    const present = new Set<string>()
    for (const event of snapshot.events) {
      if (event._tag === "InputAdmitted") present.add(event.inputId)
      else if (event._tag === "PermissionAsked" || event._tag === "QuestionAsked") present.add(event.requestId)
      if (event._tag === "TextStarted" && streamedElsewhere?.has(event.partId)) this.#order.send(event, emit)
      else this.#accept(event, false, emit)
    }
    for (const inputId of this.#intake) {
      if (!present.has(inputId)) this.#accept({ _tag: "InputWithdrawn", sessionId, inputId }, false, emit)
    }
    this.#settleRequests((requestId) => !present.has(requestId), emit)
    if (this.running && !snapshot.running) {
      const failure = { code: "unavailable", message: "The backend stopped before it had finished. Try again." }
      const at = Math.max(this.started, snapshot.started, snapshot.ended)
      this.#endCycle({ _tag: "CycleEnded", sessionId, at, outcome: { _tag: "Failed", failure } }, emit)
    }
    this.started = Math.max(this.started, snapshot.started)
    this.ended = Math.max(this.ended, snapshot.ended)
  }

  /** The session is gone, and its deletion has stopped whatever ran. */
  deleted(emit: Emit): void {
    const sessionId = this.#sessionId
    const outcome = { _tag: "Interrupted", reason: "user" } as const
    if (this.running) this.#endCycle({ _tag: "CycleEnded", sessionId, at: this.started, outcome }, emit)
    emit({ _tag: "SessionDeleted", sessionId })
  }

  #isFirst(key: string): boolean {
    return this.#seen.size < this.#seen.add(key).size
  }

  #settleRequests(matches: (requestId: string, live: boolean) => boolean, emit: Emit): void {
    for (const [requestId, live] of this.#requests) {
      if (!matches(requestId, live)) continue
      this.#requests.delete(requestId)
      this.#order.send({ _tag: "RequestSettled", sessionId: this.#sessionId, requestId }, emit)
    }
  }

  #endCycle(event: Of<"CycleEnded">, emit: Emit): void {
    this.#settleRequests(() => true, emit)
    this.running = false
    this.ended = Math.max(this.ended, event.at)
    this.#order.send(event, emit)
  }

  #acceptText(event: Of<"TextStarted" | "TextDelta" | "TextEnded">, live: boolean, emit: Emit): void {
    let part = this.#parts.get(event.partId)
    if (!part) {
      part = { sent: 0, state: live && event._tag === "TextStarted" ? "streaming" : "incomplete" }
      this.#parts.set(event.partId, part)
      if (part.state === "incomplete") this.#order.reserve(event.partId)
    }
    if (live && event._tag === "TextStarted" && part.state === "incomplete" && part.sent === 0) {
      // A snapshot had run ahead of the stream. All of this text's deltas are still to come.
      part.state = "streaming"
      this.#order.fill(event.partId, [], emit)
    } else if (event._tag === "TextDelta" && part.state === "streaming") {
      part.sent += event.text.length
      this.#order.send(event, emit)
    } else if (event._tag === "TextEnded" && part.state !== "ended") {
      part.state = "ended"
      const text = event.text.slice(part.sent)
      this.#order.fill(event.partId, text === "" ? [event] : [{ ...event, _tag: "TextDelta", text }, event], emit)
    }
  }

  #accept(event: SessionEvent, live: boolean, emit: Emit): void {
    if (event._tag === "TextDelta" || event._tag === "TextStarted" || event._tag === "TextEnded") {
      return this.#acceptText(event, live, emit)
    }
    if (event._tag !== "CycleEnded") return this.#isNews(event, live) ? this.#order.send(event, emit) : undefined
    // A request that the stream showed late, from a cycle that a snapshot has already ended, is over now as well.
    if (live && !this.#streamIsAhead && event.at <= this.ended)
      return this.#settleRequests((_, askedLive) => askedLive, emit)
    this.#endCycle(event, emit)
    if (!live) return
    this.#streamIsAhead = true
    this.#seen.clear()
    this.#parts.clear()
    this.#tools.clear()
  }

  #isNews(event: SessionEvent, live: boolean): boolean {
    const source = live ? "live" : "snapshot"
    switch (event._tag) {
      case "CycleStarted":
        if (live ? !this.#streamIsAhead && (event.at <= this.started || event.at < this.ended) : this.running)
          return false
        this.#streamIsAhead = live
        this.started = Math.max(this.started, event.at)
        return (this.running = true)
      case "InputAdmitted":
        if (this.#intake.has(event.inputId) || this.#seen.has(`input ${event.inputId}`)) return false
        this.#intake.add(event.inputId)
        return true
      case "InputDelivered":
        this.#intake.delete(event.inputId)
        return this.#isFirst(`input ${event.inputId}`)
      case "InputWithdrawn":
        return this.#intake.delete(event.inputId)
      case "StepStarted":
        return this.#isFirst(`step ${event.messageId}`) || (live && !this.#seen.has(`stepped ${event.messageId}`))
      case "StepEnded":
        return this.#isFirst(`stepped ${event.messageId}`)
      case "ToolStarted":
      case "ToolCalled":
      case "ToolEnded": {
        const key = `${event.messageId} ${event.callId}`
        if (toolStage[event._tag] <= (this.#tools.get(key) ?? 0)) return false
        this.#tools.set(key, toolStage[event._tag])
        return true
      }
      case "ToolProgress":
        return !this.hasEnded(event)
      case "PermissionAsked":
      case "QuestionAsked":
        if (!this.#isFirst(`request ${event.requestId}`)) return false
        this.#requests.set(event.requestId, live)
        return true
      case "RequestSettled":
        return this.#requests.delete(event.requestId)
      case "Relayed":
        return event.frameId === undefined || this.#isFirst(`frame ${event.frameId}`)
      case "RetryScheduled":
        return this.#isFirst(`retry ${event.at}`)
      case "CompactionStarted": {
        const first = this.#isFirst(`compaction ${event.compactionId}`)
        this.#compaction = { ...this.#compaction, [source]: event.compactionId, streaming: live && first }
        if (!live) this.#compaction.live ||= event.compactionId
        return first
      }
      case "CompactionDelta":
        return this.#compaction.streaming
      case "CompactionEnded": {
        const id = this.#compaction[source]
        this.#compaction = { ...this.#compaction, [source]: "", streaming: false }
        if (!live && this.#compaction.live === id) this.#compaction.live = ""
        return id !== "" && this.#isFirst(`compacted ${id}`)
      }
      case "ChildStarted": {
        const first = this.#isFirst(`child ${event.childId}`)
        return event.callId === undefined ? first : this.#isFirst(`child ${event.childId} ${event.callId}`)
      }
      default:
        return true
    }
  }
}
