/** One consumer's view of a session and its children: a bounded buffer that falls back on snapshots. */
import * as Arr from "effect/Array"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { BackendError, type Snapshot } from "../../Backend.ts"
import type { CatalogChanged, Of, SessionEvent } from "../../SessionEvent.ts"
import { bytesOf } from "../size.ts"
import type { Item, Replayed } from "./items.ts"
import { type CatchUp, Ledger } from "./ledger.ts"

export interface Source {
  readonly snapshot: (sessionId: string, after: number) => Effect.Effect<Snapshot, BackendError>
  /** Starts passing a session's events to the subscriber. Returns the function that stops it. */
  readonly route: (sessionId: string, subscriber: Subscriber) => () => void
  readonly connected: () => boolean
  readonly capacity: { readonly events: number; readonly bytes: number }
}

type Ledgers = Map<string, Ledger>

/** Snapshots of a session and of the children that it names, by session id. */
type Family = ReadonlyMap<string, Snapshot>

function ledgerOf(ledgers: Ledgers, sessionId: string): Ledger {
  const ledger = ledgers.get(sessionId) ?? new Ledger(sessionId)
  ledgers.set(sessionId, ledger)
  return ledger
}

/** A child's events go where its parent first names it, which is inside the tool call that waits for it. */
function catchUp(ledgers: Ledgers, family: Family, options: (sessionId: string) => CatchUp): Array<SessionEvent> {
  const events: Array<SessionEvent> = []
  const left = new Map(family)
  const visit = (sessionId: string): void => {
    const snapshot = left.get(sessionId)
    if (!snapshot) return
    left.delete(sessionId)
    const ledger = ledgerOf(ledgers, sessionId)
    // Children that the consumer knows come first, or their output would follow the end of the turn.
    for (const [id, { session }] of left) if (session.parentId === sessionId && ledgers.has(id)) visit(id)
    ledger.catchUp(snapshot, options(sessionId), (event) => {
      events.push(event)
      if (event._tag === "ChildStarted") visit(event.childId)
    })
  }
  for (const sessionId of family.keys()) visit(sessionId)
  return events
}

/** A snapshot that does not name the children of the ended calls that match. */
function withoutChildren(snapshot: Snapshot, matches: (call: Of<"ToolEnded">) => boolean): Snapshot {
  const dropped = new Map<string | undefined, boolean>()
  const events = snapshot.events.toReversed().filter((event) => {
    if (event._tag === "ToolEnded") dropped.set(event.callId, matches(event))
    return event._tag !== "ChildStarted" || !dropped.get(event.callId)
  })
  return { ...snapshot, events: events.toReversed() }
}

const closed = Effect.suspend(() => new BackendError({ reason: "failed", message: "The session has been closed." }))

/** A call of `replay` that has not been answered. */
interface ReplayRequest {
  readonly history: boolean
  readonly done: Deferred.Deferred<void, BackendError>
}

function answer(waiting: Array<ReplayRequest>, result: Effect.Effect<void, BackendError>): void {
  for (const { done } of waiting.splice(0)) Deferred.doneUnsafe(done, result)
}

