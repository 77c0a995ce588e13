/**
 * Finds the idle sessions that a gap in the stream has left as they were, with the same few requests for any number.
 *
 * OpenCode stamps a session with the time of the event that last changed it, and of the end of its last cycle. Those
 * times only identify events, and are never compared for order, since the clock may have been set back.
 */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Tracker } from "../events/tracker.ts"
import { recordOf } from "../sessions/stored.ts"
import { type Api, data } from "../transport/api.ts"
import type { Call } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"

const Requests = data(Schema.Array(Schema.Struct({ sessionID: Schema.String })))

const timesOf = ({ time }: Wire.SessionData): ReadonlyArray<number> => [time.updated, time.idle ?? 0]

/** The port's `version` of a session. */
export const versionOf = (session: Wire.SessionData): string => timesOf(session).join()

/** How many of the latest sessions are listed. An open session that is not among them counts as changed. */
const listedFor = (open: number): number => 200 + 2 * open

/**
 * A command that is running or was stopped may send an input at any time, and only a snapshot can tell which command
 * owns that input.
 */
const commandMaySend = (session: Wire.SessionData): boolean => {
  const range = recordOf(session).commands?.at(-1)
  return range !== undefined && (range.to === undefined || range.stopped === true)
}

/** A plugin may ask a question of an idle session, which leaves its times as they are. */
const askingIn = (api: Api, directory: string): Call<ReadonlyArray<string>> =>
  Effect.zipWith(
    api.json({ method: "GET", path: ["permission", "request"], directory }, Requests),
    api.json({ method: "GET", path: ["form"], directory }, Requests),
    (permissions, forms) => [...permissions.data, ...forms.data].map(({ sessionID }) => sessionID),
    { concurrent: true },
  )

/** Builds the port's `unchanged`. */
export const makeUnchanged = (api: Api, tracker: Tracker): NonNullable<Backend.Backend["Service"]["unchanged"]> =>
  Effect.fnUntraced(function* (snapshots) {
    // In this order, a cycle that ends between the two calls is found by the second.
    const busy = new Set(yield* api.active)
    const { data: page } = yield* api.sessions({ limit: listedFor(snapshots.length) })
    const listed = new Map(page.map((session) => [session.id, session]))
    for (const id of busy) {
      const session = listed.get(id)
      // A running session that is not listed may be a subagent of any of the open sessions.
      if (!session) return []
      if (session.parentID !== undefined) busy.add(session.parentID)
    }

    const quiet = snapshots.map(({ sessionId, version }) => {
      const session = listed.get(sessionId)
      if (!session || busy.has(sessionId) || commandMaySend(session)) return undefined
      const known = version.split(",").map(Number)
      const isKnown = (time: number, index: number): boolean =>
        time === known[index] || tracker.hasShown(sessionId, time)
      return timesOf(session).every(isKnown) ? session : undefined
    })
    const directories = new Set(quiet.flatMap((session) => session?.location.directory ?? []))
    const asking = new Set(
      (yield* Effect.forEach(directories, (each) => askingIn(api, each), { concurrency: 8 })).flat(),
    )
    for (const session of quiet)
      if (session) tracker.selections.set(session.id, { agent: session.agent, model: session.model })
    return quiet.map((session) => session !== undefined && !asking.has(session.id))
  })
