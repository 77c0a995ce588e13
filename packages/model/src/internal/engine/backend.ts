/** Puts the parts together as the services of the port. */
import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import type { Backend, BackendError } from "@acp-lifetime/core/Backend"
import type { CatalogChanged, SessionEvent } from "@acp-lifetime/core/SessionEvent"
import * as SessionFiles from "@acp-lifetime/core/SessionFiles"
import * as Cycles from "./cycles.ts"
import * as FileStore from "./fileStore.ts"
import * as History from "./history.ts"
import * as KeyStore from "./keyStore.ts"
import { appendPastTurns, cycleOfPastTurn } from "./past.ts"
import { infoOf, type Session } from "./session.ts"
import * as Sessions from "./sessions.ts"
import { type Header, none } from "./store.ts"
import type { Engine, Outline } from "./types.ts"

type Event = SessionEvent | CatalogChanged
type Call = Effect.Effect<void, BackendError>

const outlineOf = (header: Header): Outline => ({ info: infoOf(header), note: header.note })

/** Builds the engine over one store. It also returns the parts on which the in-process backend builds its own service. */
export const make = Effect.fnUntraced(function* (driver: Cycles.InnerDriver, keyValues: KeyValueStore | undefined) {
  const files = keyValues && SessionFiles.of(keyValues)
  const store = files ? FileStore.make(files.history) : keyValues ? KeyStore.make(keyValues) : none
  const clock = yield* Clock.Clock
  // A PubSub would run a waiting subscriber at once, and that subscriber could call the engine in the middle of a
  // change.
  const subscribers = new Set<Queue.Queue<Event, Cause.Done>>()
  yield* Effect.addFinalizer(() => Effect.forEach(subscribers, Queue.end))
  const publish = (event: Event): void => subscribers.forEach((queue) => Queue.offerUnsafe(queue, event))
  let latest = 0
  const mark = (floor: number): number => (latest = Math.max(clock.currentTimeMillisUnsafe(), latest + 1, floor + 1))
  const sessions = Sessions.make({ store, publish, mark })
  const cycles = yield* Cycles.make(driver)

  /** Another process may have changed a session since this one read it. */
  const current: Sessions.Sessions["get"] = (sessionId) =>
    Effect.tap(sessions.get(sessionId), (session) => session.refresh)

  /** A session that is not in memory has no cycle, no intake and no request, so the call has nothing to do there. */
  const ifLoaded = (sessionId: string, call: (session: Session) => Call): Call =>
    Effect.flatMap(sessions.peek(sessionId), ({ session }) => (session ? call(session) : Effect.void))

  const removeLoaded = Effect.fnUntraced(
    function* (session: Session) {
      session.removed = true
      yield* cycles.interrupt(session, true)
      yield* Effect.interruptible(session.idle.await)
      yield* sessions.forget(session)
    },
    (removal, session) => Effect.onError(removal, () => Effect.sync(() => (session.removed = false))),
  )

  const remove = Effect.fnUntraced(function* (sessionId: string) {
    if (!(yield* sessions.removeUnloaded(sessionId))) yield* sessions.locked(sessionId, removeLoaded)
  })

  const backend: Backend["Service"] = {
    connect: Effect.gen(function* () {
      const queue = yield* Queue.unbounded<Event, Cause.Done>()
      yield* Effect.acquireRelease(
        Effect.sync(() => subscribers.add(queue)),
        () => Effect.sync(() => subscribers.delete(queue)),
      )
      return Stream.fromQueue(queue)
    }),
    create: ({ directory, title, allow }) =>
      Effect.map(sessions.add({ directory, title, allow, permissions: [] }, []), ({ info }) => info),
    remove: (sessionId) =>
      Effect.catchIf(
        remove(sessionId),
        (error) => error.reason === "not-found",
        () => Effect.void,
      ),
    snapshot: Effect.fnUntraced(function* (sessionId, { after, lastCycles }) {
      const found = after === Infinity && lastCycles === undefined ? yield* sessions.peek(sessionId) : undefined
      if (!found || found.session) return (yield* current(sessionId)).snapshot(after, lastCycles)
      const { started, ended } = found.header
      return { session: infoOf(found.header), events: [], running: false, started, ended, staged: false }
    }),
    inputId: (sessionId, messageId) => `${sessionId}:${messageId}`,
    admit: ({ sessionId, inputId, turnId, content, command }) =>
      sessions.locked(sessionId, (session) =>
        Effect.andThen(
          History.commit(session),
          cycles.enqueue(session, { inputId, turnId, content, origin: "user", ...(command && { command }) }, true),
        ),
      ),
    withdraw: (sessionId, inputId) => ifLoaded(sessionId, (session) => Effect.sync(() => session.withdraw(inputId))),
    interrupt: (sessionId, { background }) => ifLoaded(sessionId, (session) => cycles.interrupt(session, background)),
    barrier: Effect.fnUntraced(function* (sessionId) {
      const { session, header } = yield* sessions.peek(sessionId)
      while (session?.running) yield* session.idle.await
      return (session?.header ?? header).started
    }),
    answer: (sessionId, requestId, given) => ifLoaded(sessionId, (session) => session.answer(requestId, given)),
  }

  const engine: Engine = {
    backend,
    publish,
    history: History.make(sessions, cycles),
    list: sessions.list,
    all: Effect.map(sessions.headers, (all) => all.map(outlineOf)),
    outline: (sessionId) => Effect.map(sessions.peek(sessionId), ({ header }) => outlineOf(header)),
    get: current,
    release: sessions.release,
    add: (given, past = []) =>
      Effect.suspend(() =>
        sessions.add(
          { ...given, permissions: [] },
          past.map((turn) => cycleOfPastTurn(turn, () => mark(0))),
        ),
      ),
    append: (sessionId, past) => sessions.locked(sessionId, (session) => appendPastTurns(session, past)),
    copy: Effect.fnUntraced(function* (sourceId, before, given) {
      const source = yield* sessions.get(sourceId)
      const kept = yield* History.cyclesBefore(source, before)
      return yield* sessions.add({ allow: source.header.allow, ...given, permissions: [] }, kept)
    }),
    store: (sessionId) => sessions.locked(sessionId, (session) => session.saveHeader()),
    wake: (sessionId) =>
      Effect.flatMap(sessions.get(sessionId), (session) => {
        session.isWakeDue = true
        return cycles.resume(session)
      }),
  }

  return { engine, sessions, cycles }
})
