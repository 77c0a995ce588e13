/** One session's part of the journal. Changes are made in memory at once, and `flush` stores all that are outstanding. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Semaphore from "effect/Semaphore"
import type { Journal, JournalError } from "../../Journal.ts"
import type { Request } from "../../Turn.ts"
import {
  type Accepted,
  emptyRecord,
  type Ended,
  readRequest,
  requestName,
  requestRecord,
  turnsName,
  type TurnsRecord,
} from "./records.ts"

/** The work of a session that is not over. */
export interface Unfinished {
  readonly queue: ReadonlyArray<{ readonly turnId: string; readonly request: Request }>
  readonly running:
    | { readonly turnId: string; readonly request: Request; readonly inHistory: boolean; readonly resumable: boolean }
    | undefined
  readonly stopIsUnconfirmed: boolean
}

/** How many ended turns a session keeps. The outcome of an older one is that of its last cycle in the history. */
const endedTurnsKept = 1000

const isEmpty = ({ queue, running, leftRunning, stopIsUnconfirmed, ended }: TurnsRecord): boolean =>
  queue.length === 0 && !running && leftRunning === undefined && !stopIsUnconfirmed && ended.length === 0

const requestNumbersOf = ({ queue, running }: TurnsRecord): ReadonlyArray<number> =>
  [...queue, ...(running ? [running] : [])].map(({ requestNumber }) => requestNumber)

const summaryOf = ({ queue, running, stopIsUnconfirmed }: Omit<TurnsRecord, "version" | "ended">): string =>
  JSON.stringify([queue, running, stopIsUnconfirmed])

/**
 * Whether recovery finds the new state in the backend's history, if a power cut loses this change. That holds for a prompt
 * that is read, and for one that completes. Such a change needs no flush.
 */
function isInHistory(before: TurnsRecord, after: TurnsRecord): boolean {
  const { running } = before
  const added = after.ended === before.ended ? undefined : after.ended.at(-1)
  const others = (record: TurnsRecord): string =>
    JSON.stringify([record.queue, record.leftRunning, record.stopIsUnconfirmed])
  if (running?.bootedAt === undefined || others(before) !== others(after)) return false
  // Recovery goes on with a prompt that waits at a usage limit, whatever the history says of it.
  if (running.resumable || after.running?.resumable) return false
  if (after.ended !== before.ended) return added?.turnId === running.turnId && added.outcome._tag === "Completed"
  return after.running ? after.running.requestNumber === running.requestNumber : running.inHistory
}

/**
 * Whether this change only confirms a prompt's Cancel that is in the record already. If a power cut loses the change,
 * recovery repeats the stop and gives the prompt the same outcome. Such a change needs no flush either.
 */
function confirmsCancel(before: TurnsRecord, after: TurnsRecord): boolean {
  const { running } = before
  const others = ({ queue, leftRunning }: TurnsRecord): string => JSON.stringify([queue, leftRunning])
  if (!before.stopIsUnconfirmed || running?.bootedAt === undefined || others(before) !== others(after)) return false
  if (after.ended === before.ended && after.running === running) return after.stopIsUnconfirmed
  if (after.running && after.running !== running) return false
  const { turnId, outcome } = after.ended.at(-1) ?? {}
  return turnId === running.turnId && outcome?._tag === "Stopped" && outcome.intent === "cancel" && !outcome.cause
}

/** The runtime of a session is its only writer. */
export class SessionJournal {
  readonly #journal: Journal["Service"]
  readonly #sessionId: string
  readonly #oneFlushAtATime = Semaphore.makeUnsafe(1)
  readonly #numbers = new WeakMap<Request, number>()
  /** The requests that the record names, by number. */
  #requests = new Map<number, Request>()
  /** The numbers of the requests that are in the store. */
  readonly #storedRequests: Set<number>
  /** The numbers of the requests that may be in the store. A write that has failed may still be stored later. */
  readonly #writtenRequests: Set<number>
  #record: TurnsRecord
  #storedRecord: TurnsRecord
  #latestNumber: number
  #frozen = false
  /** True if an outstanding change has to survive a power cut. */
  #needsDisk = false

  constructor(journal: Journal["Service"], sessionId: string, stored: TurnsRecord) {
    this.#journal = journal
    this.#sessionId = sessionId
    this.#record = this.#storedRecord = stored
    this.#storedRequests = new Set(requestNumbersOf(stored))
    this.#writtenRequests = new Set(this.#storedRequests)
    this.#latestNumber = Math.max(0, ...this.#storedRequests)
  }

  /** The record with all changes so far, stored or not. */
  get record(): TurnsRecord {
    return this.#record
  }

  /** Whether `flush` has something to store. */
  get hasChanges(): boolean {
    return this.#record !== this.#storedRecord
  }

