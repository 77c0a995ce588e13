/**
 * Starts MCP servers again after they have died, which OpenCode does not do. If a server does not come back, each session
 * that needs it is told once, and the server is left alone until it has been connected again.
 */
import type { SessionEvent } from "@acp-lifetime/core"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Api, data } from "../transport/api.ts"
import type { Call } from "../transport/http.ts"

type Event = SessionEvent.SessionEvent | SessionEvent.CatalogChanged

/** Restarts dead servers, and keeps the remarks about those that stay dead. */
export interface Revival {
  /** Restarts the directory's failed servers. `shownName` gives the user's name for one, or nothing if the session cannot use it. */
  readonly revive: (sessionId: string, directory: string, shownName: (name: string) => string | undefined) => Call
  /** Puts each waiting remark after the start of its session's next cycle, so that it is part of that turn. */
  readonly withRemarks: (events: ReadonlyArray<Event>) => ReadonlyArray<Event>
}

/** OpenCode offers a connected server's tools after a short debounce, and no event or route tells when. */
export const toolDebounce = "400 millis"

/** The user's prompt waits for a restart, but no longer than this. */
const restartDeadline = "10 seconds"

const Statuses = data(
  Schema.Array(Schema.Struct({ name: Schema.String, status: Schema.Struct({ status: Schema.String }) })),
)

// OpenCode's own reason is left out, since it may quote a header or an environment variable.
const remarkAbout = (name: string): string =>
  `The MCP server ${JSON.stringify(name)} is not running and could not be started, so the model lacks its tools.`

/** Builds the service. Its state lasts as long as the backend. */
export const makeRevival = Effect.fnUntraced(function* (api: Api): Effect.fn.Return<Revival> {
  const locked = yield* makeKeyedLock
  /** For each server whose restart has failed, the sessions that have been told. */
  const toldOf = new Map<string, Set<string>>()
  const remarks = new Map<string, Array<string>>()

  const statusesIn = (directory: string): Call<ReadonlyMap<string, string>> =>
    Effect.map(
      api.json({ method: "GET", path: ["mcp"], directory }, Statuses),
      ({ data }) => new Map(data.map(({ name, status }) => [name, status.status])),
    )

  /** Returns whether the server is connected afterwards. */
  const restart = Effect.fnUntraced(function* (directory: string, name: string) {
    const connect = api.send({ method: "POST", path: ["experimental", "mcp", name, "connect"], directory })
    yield* Effect.ignore(Effect.timeout(connect, restartDeadline))
    if ((yield* statusesIn(directory)).get(name) !== "connected") return false
    yield* Effect.sleep(toolDebounce)
    return true
  })

  const reviveOne = Effect.fnUntraced(function* (sessionId: string, directory: string, name: string, shown: string) {
    const key = JSON.stringify([directory, name])
    if (!toldOf.has(key) && (yield* restart(directory, name))) return
    const told = toldOf.get(key) ?? new Set()
    if (!told.has(sessionId)) remarks.set(sessionId, [...(remarks.get(sessionId) ?? []), remarkAbout(shown)])
    toldOf.set(key, told.add(sessionId))
  })

  return {
    // The lock makes a second session wait for a restart that is under way.
    revive: (sessionId, directory, shownName) =>
      Effect.flatMap(statusesIn(directory), (statuses) =>
        Effect.forEach(
          statuses,
          ([name, status]) => {
            if (status === "connected") toldOf.delete(JSON.stringify([directory, name]))
            const shown = status === "failed" ? shownName(name) : undefined
            return shown === undefined ? Effect.void : reviveOne(sessionId, directory, name, shown)
          },
          { concurrency: "unbounded", discard: true },
        ),
      ).pipe((effect) => locked(directory, effect)),

    withRemarks: (events) =>
      remarks.size === 0
        ? events
        : events.flatMap((event): ReadonlyArray<Event> => {
            if (event._tag !== "CycleStarted") return [event]
            const { sessionId } = event
            const texts = remarks.get(sessionId) ?? []
            remarks.delete(sessionId)
            return [event, ...texts.map((text): Event => ({ _tag: "Remark", sessionId, text }))]
          }),
  }
})
