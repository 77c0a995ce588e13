/** The subscription to the server's events. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import * as Arr from "effect/Array"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import type { RestoringApi } from "../sessions/erasures.ts"
import type { Catalog } from "../sessions/catalog.ts"
import { decode, type Event, type Sink } from "./decode.ts"
import { changesOf, withDiffs } from "../tools/diffs.ts"
import { type Call, ignoreNotFound, refuse } from "../transport/http.ts"
import { hasFailure, redacted } from "./redaction.ts"
import type { Tracker } from "./tracker.ts"

/** Three missed heartbeats. */
const longestSilence = "45 seconds"

/** An event repeats a prompt with all its attachments. */
const maxEventSize = 256 * 1024 * 1024

const connectionLost = (): Backend.BackendError =>
  refuse("unavailable", "The connection to OpenCode's events was lost.")

/** Types that come too often to connect again for each. What they tell is repeated by a later event, or is minor. */
const frequentTypes = /\.(delta|progress|updated)$|^\(/

const mostLogged = 100

type Connect = Backend.Backend["Service"]["connect"]

/** Brings a session's timeline up to the present. */
type Refresh = (sessionId: string) => Call<unknown>

/** Sees each batch of events last. It may answer a request and take it out, or give one to another session. */
type Route = (events: ReadonlyArray<Event>) => Effect.Effect<ReadonlyArray<Event>>

const isCycleEvent = (event: Event): event is SessionEvent.Of<"CycleStarted" | "CycleEnded"> =>
  event._tag === "CycleStarted" || event._tag === "CycleEnded"

/** Replaces the times of the cycles among these events by marks. */
const markCycles = Effect.fnUntraced(function* (events: Array<Event>, tracker: Tracker, refresh: Refresh) {
  for (const [index, event] of events.entries()) {
    if (!isCycleEvent(event)) continue
    const stamp = { kind: event._tag === "CycleStarted" ? "start" : "end", time: event.at } as const
    const timeline = tracker.timeline(event.sessionId)
    let at = timeline.markOf(stamp)
    if (at === undefined) {
      yield* ignoreNotFound(refresh(event.sessionId)).pipe(Effect.timeout("5 seconds"), Effect.mapError(connectionLost))
      at = timeline.markOfPast(stamp)
    }
    events[index] = { ...event, at }
  }
})

/** Makes the port's `connect`. */
export const makeConnect = (
  api: RestoringApi,
  catalog: Catalog,
  tracker: Tracker,
  refresh: Refresh,
  route: Route,
): Connect => connect(api, catalog, tracker, refresh, route, new Set())

/** `loggedTypes` holds the types that have been logged, on this connection or an earlier one. */
const connect = (
  api: RestoringApi,
  catalog: Catalog,
  tracker: Tracker,
  refresh: Refresh,
  route: Route,
  loggedTypes: Set<string>,
): Connect =>
  Effect.gen(function* () {
    const opened = Effect.map(api.open({ method: "GET", path: ["event"] }), (response) =>
      Stream.mapError(response.stream, connectionLost),
    )
    const bytes = yield* Stream.unwrap(opened).pipe(
      Stream.timeoutOrElse({
        duration: longestSilence,
        orElse: () => Stream.fail(refuse("unavailable", `OpenCode has sent nothing for ${longestSilence}.`)),
      }),
      Stream.toPull,
    )

    let connected = false
    let events: Array<Event> = []
    /** The stored events behind `events`. They count as shown only once those have been handed on. */
    let stored: Array<readonly [sessionId: string, time: number]> = []
    /** What must be done before `events` are handed on. Most chunks need nothing. */
    let pendingWork: Array<Effect.Effect<unknown>> = []
    /** An event could not be read. The stream ends there, so that a snapshot takes its place. */
    let mustReconnect = false
    /** A skipped event may have been a delta. Another after it would leave a hole in the text. */
    let mayHaveSkippedDelta = false

    const replaceLatestEvent = (revised: Effect.Effect<ReadonlyArray<Event>>): void => {
      const index = events.length - 1
      pendingWork.push(Effect.map(revised, (replacement) => events.splice(index, 1, ...replacement)))
    }

    const sink: Sink = {
      tracker,
      connected: () => {
        connected = true
      },
      stored: (sessionId, time) => void stored.push([sessionId, time]),
      erased: (sessionId) => void pendingWork.push(api.restoreSoon(sessionId)),
      emit: (event, directory) => {
        mustReconnect = mayHaveSkippedDelta && event._tag === "TextDelta"
        if (mustReconnect) return
        events.push(event)
        if (event._tag === "TextDelta") return
        if (event._tag !== "CatalogChanged") tracker.newSessions.changed(event.sessionId)
        if (event._tag === "CatalogChanged") pendingWork.push(catalog.invalidate(event.directory))
        else if (hasFailure(event)) replaceLatestEvent(redacted(api, catalog, event.sessionId, [event]))
        else if (event._tag === "ToolEnded" && directory !== undefined && changesOf(event.metadata).length > 0) {
          replaceLatestEvent(withDiffs(api, directory, [event]))
        }
      },
      skip: (type, why) => {
        const first = loggedTypes.size < mostLogged && loggedTypes.size < loggedTypes.add(type).size
        if (first) pendingWork.push(Effect.logWarning(`Skipping OpenCode events of unknown ${why}: ${type}`))
        if (!connected || why === "type") return
        mustReconnect = first || !frequentTypes.test(type)
        mayHaveSkippedDelta ||= !/\.(progress|updated)$/.test(type)
      },
    }

    const text = new TextDecoder()
    const parser = Sse.makeParser((frame) => frame._tag === "Event" && !mustReconnect && decode(frame.data, sink), {
      maxEventSize,
    })

    const read = Effect.flatMap(bytes, (chunks) => {
      for (const chunk of chunks) {
        if (parser.feed(text.decode(chunk, { stream: true })) !== undefined) return Effect.fail(connectionLost())
      }
      if (pendingWork.length === 0) return Effect.void
      const due = pendingWork
      pendingWork = []
      return Effect.all(due, { concurrency: 8, discard: true })
    })

    const next: Effect.Effect<Arr.NonEmptyReadonlyArray<Event>, Backend.BackendError | Cause.Done> = Effect.suspend(
      () => {
        if (!Arr.isArrayNonEmpty(events)) {
          for (const [sessionId, time] of stored) tracker.shown(sessionId, time)
          if (stored.length > 0) stored = []
          return mustReconnect ? Effect.fail(connectionLost()) : Effect.andThen(read, next)
        }
        const ready = events
        events = []
        const marked = ready.some(isCycleEvent) ? markCycles(ready, tracker, refresh) : Effect.void
        return Effect.flatMap(marked, () =>
          Effect.flatMap(route(ready), (left) => (Arr.isReadonlyArrayNonEmpty(left) ? Effect.succeed(left) : next)),
        )
      },
    )

    tracker.gap()
    yield* Effect.whileLoop({ while: () => !connected, body: () => read, step: () => {} }).pipe(
      Pull.catchDone(() =>
        Effect.fail(refuse("unavailable", "No events came. Check that the URL names a running OpenCode 2 server.")),
      ),
    )
    yield* catalog.watch
    yield* Effect.addFinalizer(() => Effect.sync(() => tracker.gap()))
    return Stream.fromPull(Effect.succeed(next))
  })