  update(change: Partial<TurnsRecord>): void {
    if (this.#frozen) return
    const record = { ...this.#record, ...change }
    this.#needsDisk ||= !isInHistory(this.#record, record) && !confirmsCancel(this.#record, record)
    this.#record = record
  }

  /** Reads the request of a turn that the stored record names. */
  readRequest(accepted: Accepted): Effect.Effect<Request | undefined, JournalError> {
    return Effect.tap(readRequest(this.#journal, this.#sessionId, accepted), (request) =>
      Effect.sync(() => request && this.#numbers.set(request, accepted.requestNumber)),
    )
  }

  /** Records the work that is not over. A request is stored once, and is removed when no turn has it any more. */
  setUnfinished({ queue, running, stopIsUnconfirmed }: Unfinished): void {
    const numbered = <Turn extends { readonly request: Request }>({ request, ...turn }: Turn) => {
      if (!this.#numbers.has(request)) this.#numbers.set(request, ++this.#latestNumber)
      const requestNumber = this.#numbers.get(request) ?? this.#latestNumber
      this.#requests.set(requestNumber, request)
      return { ...turn, requestNumber }
    }
    if (this.#frozen) return
    this.#requests = new Map()
    const bootedAt = running?.request.command ? undefined : this.#journal.files?.bootedAt
    const change = {
      queue: queue.map(numbered),
      running: running && { ...numbered(running), bootedAt },
      stopIsUnconfirmed,
    }
    if (summaryOf(change) !== summaryOf(this.#record)) this.update(change)
  }

  addEnded(turn: Ended): void {
    this.update({ ended: [...this.#record.ended.slice(1 - endedTurnsKept), turn] })
  }

  forgetEnded(turnIds: ReadonlyArray<string> | "all"): void {
    const ended = turnIds === "all" ? [] : this.#record.ended.filter(({ turnId }) => !turnIds.includes(turnId))
    if (ended.length < this.#record.ended.length) this.update({ ended })
  }

  /** Empties the record for good, because its session has been deleted. */
  erase(): void {
    this.update({ ...emptyRecord, running: undefined, leftRunning: undefined })
    this.#requests = new Map()
    this.freeze()
  }

  /** Ignores every later change. A host that shuts down does this first, so that its next start finds the work. */
  freeze(): void {
    this.#frozen = true
  }

  /**
   * Stores the changes so far. After a failure the changes stay outstanding, and the store holds the earlier state
   * without the work that has ended.
   */
  readonly flush: Effect.Effect<void, JournalError> = Effect.suspend(() =>
    this.hasChanges ? this.#oneFlushAtATime.withPermit(Effect.uninterruptible(this.#store())) : Effect.void,
  )

  /** Waits for the flushes that have begun. One may still be tidying up when the changes are stored. */
  readonly flushesAreOver: Effect.Effect<void> = this.#oneFlushAtATime.withPermit(Effect.void)

  /**
   * Writes new requests before the record that names them, and removes old requests after it, so that a crash at any
   * point is safe. The flush of the record covers the requests too.
   */
  #store(): Effect.Effect<void, JournalError> {
    return Effect.gen({ self: this }, function* () {
      if (!this.hasChanges) return
      const record = this.#record
      const flush = this.#needsDisk
      this.#needsDisk = false
      const stored = yield* Effect.exit(this.#write(record, this.#requests, flush))
      const hasFailed = Exit.isFailure(stored)
      this.#needsDisk ||= hasFailed
      // A full disk still allows a removal. Without its request, a turn that has been stopped or is over cannot run again.
      const isStopUnstored = hasFailed && record.stopIsUnconfirmed
      const kept = requestNumbersOf(isStopUnstored ? { ...record, running: undefined } : record)
      yield* this.#removeRequestsExcept(kept, hasFailed)
      return yield* stored
    })
  }

  #write(
    record: TurnsRecord,
    requests: ReadonlyMap<number, Request>,
    flush: boolean,
  ): Effect.Effect<void, JournalError> {
    return Effect.gen({ self: this }, function* () {
      for (const [number, request] of requests) {
        if (this.#storedRequests.has(number)) continue
        this.#writtenRequests.add(number)
        yield* this.#journal.write(this.#sessionId, requestName(number), requestRecord(request), { flush: false })
        this.#storedRequests.add(number)
      }
      yield* this.#journal.write(this.#sessionId, turnsName, isEmpty(record) ? undefined : record, {
        flush,
        itemsAreFinal: true,
      })
      this.#storedRecord = record
    })
  }

  /** The next flush tries again to remove a request that cannot be removed now. */
  #removeRequestsExcept(kept: ReadonlyArray<number>, flush: boolean): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      const named = new Set(kept)
      for (const number of [...this.#writtenRequests].filter((written) => !named.has(written))) {
        this.#storedRequests.delete(number)
        const removal = this.#journal.write(this.#sessionId, requestName(number), undefined, { flush })
        if (yield* Effect.isSuccess(removal)) this.#writtenRequests.delete(number)
      }
    })
  }
}
