/** One session in memory. Its state changes in the same tick as the event that tells of it, so snapshots are exact. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Semaphore from "effect/Semaphore"
import { type Answer, BackendError, type SessionInfo, type Snapshot } from "@acp-lifetime/core/Backend"
import type { CatalogChanged, CycleOutcome, Of, SessionEvent } from "@acp-lifetime/core/SessionEvent"
import type { Draft } from "./step.ts"
import type { Header, Store, Stored } from "./store.ts"
import { type Cut, type Cycle, type Entry, inputsOf, isEvent } from "./transcript.ts"

/** What all sessions share. */
export interface Shared {
  readonly store: Store
  readonly publish: (event: SessionEvent | CatalogChanged) => void
  /** Returns a new mark: the current time, raised if necessary above `floor` and above every earlier mark. */
  readonly mark: (floor: number) => number
}

/** The cycle that is running, with all that it has produced so far. */
export interface Running extends Draft {
  /** Completing this `Deferred` ends the cycle early. */
  readonly stop: Deferred.Deferred<CycleOutcome>
  /** How many of the first entries a checkpoint has stored for good. */
  stored: number
}

/** The running cycle as it is to be stored. Its first `settled` entries will not change any more. */
export interface RunningState {
  readonly header: Header
  readonly entries: ReadonlyArray<Entry>
  readonly settled: number
}

/** An open permission request or question, and the place where its answer will go. */
export interface Request {
  readonly event: Of<"PermissionAsked" | "QuestionAsked">
  readonly answer: Deferred.Deferred<Answer>
}

/** What the port tells about a session. */
export const infoOf = ({ id, directory, title, updatedAt, allow }: Header): SessionInfo => ({
  id,
  directory,
  updatedAt,
  ...(title !== undefined && { title }),
  ...(allow !== undefined && { allow }),
})

/** A loaded session: its finished cycles, its running cycle, its intake and its open requests. */
export class Session {
  readonly id: string
  readonly shared: Shared
  header: Header
  /** The finished cycles. A cycle stays in its place in this array, and a rollback replaces the whole array. */
  cycles: Array<Cycle>
  delivered = new Set<string>()
  running: Running | undefined
  staged: Cut | undefined
  /** The history as it was before each undo that can still be taken back, latest last. It is not stored. */
  undone: ReadonlyArray<{ readonly cycles: Array<Cycle>; readonly keep: number }> = []
  removed = false
  readonly intake = new Map<string, Of<"InputAdmitted">>()
  /** The inputs for which a cycle must still run. The other inputs in the intake wait without starting a cycle. */
  readonly due = new Set<string>()
  /** True if a cycle is to run even with no input. */
  isWakeDue = false
  readonly requests = new Map<string, Request>()
  /** What the user has allowed with `always`. */
  readonly granted = new Set<string>()
  readonly background = new Set<Fiber.Fiber<unknown, unknown>>()
  readonly idle = Latch.makeUnsafe(true)
  /** Orders admissions, cuts and removal, which may wait for the store. */
  readonly lock = Semaphore.makeUnsafe(1)
  readonly #writing = Semaphore.makeUnsafe(1)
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

  get info(): SessionInfo {
    return infoOf(this.header)
  }

  get note(): unknown {
    return this.header.note
  }

  set note(note: unknown) {
    this.header = { ...this.header, note }
  }

  get title(): string | undefined {
    return this.header.title
  }

  set title(title: string | undefined) {
    this.header = { ...this.header, title }
  }

  get entries(): ReadonlyArray<Entry> {
    return [...this.cycles.flatMap((cycle) => cycle.entries), ...(this.running?.entries ?? [])]
  }

  get isRunning(): boolean {
    return this.running !== undefined
  }

  /** Whether the store has all that there is to know of the session. */
  get isWhollyStored(): boolean {
    return !this.#isAtWork && this.#savedCycles === this.cycles.length
  }

