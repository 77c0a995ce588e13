/** One consumer's view of a session and its children: a bounded buffer that falls back on snapshots. */
import * as Arr from "effect/Array"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { type Backend, BackendError, type Snapshot } from "../../Backend.ts"
import type { CatalogChanged, SessionEvent } from "../../SessionEvent.ts"
import { bytesOf } from "../size.ts"
import {
  catchUp,
  ChildrenAtWork,
  childrenOf,
  type Family,
  ledgerOf,
  type Ledgers,
  since,
  withoutChildren,
  withoutUnnamed,
} from "./family.ts"
import { type ReadChild, withFinishedChildren, withOutcomes } from "./finishedChildren.ts"
import type { Item, Replayed } from "./items.ts"
import type { CatchUp } from "./ledger.ts"

/** What a subscriber needs from the shared subscription. */
export interface Source {
  readonly snapshot: Backend["Service"]["snapshot"]
  /** Starts passing a session's events to the subscriber. Returns the function that stops it. */
  readonly route: (sessionId: string, subscriber: Subscriber) => () => void
  readonly connected: () => boolean
  readonly capacity: { readonly events: number; readonly bytes: number }
}

/** The snapshots of one read. Those in `family` name only the children that were read, and those in `whole` are complete. */
interface Reading {
  readonly root: Snapshot
  readonly family: Family
  readonly whole: Family
}

const closed = Effect.suspend(() => new BackendError({ reason: "failed", message: "The session has been closed." }))

/** A call of `replay` that has not been answered. */
interface ReplayRequest {
  readonly history: boolean
  readonly done: Deferred.Deferred<void, BackendError>
}

function answerAll(waiting: Array<ReplayRequest>, result: Effect.Effect<void, BackendError>): void {
  for (const { done } of waiting.splice(0)) Deferred.doneUnsafe(done, result)
}

/** A consumer whose fiber waits for items. With `read`, it takes live events without being woken. */
interface Waiter {
  readonly resume: (result: Effect.Effect<void>) => void
  /** It is unset when the fiber is interrupted, which may happen during a `read`. */
  read: Read | undefined
}

/** Takes a batch of items, without waiting. */
export type Read = (items: ReadonlyArray<Item>) => void

/** The subscriber behind each `Subscription.events` that is the library's own, and not a host's decoration of it. */
export const subscriberOf: WeakMap<object, Subscriber> = new WeakMap()

/** One subscription of `SessionEvents`. The stream pushes events in with `offer`, and the consumer pulls items out with `next`. */
export class Subscriber {
  readonly #sessionId: string
  readonly #source: Source
  readonly #routes = new Map<string, () => void>()
  readonly #ledgers: Ledgers = new Map()
  readonly #childrenAtWork = new ChildrenAtWork()
  #buffer: Array<SessionEvent | CatalogChanged> = []
  #bufferedBytes = 0
  #replays: Array<ReplayRequest> = []
  /** Replays that are with the consumer. They are over when it asks for more. */
  #replaysWithConsumer: Array<ReplayRequest> = []
  /** Items that come from no event. They go out before the buffer. */
  readonly #ownItems: Array<Item> = []
  /** The version of the snapshot that last closed a gap. It is unset while one is being read. */
  #version: string | undefined
  #waiter: Waiter | undefined
  #hasGap = false
  #closed = false
  #outage: BackendError | undefined

  constructor(sessionId: string, source: Source) {
    this.#sessionId = sessionId
    this.#source = source
    this.#follow(sessionId)
  }

