/** Stops that come from other clients, such as the TUI, and are seen only as events. */
import type { Context } from "@opencode/plugin/effect/plugin"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Kit, registry, touch } from "./registry.ts"
import { deliver } from "./stops.ts"

type SessionRef = Parameters<Context["session"]["get"]>[0]

/** Deleting a busy session first interrupts it, and nothing but the deletion that follows tells the two apart. */
const deletionGrace = Duration.millis(500)

const types = [
  "session.created",
  "session.moved",
  "session.execution.started",
  "session.execution.interrupted",
  "session.deleted",
] as const

const ours = (sessionID: string): boolean => {
  const session = registry.sessions.get(sessionID)
  return session?.stoppingUntil !== undefined || session?.fence !== undefined
}

const decide = Effect.fnUntraced(function* (host: Context, { sessionID }: SessionRef, eventID: string) {
  const session = touch(sessionID)
  session.undecided = eventID
  yield* host.session.get({ sessionID }).pipe(
    Effect.map(({ location, parentID }) => {
      session.directory = location.directory
      session.child = parentID !== undefined
    }),
    Effect.ignore,
  )
  yield* Effect.sleep(deletionGrace)
  if (session.undecided !== eventID) return
  session.decided = true
  yield* deliver(sessionID, "cancel")
})

/** Every instance hears the events of every directory, so only the oldest acts on them. */
export const watch = (host: Context, kit: Kit): Effect.Effect<unknown, never, Scope.Scope> =>
  host.event.subscribe({ types }).pipe(
    Stream.filter(() => registry.kits.values().next().value === kit),
    Stream.runForEach(
      Effect.fnUntraced(function* (event) {
        switch (event.type) {
          case "session.created":
            touch(event.data.sessionID).child = event.data.parentID !== undefined
            touch(event.data.sessionID).directory = event.data.location.directory
            return
          case "session.moved":
            touch(event.data.sessionID).directory = event.data.location.directory
            return
          case "session.execution.started": {
            const session = touch(event.data.sessionID)
            session.decided = false
            // The time matters only against one that release 0.1.0 wrote. Our own values are 0 and `Infinity`.
            if (event.created >= (session.stoppingUntil ?? 0)) session.stoppingUntil = undefined
            return
          }
          case "session.execution.interrupted":
            if (event.data.reason !== "user" || ours(event.data.sessionID)) return
            yield* Effect.forkScoped(decide(host, event.data, event.id), { startImmediately: true })
            return
          case "session.deleted":
            if (!touch(event.data.sessionID).deleting) yield* deliver(event.data.sessionID, "delete")
            registry.sessions.delete(event.data.sessionID)
        }
      }),
    ),
    // OpenCode ends the subscription of a reader that falls behind.
    Effect.retry(Schedule.spaced("100 millis")),
    Effect.forkScoped({ startImmediately: true }),
  )

/** Holds back an executor whose cycle another client has interrupted, or it would start the next before the stop. */
export const awaitDecision = Effect.fnUntraced(function* (host: Context, kit: Kit, { sessionID }: SessionRef) {
  if (ours(sessionID) || kit.runs(sessionID).every(({ signal }) => signal.aborted)) return
  const undisturbed = yield* host.session.get({ sessionID }).pipe(
    Effect.map(({ outcome }) => outcome !== "interrupted"),
    Effect.orElseSucceed(() => false),
  )
  if (!undisturbed) yield* Effect.sleep(Duration.times(deletionGrace, 2))
})