  get #isAtWork(): boolean {
    return this.isRunning || this.intake.size > 0 || this.background.size > 0 || this.staged !== undefined
  }

  /** Reads a session that is at rest again, if another process has changed it. */
  get refresh(): Effect.Effect<void, BackendError> {
    const { hasChanged, load } = this.shared.store
    if (!hasChanged || this.#isAtWork) return Effect.void
    return this.#inTurn(() =>
      Effect.gen({ self: this }, function* () {
        const stored = (yield* hasChanged(this.id, this.#revision)) ? yield* load(this.id) : undefined
        if (!stored || this.#isAtWork) return
        this.header = stored.header
        this.cycles = stored.cycles
        this.undone = []
        this.#revision = stored.revision
        this.#savedCycles = stored.cycles.length
        this.reindex()
      }),
    )
  }

  reindex(): void {
    this.delivered = new Set(inputsOf(this.entries).map((input) => input.inputId))
  }

  mark(): number {
    return this.shared.mark(this.header.updatedAt)
  }

  newId(): string {
    return `${this.id}#${this.mark()}`
  }

  withdraw(inputId: string): void {
    if (!this.intake.delete(inputId)) return
    this.due.delete(inputId)
    this.shared.publish({ _tag: "InputWithdrawn", sessionId: this.id, inputId })
  }

  settle(requestId: string): void {
    if (this.requests.delete(requestId)) this.shared.publish({ _tag: "RequestSettled", sessionId: this.id, requestId })
  }

  /** Answers a request. The call also succeeds if the request is already settled. */
  answer(requestId: string, given: Answer): Effect.Effect<void, BackendError> {
    const request = this.requests.get(requestId)
    if (!request) return Effect.void
    const expected = request.event._tag === "PermissionAsked" ? "Permission" : "Reply"
    if (given._tag !== expected && given._tag !== "Dismiss")
      return Effect.fail(new BackendError({ reason: "invalid", message: `This request takes a ${expected} answer.` }))
    this.settle(requestId)
    Deferred.doneUnsafe(request.answer, Effect.succeed(given))
    return Effect.void
  }

  /** Stores the first `keep` cycles followed by `added`. That includes any cycle that an earlier write failed to store. */
  save(header: Header, keep: number, added: ReadonlyArray<Cycle>): Effect.Effect<void, BackendError> {
    return this.#inTurn(() => this.#write(header, keep, added))
  }

  /** Stores the header, and keeps the checkpoint of a running cycle. */
  saveHeader(): Effect.Effect<void, BackendError> {
    return this.#inTurn(() => {
      if (!this.running) return this.#write(this.header, this.cycles.length, [])
      const session = { ...this.header, ended: this.header.started }
      const change = { session, keep: this.#savedCycles, cycles: [] }
      const write = this.shared.store.save(change, this.#revision, { isCheckpoint: false })
      return Effect.map(write, ({ revision }) => void (this.#revision = revision))
    })
  }

  /** Stores the running cycle in place of its last checkpoint. The entries that were settled then are not written again. */
  saveRunning(
    running: Running,
    state: () => RunningState,
    { isCheckpoint }: { readonly isCheckpoint: boolean },
  ): Effect.Effect<void, BackendError> {
    return this.#inTurn(() => {
      const { header, entries, settled } = state()
      const rest = { started: header.started, ended: header.ended, entries: entries.slice(running.stored) }
      const write = this.#write(header, this.cycles.length, [rest], { continues: running.stored, isCheckpoint })
      return Effect.map(write, ([stored]) => {
        const start = running.stored
        stored?.entries.slice(0, settled - start).forEach((entry, index) => (running.entries[start + index] = entry))
        running.stored = settled
      })
    })
  }

  #inTurn(write: () => Effect.Effect<unknown, BackendError>): Effect.Effect<void, BackendError> {
    return this.#writing.withPermit(Effect.uninterruptible(Effect.asVoid(Effect.suspend(write))))
  }

  #write(
    session: Header,
    keep: number,
    added: ReadonlyArray<Cycle>,
    { continues = 0, isCheckpoint = false } = {},
  ): Effect.Effect<ReadonlyArray<Cycle>, BackendError> {
    const saved = Math.min(keep, this.#savedCycles)
    const cycles = [...this.cycles.slice(saved, keep), ...added]
    const change = { session, keep: saved, cycles, ...(continues > 0 && { continues }) }
    return this.shared.store.save(change, this.#revision, { isCheckpoint }).pipe(
      Effect.map(({ revision, cycles: stored }) => {
        this.#revision = revision
        this.#savedCycles = keep + added.length
        // The copy of a session must not go on reading its large texts from the original's file.
        stored.slice(0, keep - saved).forEach((cycle, index) => (this.cycles[saved + index] = cycle))
        return stored.slice(keep - saved)
      }),
      // A checkpoint that this write failed to replace is not the cycle, so the next write has to store that again.
      Effect.tapError(() => Effect.sync(() => (this.#savedCycles = Math.min(this.#savedCycles, this.cycles.length)))),
    )
  }

  snapshot(after: number, lastCycles = Infinity): Snapshot {
    const omittedUntil = this.cycles[this.cycles.length - lastCycles - 1]?.ended
    const from = this.cycles.findLastIndex((cycle) => cycle.ended <= (omittedUntil ?? after)) + 1
    const entries = [...this.cycles.slice(from).flatMap((cycle) => cycle.entries), ...(this.running?.entries ?? [])]
    return {
      session: infoOf(this.header),
      events: [
        ...entries.filter(isEvent),
        ...this.intake.values(),
        ...Array.from(this.requests.values(), (request) => request.event),
      ],
      ...(omittedUntil !== undefined && { omittedUntil }),
      running: this.running !== undefined,
      started: this.header.started,
      ended: this.header.ended,
      staged: this.staged !== undefined,
    }
  }
}
