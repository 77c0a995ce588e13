/** Builds a consistent snapshot of a session from several routes, although each route answers at a different moment. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Api, data, largestPage } from "../transport/api.ts"
import type { Catalog } from "../sessions/catalog.ts"
import { makeWithChildren } from "./children.ts"
import { runningCommand } from "../turns/executors.ts"
import { permissionAsked, questionAsked, sessionInfo } from "../events/convert.ts"
import { changesOf, withDiffs } from "../tools/diffs.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import { redacted } from "../events/redaction.ts"
import { firstUndone, recordOf } from "../sessions/stored.ts"
import type { Tracker } from "../events/tracker.ts"
import { isBetweenCycles } from "./cycles.ts"
import { hasMoreCycles, transcribe, transcribeOne } from "./transcript.ts"
import { versionOf } from "./unchanged.ts"
import * as Wire from "../transport/wire.ts"

const Permissions = data(Schema.Array(Wire.Permission))
const Forms = data(Schema.Array(Wire.Form))

const OneMessage = data(Wire.Message)

const attempts = 20

/** A guess, which only sets the size of the first page. */
const messagesPerCycle = 6

interface Reading {
  readonly session: Wire.SessionData
  readonly active: ReadonlySet<string>
}

const hasChanged = (a: Reading, b: Reading): boolean =>
  a.session.time.busy !== b.session.time.busy ||
  a.session.time.idle !== b.session.time.idle ||
  firstUndone(a.session) !== firstUndone(b.session) ||
  a.active.has(a.session.id) !== b.active.has(b.session.id)

/**
 * Newest first, back to an `idle` message for which `isOld` holds. It is never the newest message, so that the latest
 * cycle is always whole. What precedes an `idle` message does not change, so a second attempt reuses `earlier`.
 * The messages that have been undone are left out. With `lastCycles`, any `idle` message behind that many is old.
 */
const readMessages = Effect.fnUntraced(function* (
  api: Api,
  session: Wire.SessionData,
  isOld: ((idle: Wire.Message) => boolean) | undefined,
  lastCycles: number | undefined,
  earlier: ReadonlyArray<Wire.Message>,
): Effect.fn.Return<ReadonlyArray<Wire.Message>, Backend.BackendError> {
  const messages: Array<Wire.Message> = []
  const needsAll = isOld === undefined && lastCycles === undefined && earlier.length === 0
  let limit = Math.min(largestPage, Math.max(20, messagesPerCycle * (lastCycles ?? 0)))
  let cyclesLeft = lastCycles ?? Infinity
  let cursor: string | undefined
  let undone = firstUndone(session)
  do {
    const page = yield* needsAll ? api.allMessages(session.id) : api.messages(session.id, limit, cursor)
    for (const message of page.messages) {
      if (undone !== undefined) {
        if (message.id === undone) undone = undefined
        continue
      }
      if (message.type === "idle") {
        const index = earlier.findIndex(({ id }) => id === message.id)
        if (index >= 0 && messages.length > 0) return [...messages, ...earlier.slice(index)]
        if ((cyclesLeft-- <= 0 || isOld?.(message)) && messages.length > 0) return [...messages, message]
      }
      messages.push(message)
    }
    cursor = page.next
    limit = largestPage
  } while (cursor !== undefined)
  return messages
})

