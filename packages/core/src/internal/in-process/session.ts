/** One session in memory. Its state changes in the same tick as the event that tells of it, so snapshots are exact. */
import type * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Semaphore from "effect/Semaphore"
import type { Answer, BackendError, SessionInfo, Snapshot } from "../../Backend.ts"
import type { Message } from "./types.ts"
import type { CatalogChanged, CycleOutcome, Of, SessionEvent } from "../../SessionEvent.ts"
import type { Header, Store, Stored } from "./store.ts"
import { type Cut, type Cycle, type Entry, inputsOf, isEvent, messagesOf } from "./transcript.ts"

/** What all sessions share. */
export interface Shared {
  readonly store: Store
  readonly publish: (event: SessionEvent | CatalogChanged) => void
  /** The time, raised above `floor` and above every earlier mark. */
  readonly mark: (floor: number) => number
}

/** The cycle that is running, with all that it has produced so far. */
export interface Running {
  readonly entries: Array<Entry>
  /** Completing it ends the cycle early. */
  readonly stop: Deferred.Deferred<CycleOutcome>
  /** The tool call whose request the user declined, which ends the cycle. */
  declinedCall?: string | undefined
}

/** An open permission request or question, and the place where its answer will go. */
export interface Request {
  readonly event: Of<"PermissionAsked" | "QuestionAsked">
  readonly answer: Deferred.Deferred<Answer>
}

/** What the port tells about a session. */
export const infoOf = ({ id, directory, title, updatedAt }: Header): SessionInfo => ({
  id,
  directory,
  updatedAt,
  ...(title !== undefined && { title }),
})

/** A loaded session: its finished cycles, its running cycle, its inbox and its open requests. */
export class Session {
  readonly id: string
  readonly shared: Shared
  header: Header
  cycles: Array<Cycle>
  /** Only ever appended to. A rollback replaces it. */
  messages: Array<Message> = []
  delivered = new Set<string>()
  running: Running | undefined
  staged: Cut | undefined
  /** The history as it was before each undo that can still be taken back, latest last. It is not stored. */
  undone: ReadonlyArray<{ readonly cycles: Array<Cycle>; readonly keep: number }> = []
  removed = false
  readonly inbox = new Map<string, Of<"InputAdmitted">>()
  /** The inputs for which a cycle is still to run. The others in the inbox are parked. */
  readonly due = new Set<string>()
  readonly requests = new Map<string, Request>()
  /** What the user has allowed with `always`. */
  readonly granted = new Set<string>()
  readonly background = new Set<Fiber.Fiber<unknown, unknown>>()
  readonly idle = Latch.makeUnsafe(true)
  /** Orders admissions, cuts and removal, which may wait for the store. */
  readonly lock = Semaphore.makeUnsafe(1)
  #revision: number
  #savedCycles: number

  constructor(shared: Shared, { header, cycles, revision }: Stored) {
    this.id = header.id
    this.shared = shared
    this.header = header
    this.cycles = cycles
    this.#revision = revision
    this.#savedCycles = revision === 0 ? 0 : cycles.length
    this.reindex()
  }

  reindex(): void {
    const entries = this.cycles.flatMap((cycle) => cycle.entries)
    this.messages = [...messagesOf(entries)]
    this.delivered = new Set(inputsOf(entries).map((input) => input.inputId))
  }

  mark(): number {
    return this.shared.mark(this.header.updatedAt)
  }

  newId(): string {
    return `${this.id}#${this.mark()}`
  }

  withdraw(inputId: string): void {
    if (!this.inbox.delete(inputId)) return
    this.due.delete(inputId)
    this.shared.publish({ _tag: "InputWithdrawn", sessionId: this.id, inputId })
  }

  settle(requestId: string): void {
    if (this.requests.delete(requestId)) this.shared.publish({ _tag: "RequestSettled", sessionId: this.id, requestId })
  }

  /** Stores the first `keep` cycles followed by `added`. That includes any cycle that an earlier write failed to store. */
  save(session: Header, keep: number, added: ReadonlyArray<Cycle>): Effect.Effect<void, BackendError> {
    const saved = Math.min(keep, this.#savedCycles)
    const change = { session, keep: saved, cycles: [...this.cycles.slice(saved, keep), ...added] }
    return Effect.map(this.shared.store.save(change, this.#revision), () => {
      this.#revision++
      this.#savedCycles = keep + added.length
    })
  }

  snapshot(after: number): Snapshot {
    const from = this.cycles.findLastIndex((cycle) => cycle.ended <= after) + 1
    const entries = [...this.cycles.slice(from).flatMap((cycle) => cycle.entries), ...(this.running?.entries ?? [])]
    return {
      session: infoOf(this.header),
      events: [
        ...entries.filter(isEvent),
        ...this.inbox.values(),
        ...Array.from(this.requests.values(), (request) => request.event),
      ],
      running: this.running !== undefined,
      started: this.header.started,
      ended: this.header.ended,
      staged: this.staged !== undefined,
    }
  }
}