  close(): void {
    for (const stop of this.#routes.values()) stop()
    this.#closed = true
    answerAll(this.#replaysWithConsumer, closed)
    answerAll(this.#replays, closed)
  }

  /** Takes an event from the stream. It never blocks, because one reader calls it for every subscriber. */
  offer(event: SessionEvent | CatalogChanged): void {
    if (event._tag === "ChildStarted") this.#follow(event.childId)
    const { capacity } = this.#source
    if (this.#buffer.length >= capacity.events || this.#bufferedBytes > capacity.bytes) this.missed()
    else if (!this.#hasGap) {
      this.#buffer.push(event)
      // An event that is read at once need not be weighed.
      if (!this.#waiter?.read) this.#bufferedBytes += bytesOf(event)
    }
    this.#wake()
  }

  /** Events have been lost. Those in the buffer came before the gap, and still go out first. */
  missed(): void {
    this.#hasGap = true
    this.#outage = undefined
    this.#wake()
  }

  /** The session and its version, if the consumer has read everything and knows of nothing under way. */
  get idleAt(): { readonly sessionId: string; readonly version: string } | undefined {
    const version = this.#version
    const isBehind = this.#hasGap || this.#buffer.length + this.#ownItems.length > 0
    if (version === undefined || isBehind || this.#childrenAtWork.withAncestors.length > 0) return undefined
    return [...this.#ledgers.values()].every(({ isIdle }) => isIdle)
      ? { sessionId: this.#sessionId, version }
      : undefined
  }

  /** The stream is back, and the session has had no event in the gap. Its directory's catalog may have. */
  missedNothing(): void {
    const { started } = ledgerOf(this.#ledgers, this.#sessionId)
    this.#ownItems.push({ _tag: "Resynced", started }, { _tag: "CatalogChanged" })
    this.#outage = undefined
    this.#wake()
  }

  unavailable(error: BackendError): void {
    this.#outage = error
    this.#wake()
  }

  /** Puts a `Replayed` among the items, and returns when the consumer has read past it. */
  replay({ history }: { readonly history: boolean }): Effect.Effect<void, BackendError> {
    return Effect.suspend(() => {
      if (this.#closed) return closed
      const done = Deferred.makeUnsafe<void, BackendError>()
      this.#replays.push({ history, done })
      this.#wake()
      return Deferred.await(done)
    })
  }

  /** Prepares the first item, and returns the snapshot that it was made from. */
  open(history: boolean, only?: string): Effect.Effect<Snapshot, BackendError> {
    return Effect.gen({ self: this }, function* () {
      const { root, family, whole } = yield* this.#read(() => (history ? 0 : Infinity), true, only)
      this.#ownItems.push(yield* this.#replayed(history, this.#catchUp(family, true), whole))
      this.#version = root.version
      return root
    })
  }

  /** Waits for the next items. */
  get next(): Effect.Effect<Arr.NonEmptyReadonlyArray<Item>> {
    const items = Effect.suspend(() => this.#take(undefined))
    return Effect.flatMap(items, (some) => (Arr.isReadonlyArrayNonEmpty(some) ? Effect.succeed(some) : this.next))
  }

  /**
   * Does what a loop over `next` would do, but leaves its fiber asleep for live events. What a fiber allocates to wait
   * lives until its session's next event, and among many sessions that is long enough to burden the garbage collector.
   */
  readWith(read: Read): Effect.Effect<never> {
    const items = Effect.suspend(() => this.#take(read))
    return Effect.forever(
      Effect.map(items, (some) => some.length > 0 && read(some)),
      { disableYield: true },
    )
  }

  /** Whether `#take` has anything to do. */
  get #isReady(): boolean {
    if (this.#ownItems.length + this.#buffer.length > 0 || this.#outage) return true
    return this.#source.connected() && (this.#hasGap || this.#replays.length > 0)
  }

  #wake(): void {
    const waiter = this.#waiter
    if (!waiter) return
    // Whatever `read` causes here waits until it has returned.
    this.#waiter = undefined
    try {
      if (waiter.read && this.#ownItems.length === 0 && this.#buffer.length > 0) {
        const items = this.#flush()
        if (items.length > 0) waiter.read(items)
      }
    } catch (defect) {
      return waiter.resume(Effect.die(defect))
    }
    if (this.#isReady) waiter.resume(Effect.void)
    else this.#waiter = waiter
  }

  /** Takes the items that are ready, or waits until some may be. The result may be empty. */
  #take(read: Read | undefined): Effect.Effect<ReadonlyArray<Item>> {
    answerAll(this.#replaysWithConsumer, Effect.void)
    if (this.#ownItems.length > 0) return Effect.succeed(this.#ownItems.splice(0))
    if (this.#buffer.length > 0) return Effect.succeed(this.#flush())
    if (this.#outage) {
      const error = this.#outage
      this.#outage = undefined
      answerAll(this.#replays, Effect.fail(error))
      return Effect.succeed([{ _tag: "Unavailable", error }])
    }
    if (this.#isReady) return this.#resync()
    const ready = Effect.callback<void>((resume) => {
      if (this.#isReady) return resume(Effect.void)
      const waiter: Waiter = (this.#waiter = { resume, read })
      return Effect.sync(() => {
        waiter.read = undefined
        if (this.#waiter === waiter) this.#waiter = undefined
      })
    })
    return Effect.flatMap(ready, () => this.#take(read))
  }

  #follow(sessionId: string): void {
    if (!this.#routes.has(sessionId)) this.#routes.set(sessionId, this.#source.route(sessionId, this))
  }

  #flush(): ReadonlyArray<Item> {
    const items: Array<Item> = []
    const emit = (event: SessionEvent): void => {
      this.#childrenAtWork.track(event)
      items.push(event)
    }
    this.#bufferedBytes = 0
    for (const event of this.#buffer.splice(0)) {
      if (event._tag === "CatalogChanged") items.push(event)
      else ledgerOf(this.#ledgers, event.sessionId).live(event, emit)
    }
    return items
  }

  /**
   * Each session is routed before it is read, so that nothing falls between its snapshot and the stream. The child of
   * a call that has ended is read only if that end is news. A replay gets such children from `#replayed`.
   */
  #read(after: (sessionId: string) => number, replay: boolean, only?: string): Effect.Effect<Reading, BackendError> {
    const whole = new Map<string, Snapshot>()
    const family = new Map<string, Snapshot>()
    const asked = new Set([this.#sessionId])
    const add = (sessionId: string, found: Snapshot | undefined): Effect.Effect<void, BackendError> => {
      if (!found) return Effect.void
      const snapshot = withoutChildren(found, (call) => replay || !!this.#ledgers.get(sessionId)?.hasEnded(call))
      whole.set(sessionId, found)
      family.set(sessionId, snapshot)
      return readAll(childrenOf(snapshot))
    }
    const readAll = (children: ReadonlyArray<string>): Effect.Effect<void, BackendError> => {
      const unread = children.filter((id) => asked.size < asked.add(id).size)
      for (const id of unread) this.#follow(id)
      const read = (id: string) => Effect.flatMap(this.#readChild(id, after(id)), (found) => add(id, found))
      return Effect.forEach(unread, read, { concurrency: 8, discard: true })
    }
    return this.#source
      .snapshot(this.#sessionId, { after: after(this.#sessionId), ...(only !== undefined && { only }) })
      .pipe(
        Effect.tap((root) => add(this.#sessionId, root)),
        Effect.tap(() => readAll(this.#childrenAtWork.withAncestors)),
        Effect.map((root) => ({ root, family, whole })),
      )
  }

  readonly #readChild: ReadChild = (sessionId, after) =>
    Effect.catchIf(
      this.#source.snapshot(sessionId, { after }),
      ({ reason }) => reason === "not-found",
      () => Effect.undefined,
    )

  /** Completes a replay's events with the children that have finished. */
  #replayed(
    history: boolean,
    events: ReadonlyArray<SessionEvent>,
    shown: Family,
  ): Effect.Effect<Replayed, BackendError> {
    const complete = history ? withFinishedChildren : withOutcomes
    return Effect.map(complete(events, shown, this.#readChild), (all) => ({ _tag: "Replayed", history, events: all }))
  }

  #catchUp(family: Family, afterGap: boolean): ReadonlyArray<SessionEvent> {
    const events = catchUp(this.#ledgers, family, () => ({ afterGap }))
    for (const event of events) this.#childrenAtWork.track(event)
    return events
  }

  #resync(): Effect.Effect<ReadonlyArray<Item>> {
    // One read serves all the requests for the same kind of replay as the oldest.
    const kind = this.#replays[0]?.history
    this.#replaysWithConsumer = this.#replays.filter((request) => request.history === kind)
    this.#replays = this.#replays.filter((request) => request.history !== kind)
    const history = kind === true
    const hadGap = this.#hasGap
    this.#hasGap = false
    if (hadGap) this.#version = undefined
    // A child that is new to the consumer may have worked for earlier turns too.
    const rootMark = ledgerOf(this.#ledgers, this.#sessionId).mark
    const after = (sessionId: string): number => this.#ledgers.get(sessionId)?.mark ?? rootMark
    return this.#read((sessionId) => (history ? 0 : after(sessionId)), history).pipe(
      Effect.flatMap(({ root, family, whole }) => {
        const streaming = (id: string): CatchUp => ({
          afterGap: true,
          streamedElsewhere: this.#ledgers.get(id)?.streaming,
        })
        const missed = this.#catchUp(history ? since(family, after) : family, hadGap).filter(isLive)
        const items: Array<Item> = [
          ...missed,
          { _tag: "Resynced", started: root.started },
          ...(hadGap ? changesLostInGap(root) : []),
        ]
        if (hadGap) this.#version = root.version
        if (kind === undefined) return Effect.succeed(items)
        const named = withoutUnnamed(family, this.#sessionId)
        const events = catchUp(new Map(), history ? named : since(named, () => Infinity), streaming)
        // The ledgers have taken in the items, so those must go out even if the replay cannot be completed.
        return this.#replayed(history, events, new Map([...whole].filter(([id]) => named.has(id)))).pipe(
          Effect.match({
            onSuccess: (replayed) => [...items, replayed],
            onFailure: (error) => {
              answerAll(this.#replaysWithConsumer, Effect.fail(error))
              return items
            },
          }),
        )
      }),
      Effect.catch((error) => {
        answerAll(this.#replaysWithConsumer, Effect.fail(error))
        if (error.reason === "not-found") {
          const items: Array<Item> = []
          ledgerOf(this.#ledgers, this.#sessionId).deleted((event) => items.push(event))
          return Effect.succeed(items)
        }
        if (!hadGap) return Effect.succeed([])
        // What the stream has brought meanwhile lies beyond the gap, and the next snapshot will cover it.
        this.#buffer = []
        this.#bufferedBytes = 0
        this.#hasGap = true
        // A lost connection is reported in its own time.
        const report = (): ReadonlyArray<Item> => (this.#source.connected() ? [{ _tag: "Unavailable", error }] : [])
        return Effect.map(Effect.sleep("1 second"), report)
      }),
    )
  }
}

/** A command that sent no input belongs to a history, and is never news. */
const isLive = (event: SessionEvent): boolean => event._tag !== "CommandRan"

/** Changes that leave no trace in a snapshot's events, and may have fallen into a gap. */
function changesLostInGap({ session }: Snapshot): ReadonlyArray<Item> {
  const items: Array<Item> = [
    { _tag: "CatalogChanged", directory: session.directory },
    { _tag: "HistoryCut", sessionId: session.id },
  ]
  if (session.title !== undefined) items.push({ _tag: "TitleChanged", sessionId: session.id, title: session.title })
  return items
}
