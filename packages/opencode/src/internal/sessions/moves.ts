/** The model can move its session to another directory, whose commands, models and plugins then apply. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Event } from "../events/decode.ts"
import type { Tracker } from "../events/tracker.ts"
import type { Records } from "./records.ts"

/**
 * For each move among these events, adds the directory that was left to the session's record. Live events wait for this
 * write.
 */
export const recordMoves = (records: Records, events: ReadonlyArray<Event>): Effect.Effect<void> =>
  Effect.forEach(
    events.filter((event) => event._tag === "SessionMoved"),
    ({ sessionId, from }) =>
      from === undefined
        ? Effect.void
        : records
            .update(sessionId, (record) => ({ ...record, movedFrom: [...new Set(record.movedFrom).add(from)] }))
            .pipe(Effect.timeout("3 seconds"), Effect.ignore({ log: "Debug" })),
    { discard: true },
  )

const isSession = (value: unknown): value is Backend.SessionInfo =>
  Predicate.hasProperty(value, "id") && Predicate.hasProperty(value, "directory")

/** Wraps a service of the port, so that each call about a session gets the directory that the session is in now. */
export const followingMoves =
  (tracker: Tracker) =>
  <Service extends object>(service: Service): Service => {
    const wrap =
      (call: (...args: ReadonlyArray<unknown>) => Effect.Effect<unknown>): typeof call =>
      (first, ...rest) =>
        Effect.suspend(() => call(isSession(first) ? tracker.located(first) : first, ...rest))
    return Object.fromEntries(Object.entries(service).map(([name, call]) => [name, wrap(call)])) as Service
  }