/** Builds the port's `snapshot` and `barrier`. */
export const makeSnapshots = (
  api: Api,
  catalog: Catalog,
  tracker: Tracker,
): Pick<Backend.Backend["Service"], "snapshot" | "barrier"> & {
  /** Brings the session's timeline up to the present. */
  readonly refresh: (sessionId: string) => Call<unknown>
} => {
  const withChildren = makeWithChildren(api)

  const read = (sessionId: string): Call<Reading> =>
    Effect.all({ session: api.session(sessionId), active: api.active }, { concurrency: 2 })

  // These two routes fail once the session's directory is gone, but its history can still be read.
  const requests = (sessionId: string): Call<ReadonlyArray<SessionEvent.SessionEvent>> =>
    Effect.zipWith(
      api.ask("GET", sessionId, ["permission"], Permissions),
      api.ask("GET", sessionId, ["form"], Forms),
      (permissions, forms) => [...permissions.data.map(permissionAsked), ...forms.data.map(questionAsked)],
      { concurrent: true },
    ).pipe(
      ignoreNotFound,
      Effect.map((events) => events ?? []),
    )

  const readConsistently = Effect.fnUntraced(function* (sessionId: string, after: number, lastCycles?: number) {
    const timeline = tracker.timeline(sessionId)
    const isOld = ({ time }: Wire.Message): boolean =>
      (timeline.known({ kind: "end", time: time.created }) ?? Infinity) <= after
    const isKnownEnd = (time: number): boolean => timeline.known({ kind: "end", time }) !== undefined
    let before = yield* read(sessionId)
    let messages: ReadonlyArray<Wire.Message> = []
    for (let attempt = 1; ; attempt++) {
      const seenStart = tracker.get(sessionId)?.started
      const { latest } = timeline
      // Requests are read first, so that the calls that made them are among the messages.
      const [inbox, open] = yield* Effect.all([api.inbox(sessionId), requests(sessionId)], { concurrency: 2 })
      messages = yield* readMessages(api, before.session, after === 0 ? undefined : isOld, lastCycles, messages)
      const now = yield* read(sessionId)
      const { session } = now
      const active = now.active.has(sessionId)
      const state = { session, active, messages: messages.toReversed(), inbox, seenStart, isKnownEnd }
      const isSteady =
        !hasChanged(before, now) && seenStart === tracker.get(sessionId)?.started && latest === timeline.latest
      if ((isSteady && !isBetweenCycles(state)) || attempt === attempts) {
        const isCurrent = isSteady && session.time.busy !== undefined
        const { command, ...transcript } = transcribe(state, { after, lastCycles }, (stamps) =>
          timeline.marksOf(stamps, isCurrent),
        )
        tracker.command(sessionId).restore(...command)
        tracker.move(sessionId, session.location.directory)
        return { ...transcript, open, now, version: versionOf(before.session) }
      }
      if (hasMoreCycles(messages, lastCycles) || firstUndone(before.session) !== firstUndone(session)) messages = []
      before = now
    }
  })

  /**
   * Reads a snapshot with the events of one message. Gives `undefined` if those events can only be derived from the
   * whole history.
   */
  const readOne = Effect.fnUntraced(function* (
    sessionId: string,
    id: string,
  ): Effect.fn.Return<Backend.Snapshot | undefined, Backend.BackendError> {
    const [session, message] = yield* Effect.all(
      [api.session(sessionId), Effect.option(api.ask("GET", sessionId, ["message", id], OneMessage))],
      { concurrency: 2 },
    )
    const events = message._tag === "Some" ? transcribeOne(session, message.value.data) : []
    // A diff is completed from the file as it is now, through all the edits since.
    const hasEdits = events.some((event) => event._tag === "ToolEnded" && changesOf(event.metadata).length > 0)
    if (events.length === 0 || hasEdits) return undefined
    const safe = yield* redacted(api, catalog, sessionId, events)
    return { session: sessionInfo(session), events: safe, running: false, started: 0, ended: 0, staged: false }
  })

  return {
    refresh: (sessionId) => readConsistently(sessionId, Infinity),

    snapshot: Effect.fnUntraced(function* (sessionId, { after, only, lastCycles }) {
      const part = only === undefined ? undefined : yield* readOne(sessionId, only)
      if (part) return part
      const { events, open, now, startTime, ...marks } = yield* readConsistently(sessionId, after, lastCycles)
      const { session } = now
      const safe = yield* redacted(api, catalog, sessionId, events)
      const own = [...(yield* withDiffs(api, session.location.directory, safe)), ...open]
      const command = yield* runningCommand(api, session)
      return {
        session: sessionInfo(session),
        events: yield* withChildren(sessionId, { events: own, startTime }, now.active),
        ...marks,
        staged: session.revert !== undefined && session.revert.messageID === recordOf(session).staged,
        ...(command && { runningCommand: command }),
      }
    }),

    barrier: Effect.fnUntraced(function* (sessionId) {
      yield* api.wait(sessionId)
      const { time } = yield* api.session(sessionId)
      // OpenCode 2.1 stores no start. If the stream has not shown the whole cycle, the end before it is a lower bound.
      const seen = tracker.get(sessionId)
      const start =
        time.busy ?? (seen?.ended !== undefined && seen.ended >= (time.idle ?? 0) ? seen.started : undefined)
      const mark = start === undefined ? undefined : tracker.timeline(sessionId).markOf({ kind: "start", time: start })
      return mark ?? (yield* readConsistently(sessionId, Infinity)).started
    }),
  }
}
