/**
 * One subscription of `SessionEvents`. It pushes the events of a session and its children to one listener, and fills
 * gaps from the backend's snapshots.
 *
 * Events are held only while the listener cannot be called, which is mostly while a snapshot is being read. If too many
 * arrive in that time, the rest are dropped, and that gap is filled like any other.
 */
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
import type { Extent, Item, Listener, Replayed } from "./items.ts"
import type { CatchUp } from "./ledger.ts"

/** What a subscriber needs from the shared subscription. */
export interface Feed {
  readonly snapshot: Backend["Service"]["snapshot"]
  /** Starts passing a session's events to the subscriber. Returns the function that stops it. */
  readonly route: (sessionId: string, subscriber: Subscriber) => () => void
  readonly connected: () => boolean
  /** How much a subscriber holds while its listener cannot be called. */
  readonly capacity: { readonly events: number; readonly bytes: number }
}

/** The snapshots of one read. Those in `family` name only the children that were read, and those in `whole` are complete. */
interface Reading {
  readonly root: Snapshot
  readonly family: Family
  readonly whole: Family
}

/** What a read may leave out of the session's own snapshot. */
interface Narrowing extends Pick<Extent, "lastCycles"> {
  readonly only?: string | undefined
}

const closed = Effect.suspend(() => new BackendError({ reason: "failed", message: "The session has been closed." }))

/** A call of `replay` that has not been answered. */
interface ReplayRequest extends Extent {
  readonly done: Deferred.Deferred<void, BackendError>
}

function answerAll(waiting: Array<ReplayRequest>, result: Effect.Effect<void, BackendError>): void {
  for (const { done } of waiting.splice(0)) Deferred.doneUnsafe(done, result)
}

/**
 * The fiber that runs `listen`, while it has nothing to do. Live events reach the listener without waking that fiber,
 * because what a fiber allocates for each wait burdens the garbage collector when there are many sessions.
 */
interface Waiter {
  readonly resume: (result: Effect.Effect<void>) => void
  readonly listener: Listener
  /** The fiber may be interrupted while the listener runs, and the listener must then get no more. */
  isInterrupted: boolean
}

/** The shared connection calls `offer`, `missed` and `unavailable`. The subscription's user calls `listen` and `replay`. */
export class Subscriber {
  readonly #sessionId: string
  readonly #feed: Feed
  readonly #routes = new Map<string, () => void>()
  readonly #ledgers: Ledgers = new Map()
  readonly #childrenAtWork = new ChildrenAtWork()
  #held: Array<SessionEvent | CatalogChanged> = []
  #heldBytes = 0
  #replays: Array<ReplayRequest> = []
  /** The requests whose replay is being read. They are answered once the listener has had it. */
  #replaysInProgress: Array<ReplayRequest> = []
  /** The items that `missedNothing` has made. The listener gets them before the held events. */
  readonly #notices: Array<Item> = []
  /** The version of the snapshot that last closed a gap. It is unset while one is being read. */
  #version: string | undefined
  #waiter: Waiter | undefined
  #hasGap = false
  #closed = false
  #outage: BackendError | undefined

  constructor(sessionId: string, feed: Feed) {
    this.#sessionId = sessionId
    this.#feed = feed
    this.#follow(sessionId)
  }

