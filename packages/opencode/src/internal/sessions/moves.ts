/** The model can move its session to another directory, whose commands, models and plugins then apply. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Tracker } from "../events/tracker.ts"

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
