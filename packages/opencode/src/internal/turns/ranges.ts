/**
 * Records each run of a command in the session's metadata: what was typed, and which inputs it sent. An executor's
 * inputs cannot be tagged, so they are found by their place among the session's messages.
 */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { originOf } from "../events/convert.ts"
import type { Records } from "../sessions/records.ts"
import { type Range, storedCommand, tagOf } from "../sessions/stored.ts"
import type { Api } from "../transport/api.ts"
import type { Call } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"
import { awaitExecutor, openRange } from "./executors.ts"
import { contextId, type Inbox, inputId } from "./inbox.ts"

/** Opens and closes the ranges in a session's record. */
export interface Ranges {
  /** Runs an executor, and gives its inputs to `turn`. */
  readonly around: (
    session: Backend.SessionInfo,
    turn: string,
    command: SessionEvent.TypedCommand,
    execute: Call,
  ) => Call
  /** Waits for an executor whose request this process does not hold, and ends its range unless its host has. */
  readonly follow: (session: Backend.SessionInfo, turn: string) => Call
  /**
   * Waits, in a session that is at rest, until the range of an executor that has returned is closed. Until then every
   * process takes a prompt from OpenCode's own clients for the command's.
   */
  readonly awaitClosed: (sessionId: string) => Effect.Effect<void>
}

/** How a run ended. `stopped` means that the host stopped waiting for it. */
type Ending = "returned" | "stopped" | "no-such-command"

/** What a session held when an executor returned. */
interface Returned {
  readonly ending: Ending
  readonly unread: ReadonlySet<string>
  /** The id of the newest message. */
  readonly newest: string | undefined
  readonly running: boolean
}

/** Reads back to the newest message that matches. Returns it, if there is one, and all that follow it, oldest first. */
const readBackTo = Effect.fnUntraced(function* (
  api: Api,
  sessionId: string,
  matches: (message: Wire.Message, following: Wire.Message | undefined) => boolean,
): Effect.fn.Return<{ found?: Wire.Message; later: ReadonlyArray<Wire.Message> }, Backend.BackendError> {
  const later: Array<Wire.Message> = []
  let cursor: string | undefined
  do {
    const page = yield* api.messages(sessionId, cursor === undefined ? 20 : 200, cursor)
    for (const message of page.messages) {
      if (matches(message, later.at(-1))) return { found: message, later: later.toReversed() }
      later.push(message)
    }
    cursor = page.next
  } while (cursor !== undefined)
  return { later: later.toReversed() }
})

/** Selects a command's messages: those since it began, up to the next command or to a revert that is still staged. */
const ownMessages = (
  messages: ReadonlyArray<Wire.Message>,
  range: Range,
  next: Range | undefined,
  revert: Wire.SessionData["revert"],
): ReadonlyArray<Wire.Message> => {
  if (next?.after === range.after) return []
  const end = messages.findIndex(
    ({ id }, index) => id === revert?.messageID || (index > 0 && messages[index - 1]?.time.created === next?.after),
  )
  return end < 0 ? messages : messages.slice(0, end)
}

/** The messages up to the end of the cycle that was running or due when an executor returned. Another client's may follow. */
const untilReturn = (
  messages: ReadonlyArray<Wire.Message>,
  { newest, unread }: Returned,
): ReadonlyArray<Wire.Message> => {
  const last = messages.findLastIndex(({ id }) => id === newest || unread.has(id))
  const end = last < 0 ? 0 : messages.findIndex(({ type }, index) => index >= last && type === "idle")
  return end < 0 ? messages : messages.slice(0, end)
}

/** The times of the inputs that have no sender, up to the first input of another turn. */
const inputTimes = (messages: ReadonlyArray<Wire.Message>, turn: string): ReadonlyArray<number> => {
  const times: Array<number> = []
  for (const message of messages) {
    if (message.type === "idle" || message.type === "assistant" || message.type === "location-switched") continue
    const payload: Wire.Payload = message.type === "compaction" ? {} : message
    const sender = tagOf(payload.metadata)?.turn
    if (sender !== undefined && sender !== turn) break
    const isInput = message.type !== "compaction" || message.reason === "manual"
    if (isInput && sender === undefined && originOf(message.type, payload) !== "background")
      times.push(message.time.created)
  }
  return times
}