export class Subscriber {
  readonly #sessionId: string
  readonly #source: Source
  readonly #routes = new Map<string, () => void>()
  readonly #ready = Latch.makeUnsafe()
  readonly #ledgers: Ledgers = new Map()
  #buffer: Array<SessionEvent | CatalogChanged> = []
  #bufferedBytes = 0
  #replays: Array<ReplayRequest> = []
  /** Replays that are with the consumer. They are over when it asks for more. */
  #replaying: Array<ReplayRequest> = []
  #first: Replayed | undefined
  #gap = false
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
    answer(this.#replaying, closed)
    answer(this.#replays, closed)
  }

  /** Never blocks: the upstream reader calls it for every subscriber. */
  offer(event: SessionEvent | CatalogChanged): void {
    if (event._tag === "ChildStarted") this.#follow(event.childId)
    const { capacity } = this.#source
    if (this.#buffer.length >= capacity.events || this.#bufferedBytes > capacity.bytes) this.missed()
    else if (!this.#gap) {
      this.#buffer.push(event)
      this.#bufferedBytes += bytesOf(event)
    }
    this.#ready.openUnsafe()
  }

  /** Events have been lost. Those in the buffer came before the gap, and still go out first. */
  missed(): void {
    this.#gap = true
    this.#outage = undefined
    this.#ready.openUnsafe()
  }

  unavailable(error: BackendError): void {
    this.#outage = error
    this.#ready.openUnsafe()
  }

  /** Puts a `Replayed` among the items, and returns when the consumer has read past it. */
  replay({ history }: { readonly history: boolean }): Effect.Effect<void, BackendError> {
    return Effect.suspend(() => {
      if (this.#closed) return closed
      const done = Deferred.makeUnsafe<void, BackendError>()
      this.#replays.push({ history, done })
      this.#ready.openUnsafe()
      return Deferred.await(done)
    })
  }

  /** Prepares the first item, and returns the snapshot that it was made from. */
  open(history: boolean): Effect.Effect<Snapshot, BackendError> {
    return Effect.map(
      this.#read(() => (history ? 0 : Infinity), true),
      ([root, family]) => {
        this.#first = { _tag: "Replayed", history, events: catchUp(this.#ledgers, family, () => ({ afterGap: true })) }
        return root
      },
    )
  }

  /** Waits for the next items. */
  readonly next: Effect.Effect<Arr.NonEmptyReadonlyArray<Item>> = Effect.suspend(() =>
    Effect.flatMap(this.#take, (items) => (Arr.isReadonlyArrayNonEmpty(items) ? Effect.succeed(items) : this.next)),
  )

  /** It may return none. */
  readonly #take: Effect.Effect<ReadonlyArray<Item>> = Effect.suspend(() => {
    answer(this.#replaying, Effect.void)
    if (this.#first) {
      const items = [this.#first]
      this.#first = undefined
      return Effect.succeed(items)
    }
    if (this.#buffer.length > 0) return Effect.succeed(this.#flush())
    if (this.#outage) {
      const error = this.#outage
      this.#outage = undefined
      answer(this.#replays, Effect.fail(error))
      return Effect.succeed([{ _tag: "Unavailable", error }])
    }
    if (this.#source.connected() && (this.#gap || this.#replays.length > 0)) return this.#resync()
    this.#ready.closeUnsafe()
    return Effect.andThen(this.#ready.await, this.#take)
  })

  #follow(sessionId: string): void {
    if (!this.#routes.has(sessionId)) this.#routes.set(sessionId, this.#source.route(sessionId, this))
  }

  #flush(): ReadonlyArray<Item> {
    const items: Array<Item> = []
    const emit = (event: SessionEvent): void => void items.push(event)
    this.#bufferedBytes = 0
    for (const event of this.#buffer.splice(0)) {
      if (event._tag === "CatalogChanged") items.push(event)
      else ledgerOf(this.#ledgers, event.sessionId).live(event, emit)
    }
    return items
  }

  /**
   * Each session is routed before it is read, so that nothing falls between its snapshot and the stream. The child of
   * a call that has ended is read only if that end is news: a replay shows the call's result alone.
   */
  #read(
    after: (sessionId: string) => number,
    replay: boolean,
  ): Effect.Effect<readonly [Snapshot, Family], BackendError> {
    const family = new Map<string, Snapshot>()
    const asked = new Set([this.#sessionId])
    const read = (sessionId: string): Effect.Effect<Snapshot, BackendError> =>
      Effect.flatMap(this.#source.snapshot(sessionId, after(sessionId)), (whole) => {
        const snapshot = withoutChildren(whole, (call) => replay || !!this.#ledgers.get(sessionId)?.hasEnded(call))
        family.set(sessionId, snapshot)
        const children = snapshot.events.flatMap((event) => (event._tag === "ChildStarted" ? [event.childId] : []))
        return Effect.as(readAll(children), snapshot)
      })
    const readAll = (children: ReadonlyArray<string>): Effect.Effect<void, BackendError> => {
      const fresh = children.filter((id) => asked.size < asked.add(id).size)
      for (const id of fresh) this.#follow(id)
      const readChild = (id: string) =>
        Effect.catchIf(
          read(id),
          ({ reason }) => reason === "not-found",
          () => Effect.void,
        )
      return Effect.forEach(fresh, readChild, { concurrency: 8, discard: true })
    }
    const unfinished = (): ReadonlyArray<string> =>
      [...this.#routes.keys()].filter((id) => this.#ledgers.get(id)?.running ?? true)
    return read(this.#sessionId).pipe(
      Effect.tap(() => readAll(unfinished())),
      Effect.map((root) => [root, family]),
    )
  }

  #resync(): Effect.Effect<ReadonlyArray<Item>> {
    // One read serves all the requests for the same kind of replay as the oldest.
    const kind = this.#replays[0]?.history
    this.#replaying = this.#replays.filter((request) => request.history === kind)
    this.#replays = this.#replays.filter((request) => request.history !== kind)
    const history = kind === true
    const hadGap = this.#gap
    this.#gap = false
    // A child that is new to the consumer may have worked for earlier turns too.
    const rootMark = ledgerOf(this.#ledgers, this.#sessionId).mark
    const after = (sessionId: string): number => this.#ledgers.get(sessionId)?.mark ?? rootMark
    return this.#read((sessionId) => (history ? 0 : after(sessionId)), history).pipe(
      Effect.map(([root, family]): ReadonlyArray<Item> => {
        const news = history ? new Map([...family].map(([id, whole]) => [id, since(whole, after(id))])) : family
        const missed = catchUp(this.#ledgers, news, () => ({ afterGap: hadGap }))
        const items: Array<Item> = missed.filter(({ _tag }) => _tag !== "CommandRan")
        items.push({ _tag: "Resynced", started: root.started })
        if (hadGap) items.push(...lost(root))
        if (kind === undefined) return items
        const shown = history ? family : new Map([...family].map(([id, whole]) => [id, since(whole, Infinity)]))
        const streaming = (id: string): CatchUp => ({
          afterGap: true,
          streamedElsewhere: this.#ledgers.get(id)?.streaming,
        })
        items.push({ _tag: "Replayed", history, events: catchUp(new Map(), shown, streaming) })
        return items
      }),
      Effect.catch((error) => {
        answer(this.#replaying, Effect.fail(error))
        if (error.reason === "not-found") {
          const items: Array<Item> = []
          ledgerOf(this.#ledgers, this.#sessionId).deleted((event) => items.push(event))
          return Effect.succeed(items)
        }
        if (!hadGap) return Effect.succeed([])
        // What the stream has brought meanwhile lies beyond the gap, and the next snapshot will cover it.
        this.#buffer = []
        this.#bufferedBytes = 0
        this.#gap = true
        // A lost connection is reported in its own time.
        const report = (): ReadonlyArray<Item> => (this.#source.connected() ? [{ _tag: "Unavailable", error }] : [])
        return Effect.map(Effect.sleep("1 second"), report)
      }),
    )
  }
}

/** A whole snapshot, less the cycles that ended by this mark. */
function since(snapshot: Snapshot, mark: number): Snapshot {
  const last = snapshot.events.findLastIndex((event) => event._tag === "CycleEnded" && event.at <= mark)
  return { ...snapshot, events: snapshot.events.slice(last + 1) }
}

/** Changes that leave no trace in a snapshot's events, and may have fallen into a gap. */
function lost({ session }: Snapshot): ReadonlyArray<Item> {
  const items: Array<Item> = [{ _tag: "CatalogChanged", directory: session.directory }]
  if (session.title !== undefined) items.push({ _tag: "TitleChanged", sessionId: session.id, title: session.title })
  return items
}