  close(): void {
    for (const stop of this.#routes.values()) stop()
    this.#closed = true
    answerAll(this.#replaysInProgress, closed)
    answerAll(this.#replays, closed)
  }

  /** Passes an event from the backend to the listener, or holds it if the listener cannot be called now. */
  offer(event: SessionEvent | CatalogChanged): void {
    if (event._tag === "ChildStarted") this.#follow(event.childId)
    const { capacity } = this.#feed
    if (this.#held.length >= capacity.events || this.#heldBytes > capacity.bytes) this.missed()
    else if (!this.#hasGap) {
      this.#held.push(event)
      // With a waiter, the event is passed on at once, so its size does not matter.
      if (!this.#waiter) this.#heldBytes += bytesOf(event)
    }
    this.#notifyWaiter()
  }

  /** Notes that events have been lost. The held events came before the gap, so the listener still gets them first. */
  missed(): void {
    this.#hasGap = true
    this.#outage = undefined
    this.#notifyWaiter()
  }

  /** The session and its version, if the listener has had everything and no work is under way. */
  get idleAt(): { readonly sessionId: string; readonly version: string } | undefined {
    const version = this.#version
    const isBehind = this.#hasGap || this.#held.length + this.#notices.length > 0
    if (version === undefined || isBehind || this.#childrenAtWork.withAncestors.length > 0) return undefined
    return [...this.#ledgers.values()].every(({ isIdle }) => isIdle)
      ? { sessionId: this.#sessionId, version }
      : undefined
  }

  /** Notes that the session had no event during a gap. The catalog of its directory may still have changed. */
  missedNothing(): void {
    const { started } = ledgerOf(this.#ledgers, this.#sessionId)
    this.#notices.push({ _tag: "Resynced", started }, { _tag: "CatalogChanged" })
    this.#outage = undefined
    this.#notifyWaiter()
  }

  unavailable(error: BackendError): void {
    this.#outage = error
    this.#notifyWaiter()
  }

  /** Sends the listener a `Replayed`, and returns once the listener has had it. */
  replay({ history, lastCycles }: Extent): Effect.Effect<void, BackendError> {
    return Effect.suspend(() => {
      if (this.#closed) return closed
      const done = Deferred.makeUnsafe<void, BackendError>()
      this.#replays.push({ history, lastCycles, done })
      this.#notifyWaiter()
      return Deferred.await(done)
    })
  }

  /** Reads the session for the first time. It gives the session's snapshot, and the replay that was made from it. */
  open({
    history,
    ...narrowing
  }: Extent & Narrowing): Effect.Effect<{ root: Snapshot; replayed: Replayed }, BackendError> {
    return Effect.gen({ self: this }, function* () {
      const { root, family, whole } = yield* this.#read(() => (history ? 0 : Infinity), true, history ? narrowing : {})
      const replayed = yield* this.#replayed(history, this.#catchUp(family, true), whole)
      this.#version = root.version
      return { root, replayed }
    })
  }

  /** Calls the listener until it is interrupted. Its fiber reads the snapshots, and sleeps while events are live. */
  listen(listener: Listener): Effect.Effect<never> {
    const items = Effect.suspend(() => this.#take(listener))
    return Effect.forever(
      Effect.map(items, (some) => some.length > 0 && listener(some)),
      { disableYield: true },
    )
  }

  /** Whether `#take` has items to return or a snapshot to read. */
  get #isReady(): boolean {
    if (this.#notices.length + this.#held.length > 0 || this.#outage) return true
    return this.#feed.connected() && (this.#hasGap || this.#replays.length > 0)
  }

  #notifyWaiter(): void {
    const waiter = this.#waiter
    if (!waiter) return
    // An event that the listener causes is held until the listener has returned.
    this.#waiter = undefined
    try {
      if (this.#notices.length === 0 && this.#held.length > 0) {
        const items = this.#releaseHeld()
        if (items.length > 0) waiter.listener(items)
      }
    } catch (defect) {
      return waiter.resume(Effect.die(defect))
    }
    if (waiter.isInterrupted) return
    if (this.#isReady) waiter.resume(Effect.void)
    else this.#waiter = waiter
  }

  /** Takes the items that are ready, or waits until some may be. The result may be empty. */
  #take(listener: Listener): Effect.Effect<ReadonlyArray<Item>> {
    answerAll(this.#replaysInProgress, Effect.void)
    if (this.#notices.length > 0) return Effect.succeed(this.#notices.splice(0))
    if (this.#held.length > 0) return Effect.succeed(this.#releaseHeld())
    if (this.#outage) {
      const error = this.#outage
      this.#outage = undefined
      answerAll(this.#replays, Effect.fail(error))
      return Effect.succeed([{ _tag: "Unavailable", error }])
    }
    if (this.#isReady) return this.#resync()
    const ready = Effect.callback<void>((resume) => {
      if (this.#isReady) return resume(Effect.void)
      const waiter: Waiter = (this.#waiter = { resume, listener, isInterrupted: false })
      return Effect.sync(() => {
        waiter.isInterrupted = true
        if (this.#waiter === waiter) this.#waiter = undefined
      })
    })
    return Effect.flatMap(ready, () => this.#take(listener))
  }

  #follow(sessionId: string): void {
    if (!this.#routes.has(sessionId)) this.#routes.set(sessionId, this.#feed.route(sessionId, this))
  }

  #releaseHeld(): ReadonlyArray<Item> {
    const items: Array<Item> = []
    const emit = (event: SessionEvent): void => {
      this.#childrenAtWork.track(event)
      items.push(event)
    }
    this.#heldBytes = 0
    for (const event of this.#held.splice(0)) {
      if (event._tag === "CatalogChanged") items.push(event)
      else ledgerOf(this.#ledgers, event.sessionId).live(event, emit)
    }
    return items
  }

  /**
   * Each session is routed before it is read, so that nothing falls between its snapshot and the stream. The child of
   * a call that has ended is read only if that end is new to the listener. A replay gets such children from `#replayed`.
   */
  #read(
    after: (sessionId: string) => number,
    replay: boolean,
    narrowing: Narrowing,
  ): Effect.Effect<Reading, BackendError> {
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
    return this.#readRoot(after(this.#sessionId), narrowing).pipe(
      Effect.tap((root) => add(this.#sessionId, root)),
      Effect.tap(() => readAll(this.#childrenAtWork.withAncestors)),
      Effect.map((root) => ({ root, family, whole })),
    )
  }

  /** The end of a history is not enough if the listener may lack some of what was left out. */
  #readRoot(after: number, { only, lastCycles }: Narrowing): Effect.Effect<Snapshot, BackendError> {
    const options = { after, ...(only !== undefined && { only }) }
    if (lastCycles === undefined) return this.#feed.snapshot(this.#sessionId, options)
    const mark = this.#ledgers.get(this.#sessionId)?.mark ?? Infinity
    return Effect.filterOrElse(
      this.#feed.snapshot(this.#sessionId, { ...options, lastCycles }),
      ({ omittedUntil = 0 }) => omittedUntil <= mark,
      () => this.#feed.snapshot(this.#sessionId, options),
    )
  }

  readonly #readChild: ReadChild = (sessionId, after) =>
    Effect.catchIf(
      this.#feed.snapshot(sessionId, { after }),
      ({ reason }) => reason === "not-found",
      () => Effect.undefined,
    )

  /** Completes a replay's events with the children that have finished. */
  #replayed(
    history: boolean,
    events: ReadonlyArray<SessionEvent>,
    shown: Family,
  ): Effect.Effect<Replayed, BackendError> {
    const omittedUntil = shown.get(this.#sessionId)?.omittedUntil
    const completed = history
      ? withFinishedChildren(events, shown, this.#readChild, omittedUntil)
      : withOutcomes(events, shown, this.#readChild)
    const partial = omittedUntil !== undefined && { isPartial: true }
    return Effect.map(completed, (all) => ({ _tag: "Replayed", history, events: all, ...partial }))
  }

  #catchUp(family: Family, afterGap: boolean): ReadonlyArray<SessionEvent> {
    const events = catchUp(this.#ledgers, family, () => ({ afterGap }))
    for (const event of events) this.#childrenAtWork.track(event)
    return events
  }

  #resync(): Effect.Effect<ReadonlyArray<Item>> {
    // One read serves all the requests for the same kind of replay as the oldest.
    const kind = this.#replays[0]?.history
    const lastCycles = kind ? this.#replays[0]?.lastCycles : undefined
    const isServed = (request: Extent): boolean =>
      request.history === kind && (!kind || request.lastCycles === lastCycles)
    this.#replaysInProgress = this.#replays.filter(isServed)
    this.#replays = this.#replays.filter((request) => !isServed(request))
    const history = kind === true
    const hadGap = this.#hasGap
    this.#hasGap = false
    if (hadGap) this.#version = undefined
    // A child that is new to the listener may have worked for earlier turns too.
    const rootMark = ledgerOf(this.#ledgers, this.#sessionId).mark
    const after = (sessionId: string): number => this.#ledgers.get(sessionId)?.mark ?? rootMark
    return this.#read((sessionId) => (history ? 0 : after(sessionId)), history, { lastCycles }).pipe(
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
        // The ledgers have recorded the items as sent, so the listener must get them even if the replay cannot be completed.
        return this.#replayed(history, events, new Map([...whole].filter(([id]) => named.has(id)))).pipe(
          Effect.match({
            onSuccess: (replayed) => [...items, replayed],
            onFailure: (error) => {
              answerAll(this.#replaysInProgress, Effect.fail(error))
              return items
            },
          }),
        )
      }),
      Effect.catch((error) => {
        answerAll(this.#replaysInProgress, Effect.fail(error))
        if (error.reason === "not-found") {
          const items: Array<Item> = []
          ledgerOf(this.#ledgers, this.#sessionId).deleted((event) => items.push(event))
          return Effect.succeed(items)
        }
        if (!hadGap) return Effect.succeed([])
        // The held events came after the gap, so the next snapshot will cover them.
        this.#held = []
        this.#heldBytes = 0
        this.#hasGap = true
        // A lost connection is not reported here, but once `outageDeadline` has passed.
        const report = (): ReadonlyArray<Item> => (this.#feed.connected() ? [{ _tag: "Unavailable", error }] : [])
        return Effect.map(Effect.sleep("1 second"), report)
      }),
    )
  }
}

/** A command that sent no input shows only in a history, never among live events. */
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