/** A range whose last cycle still runs is closed in the background, for as long as the scope lasts. */
export const makeRanges = Effect.fnUntraced(function* (
  api: Api,
  records: Records,
  inbox: Inbox,
): Effect.fn.Return<Ranges, never, Scope.Scope> {
  const scope = yield* Effect.scope

  const open = Effect.fnUntraced(function* (sessionId: string, turn: string, command: SessionEvent.TypedCommand) {
    const { time, revert } = yield* api.session(sessionId)
    // The command's first prompt removes the messages of a staged revert, so the command follows the last one before them.
    const { found } = yield* readBackTo(api, sessionId, (_, following) => following?.id === revert?.messageID)
    const from = Math.max(time.updated, time.idle ?? 0)
    const range: Range = { turn, from, ...storedCommand(command), after: found?.time.created ?? 0 }
    yield* records.update(sessionId, (record) => ({
      ...record,
      commands: [...(record.commands ?? []).map((earlier) => ({ ...earlier, to: earlier.to ?? from })), range],
    }))
    return range
  })

  const observe = Effect.fnUntraced(function* (
    sessionId: string,
    ending: Ending,
  ): Effect.fn.Return<Returned, Backend.BackendError> {
    const unread = new Set((yield* api.inbox(sessionId)).map(({ id }) => id))
    const { found } = yield* readBackTo(api, sessionId, () => true)
    return { ending, unread, newest: found?.id, running: (yield* api.active).has(sessionId) }
  })

  /** Ends the range, and lists its inputs. */
  const close = Effect.fnUntraced(function* (sessionId: string, { turn, from, after }: Range, returned: Returned) {
    if (returned.running) yield* api.wait(sessionId)
    const context = contextId(inputId(sessionId, turn))
    if (returned.unread.has(context)) yield* inbox.cancel(sessionId, context)
    const { found, later } = yield* readBackTo(api, sessionId, ({ time }) => time.created === after)
    // If another client has rolled back the message before the command, only the clock is left to go by.
    const since = found !== undefined || after === 0 ? later : later.filter(({ time }) => time.created > from)
    yield* records.update(sessionId, ({ commands = [], ...record }, { revert }) => ({
      ...record,
      commands: commands.flatMap((range, index) => {
        if (range.turn !== turn || range.from !== from) return [range]
        if (returned.ending === "no-such-command") return []
        const inputs = inputTimes(ownMessages(untilReturn(since, returned), range, commands[index + 1], revert), turn)
        const to = inputs.reduce((latest, time) => Math.max(latest, time), from)
        return [{ ...range, to, inputs, ...(returned.ending === "stopped" && { stopped: true }) }]
      }),
    }))
  })

  const inBackground = (call: Call): Effect.Effect<Fiber.Fiber<void>> => Effect.forkIn(Effect.ignore(call), scope)

  /** The fiber that closes each session's latest range once its last cycle is over. */
  const closing = new Map<string, Fiber.Fiber<void>>()

  const finish = Effect.fnUntraced(function* (sessionId: string, range: Range, ending: Ending) {
    const returned = yield* observe(sessionId, ending)
    if (!returned.running) return yield* close(sessionId, range, returned)
    const fiber = yield* inBackground(close(sessionId, range, returned))
    closing.set(sessionId, fiber)
    fiber.addObserver(() => closing.get(sessionId) === fiber && closing.delete(sessionId))
  })

  const awaitEnding = (session: Backend.SessionInfo, turn: string): Call<Ending> =>
    Effect.map(awaitExecutor(api, session, turn), (finished) => (finished ? "returned" : "stopped"))

  return {
    awaitClosed: (sessionId) =>
      Effect.suspend(() => {
        const fiber = closing.get(sessionId)
        if (!fiber) return Effect.void
        // A slow write must not use up the deadline of a stop, or also delay the next barrier.
        return Effect.map(Effect.timeoutOption(Fiber.await(fiber), "2 seconds"), () => {
          if (closing.get(sessionId) === fiber) closing.delete(sessionId)
        })
      }),

    follow: Effect.fnUntraced(function* (session, turn) {
      const ending = yield* awaitEnding(session, turn)
      const range = openRange(yield* api.session(session.id))
      if (range?.turn === turn)
        yield* finish(session.id, range, ending).pipe(Effect.timeout("5 seconds"), Effect.ignore)
    }),

    around: Effect.fnUntraced(function* (session, turn, command, execute) {
      const sessionId = session.id
      const range = yield* inbox.lock(sessionId)(open(sessionId, turn, command))
      const result = yield* Effect.result(execute).pipe(
        Effect.tap((result) => {
          const isUnknown = result._tag === "Failure" && result.failure.reason === "not-found"
          const finished = finish(sessionId, range, isUnknown ? "no-such-command" : "returned")
          return finished.pipe(Effect.timeout("5 seconds"), Effect.ignore)
        }),
        // An executor that continues after a disconnect keeps its range open.
        Effect.onInterrupt(() =>
          awaitEnding(session, turn).pipe(
            Effect.orElseSucceed((): Ending => "stopped"),
            Effect.flatMap((ending) => finish(sessionId, range, ending)),
            inBackground,
          ),
        ),
      )
      yield* Effect.fromResult(result)
    }),
  }
})
