/** An executor's inputs cannot be tagged, so the session's metadata records the span of time that is each command's. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Api } from "../transport/api.ts"
import type { Call } from "../transport/http.ts"
import { contextId, type Inbox, inputId } from "./inbox.ts"
import type { Records } from "../sessions/records.ts"
import type { Range } from "../sessions/stored.ts"
import type * as Wire from "../transport/wire.ts"

export interface Ranges {
  /** Runs an executor, and gives its inputs to `turn`. */
  readonly around: (sessionId: string, turn: string, execute: Call) => Call
}

/** What a session held when an executor returned. */
interface Returned {
  readonly at: number
  readonly unread: ReadonlySet<string>
  readonly running: boolean
}

/** Every future input is later than this. It spares us a clock that agrees with the server's. */
const latest = ({ time }: Wire.Session): number => Math.max(time.updated, time.idle ?? 0)

/**
 * The time of the last message that belongs to the command, or to what came before it. An input is stored with the time
 * of its delivery, so that is the end of the cycle which read the last one. Another client's prompt may follow it.
 */
const lastMessage = Effect.fnUntraced(function* (
  api: Api,
  sessionId: string,
  { at, unread }: Returned,
): Effect.fn.Return<number, Backend.BackendError> {
  let end: number | undefined
  let cursor: string | undefined
  do {
    const page = yield* api.messages(sessionId, cursor === undefined ? 20 : 200, cursor)
    for (const { id, type, time } of page.messages) {
      if (time.created <= at || unread.has(id)) return end ?? time.created
      // A declined cycle has no `idle` message.
      if (type === "idle" || end === undefined) end = time.created
    }
    cursor = page.next
  } while (cursor !== undefined)
  return end ?? 0
})

export const makeRanges = Effect.fnUntraced(function* (
  api: Api,
  records: Records,
  inbox: Inbox,
): Effect.fn.Return<Ranges, never, Scope.Scope> {
  const scope = yield* Effect.scope

  const open = (sessionId: string, turn: string): Call<Range> =>
    records
      .update(sessionId, (record, session) => {
        const from = latest(session)
        const earlier = (record.commands ?? []).map((range) => ({ ...range, to: range.to ?? from }))
        return { ...record, commands: [...earlier, { turn, from }] }
      })
      .pipe(Effect.map((session) => ({ turn, from: latest(session) })))

  const observe = Effect.fnUntraced(function* (sessionId: string): Effect.fn.Return<Returned, Backend.BackendError> {
    const unread = new Set((yield* api.inbox(sessionId)).map(({ id }) => id))
    const at = latest(yield* api.session(sessionId))
    return { at, unread, running: (yield* api.active).has(sessionId) }
  })

  /** Ends the range, or drops it if nothing is in it. */
  const close = Effect.fnUntraced(function* (sessionId: string, { turn, from }: Range, returned: Returned) {
    if (returned.running) yield* api.wait(sessionId)
    const context = contextId(inputId(sessionId, turn))
    if (returned.unread.has(context)) yield* inbox.cancel(sessionId, context)
    const last = yield* lastMessage(api, sessionId, returned)
    const used = last > from || [...returned.unread].some((id) => id !== context)
    yield* records.update(sessionId, (record) => ({
      ...record,
      commands: record.commands?.flatMap((range) => {
        if (range.turn !== turn || range.from !== from) return [range]
        return used ? [{ ...range, to: Math.min(range.to ?? Infinity, Math.max(last, returned.at)) }] : []
      }),
    }))
  })

  const later = (call: Call): Effect.Effect<void> => Effect.asVoid(Effect.forkIn(Effect.ignore(call), scope))

  const finish = (sessionId: string, range: Range): Call =>
    Effect.flatMap(observe(sessionId), (returned) =>
      returned.running ? later(close(sessionId, range, returned)) : close(sessionId, range, returned),
    )

  return {
    around: Effect.fnUntraced(function* (sessionId, turn, execute) {
      const range = yield* inbox.lock(sessionId)(open(sessionId, turn))
      const result = yield* Effect.result(execute).pipe(
        Effect.tap(() => finish(sessionId, range).pipe(Effect.timeout("5 seconds"), Effect.ignore)),
        Effect.onInterrupt(() => later(finish(sessionId, range))),
      )
      yield* Effect.fromResult(result)
    }),
  }
})
