/**
 * Detects the stops of other clients, such as OpenCode's TUI. Those clients make no RPC call, so only events show their
 * stops.
 */
import type { Context } from "@opencode/plugin/effect/plugin"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Kit, registry, touch, underWay } from "./registry.ts"
import { deliver } from "./stops.ts"

type SessionRef = Parameters<Context["session"]["get"]>[0]

/**
 * How long to wait for a deletion after an interruption. OpenCode interrupts a busy session before deleting it, and
 * that interruption looks like a Cancel.
 */
const deletionGrace = Duration.millis(500)

const types = [
  "session.created",
  "session.moved",
  "session.execution.started",
  "session.execution.interrupted",
  "session.deleted",
] as const

/** Whether an interruption in this session is part of a stop that the plugins already know of. */
const isKnownStop = (sessionID: string): boolean => {
  const session = registry.sessions.get(sessionID)
  return session?.stoppingUntil !== undefined || session?.fence !== undefined
}

/** Delivers an interruption as a Cancel, unless a deletion or new work settles it within `deletionGrace`. */
const decide = Effect.fnUntraced(function* (opencode: Context, { sessionID }: SessionRef, eventID: string) {
  const session = touch(sessionID)
  session.undecided = eventID
  yield* opencode.session.get({ sessionID }).pipe(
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

/**
 * Follows the server's events until the scope closes. Every kit hears every directory's events, so only the oldest kit
 * acts.
 */
export const watch = (opencode: Context, kit: Kit): Effect.Effect<unknown, never, Scope.Scope> =>
  opencode.event.subscribe({ types }).pipe(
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
            if (session.stoppingUntil !== underWay) session.stoppingUntil = undefined
            return
          }
          case "session.execution.interrupted":
            if (event.data.reason !== "user" || isKnownStop(event.data.sessionID)) return
            yield* Effect.forkScoped(decide(opencode, event.data, event.id), { startImmediately: true })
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

/**
 * Delays an executor whose cycle another client has interrupted, so that it cannot start another cycle before the stop
 * arrives.
 */
export const awaitDecision = Effect.fnUntraced(function* (opencode: Context, kit: Kit, { sessionID }: SessionRef) {
  if (isKnownStop(sessionID) || kit.runs(sessionID).every(({ signal }) => signal.aborted)) return
  const undisturbed = yield* opencode.session.get({ sessionID }).pipe(
    Effect.map(({ outcome }) => outcome !== "interrupted"),
    Effect.orElseSucceed(() => false),
  )
  if (!undisturbed) yield* Effect.sleep(Duration.times(deletionGrace, 2))
})
