/** Puts the parts together as the services of the port. */
import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import type { Backend } from "../../Backend.ts"
import * as Content from "../../Content.ts"
import type { Host, Step } from "./types.ts"
import type { CatalogChanged, SessionEvent } from "../../SessionEvent.ts"
import * as Cycles from "./cycles.ts"
import * as History from "./history.ts"
import { answer } from "./requests.ts"
import type { Session } from "./session.ts"
import * as Sessions from "./sessions.ts"
import type { Store } from "./store.ts"

type Event = SessionEvent | CatalogChanged

/** Builds the backend, the host's service, the history and the list of sessions over one store. */
export const make = Effect.fnUntraced(function* (step: Step, store: Store) {
  const clock = yield* Clock.Clock
  // Not a PubSub, which runs a waiting subscriber at once: it could call back in the middle of a change of state.
  const subscribers = new Set<Queue.Queue<Event, Cause.Done>>()
  yield* Effect.addFinalizer(() => Effect.forEach(subscribers, Queue.end))
  const publish = (event: Event): void => subscribers.forEach((queue) => Queue.offerUnsafe(queue, event))
  let latest = 0
  const mark = (floor: number): number => (latest = Math.max(clock.currentTimeMillisUnsafe(), latest + 1, floor + 1))
  const sessions = Sessions.make({ store, publish, mark })
  const cycles = yield* Cycles.make(step)

  const remove = Effect.fnUntraced(function* (session: Session) {
    session.removed = true
    yield* cycles.interrupt(session, true)
    yield* Effect.interruptible(session.idle.await)
    yield* sessions.forget(session)
    publish({ _tag: "SessionDeleted", sessionId: session.id })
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
    create: ({ directory }) => sessions.add({ directory, permissions: [] }, []),
    remove: (sessionId) =>
      sessions
        .locked(sessionId, (session) =>
          Effect.onError(remove(session), () => Effect.sync(() => (session.removed = false))),
        )
        .pipe(
          Effect.catchIf(
            (error) => error.reason === "not-found",
            () => Effect.void,
          ),
        ),
    snapshot: (sessionId, { after }) => Effect.map(sessions.get(sessionId), (session) => session.snapshot(after)),
    inputId: (sessionId, messageId) => `${sessionId}:${messageId}`,
    admit: ({ sessionId, inputId, turnId, content, command }) =>
      sessions.locked(sessionId, (session) =>
        Effect.andThen(
          History.commit(session),
          cycles.enqueue(session, { inputId, turnId, content, origin: "user", ...(command && { command }) }, true),
        ),
      ),
    withdraw: (sessionId, inputId) => Effect.map(sessions.get(sessionId), (session) => session.withdraw(inputId)),
    interrupt: (sessionId, { background }) =>
      Effect.flatMap(sessions.get(sessionId), (session) => cycles.interrupt(session, background)),
    barrier: Effect.fnUntraced(function* (sessionId) {
      const session = yield* sessions.get(sessionId)
      while (session.running) yield* session.idle.await
      return session.header.started
    }),
    answer: (sessionId, requestId, given) =>
      Effect.flatMap(sessions.get(sessionId), (session) => answer(session, requestId, given)),
  }

  const host: Host = {
    post: (sessionId, content, { origin = "synthetic", wake = true, ...sender } = {}) =>
      sessions.locked(sessionId, (session) => {
        const inputId = session.newId()
        const enqueue = cycles.enqueue(session, { ...sender, inputId, origin, content: Content.from(content) }, wake)
        return Effect.as(origin === "user" ? Effect.andThen(History.commit(session), enqueue) : enqueue, inputId)
      }),
    background: (sessionId, work) =>
      Effect.flatMap(sessions.get(sessionId), (session) => cycles.background(session, work)),
    publish: (event) => Effect.sync(() => publish(event)),
  }

  return { backend, host, history: History.make(sessions, cycles), list: sessions.list }
})
