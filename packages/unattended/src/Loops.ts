/**
 * Prompts and commands that repeat at an interval, and the command `/loop`. Each round is a turn of its own, which starts
 * only when no other runs or waits. A stop ends all of a session's loops. A disconnect does not: they are in the journal,
 * and go on when the session next has a runtime.
 *
 * @example
 * ```ts
 * import { Loops } from "acp-lifetime"
 *
 * const watchCi = (sessionId: string) =>
 *   Loops.Loops.use((loops) => loops.start(sessionId, { request: { content: "Check CI" }, interval: "10 minutes" }))
 * ```
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import type { CommandExecutor, Invocation, RespondOptions } from "@acp-lifetime/core/CommandExecutor"
import { quote, registerResponding, requestFor, withLifespan } from "./internal/commands.ts"
import { type Find, followStored } from "./internal/follow.ts"
import { parseLoopLine, parseLoopsToEnd } from "./internal/loopLine.ts"
import { describeLoop, type Loop, makeSessionLoops, type SessionLoops, StoredLoops } from "./internal/loops.ts"
import { counted, formatTime, type Parsed } from "@acp-lifetime/shared/quantities"
import { roundUpdates } from "./internal/rounds.ts"
import type { History } from "@acp-lifetime/core/History"
import type { InterruptionIntent } from "@acp-lifetime/core/InterruptionIntent"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import { shareWithSiblings } from "./internal/siblings.ts"
import type { Journal } from "@acp-lifetime/core/Journal"
import { Sessions } from "@acp-lifetime/core/Sessions"
import type { Refused, Request } from "@acp-lifetime/core/Turn"

export type { Loop }

/** What to repeat, and how often. */
export interface Settings {
  readonly request: Omit<Request, "messageId">
  /** From the start of one round to the start of the next. It must be finite, and at least a second. */
  readonly interval: Duration.Input
  /** How many rounds to run, as a whole number above zero. Without it the loop runs until it is stopped. */
  readonly times?: number | undefined
}

/** The loops of the sessions that have a runtime. A call for any other session is refused as `closed`. */
export class Loops extends Context.Service<
  Loops,
  {
    /** Starts a loop, whose first round is due now. Settings outside their bounds are a defect. */
    readonly start: (sessionId: string, settings: Settings) => Effect.Effect<Loop, Refused>
    readonly list: (sessionId: string) => Effect.Effect<ReadonlyArray<Loop>, Refused>
    /** Ends the loop with this `number`, and returns it if there was one. A round that is running goes on. */
    readonly end: (sessionId: string, number: number) => Effect.Effect<Loop | undefined, Refused>
    /** Ends the session's loops, and returns them. A round that is running goes on. */
    readonly endAll: (sessionId: string) => Effect.Effect<ReadonlyArray<Loop>, Refused>
  }
>()("acp-lifetime/Loops") {}

const usage = "Start one as in `/loop 10m check the build`, or `/loop 1h --times 3 /review`."

const checked = (settings: Settings): Parsed<Settings> => {
  const { interval, times = 1 } = settings
  const milliseconds = Duration.toMillis(interval)
  if (milliseconds < 1000) return Result.fail("The shortest interval is one second.")
  if (milliseconds > Number.MAX_SAFE_INTEGER) return Result.fail("The interval is too long.")
  return Number.isInteger(times) && times > 0 ? Result.succeed(settings) : Result.fail(`It cannot run ${times} times.`)
}

const settingsOf = (invocation: Invocation, options: RespondOptions): Parsed<Settings> =>
  Result.gen(function* () {
    const { milliseconds: interval, times, text } = yield* parseLoopLine(invocation.text)
    if (text === "") return yield* Result.fail(`There is nothing to repeat. ${usage}`)
    return yield* checked({ request: yield* requestFor(text, invocation, options), interval, times })
  })

const endLoops = Effect.fnUntraced(function* (loops: Loops["Service"], sessionId: string, which: number | "all") {
  if (which === "all") {
    const { length } = yield* loops.endAll(sessionId)
    return length > 0 ? `Ended ${counted(length, "loop")}.` : "No loop is scheduled."
  }
  const ended = yield* loops.end(sessionId, which)
  return ended
    ? `Ended loop ${which}, ${quote(ended.request)}.`
    : `There is no loop ${which}. \`/loop\` lists the loops.`
})

const respond = Effect.fnUntraced(function* (
  loops: Loops["Service"],
  find: Find<SessionLoops>,
  invocation: Invocation,
  options: RespondOptions,
) {
  const { sessionId } = invocation
  const text = invocation.text.trim()
  if (/^(|list|status)$/i.test(text)) {
    const now = yield* Clock.currentTimeMillis
    const lines = (yield* loops.list(sessionId)).map((loop) => `- ${describeLoop(loop, now)}`)
    return lines.join("\n") || `No loop is scheduled. ${usage}`
  }
  const toEnd = parseLoopsToEnd(text)
  if (toEnd) {
    return Result.isFailure(toEnd)
      ? `No loop was ended. ${toEnd.failure}`
      : yield* endLoops(loops, sessionId, toEnd.success)
  }
  const settings = settingsOf(invocation, options)
  if (Result.isFailure(settings)) return `No loop was started. ${settings.failure}`
  const { number, request, intervalMillis, times } = yield* loops.start(sessionId, settings.success)
  const limit = times === undefined ? "" : `, for ${counted(times, "round")}`
  const reply = `Repeating ${quote(request)} every ${formatTime(intervalMillis)}${limit}. \`/loop off ${number}\` or \`/stop\` ends it.`
  return withLifespan((yield* find(sessionId)).session, "The loop", reply)
})

const make = Effect.gen(function* () {
  const only = [...roundUpdates, "SessionDeleted"] as const
  const find = yield* followStored({ name: "loops", schema: StoredLoops, only }, makeSessionLoops)
  const loops = Loops.of({
    start: Effect.fnUntraced(function* (sessionId, settings) {
      const { request, interval, times } = yield* Effect.orDie(Effect.fromResult(checked(settings)))
      return yield* (yield* find(sessionId)).start({ request, intervalMillis: Duration.toMillis(interval), times })
    }),
    list: (sessionId) => Effect.map(find(sessionId), ({ list }) => list()),
    end: (sessionId, number) => Effect.flatMap(find(sessionId), ({ end }) => end(number)),
    endAll: (sessionId) => Effect.flatMap(find(sessionId), ({ endAll }) => endAll),
  })
  yield* registerResponding({
    name: "loop",
    description: "Repeat a prompt or command at an interval",
    hint: "10m [--times N] prompt | off [N]",
    respond: (invocation, options) => respond(loops, find, invocation, options),
  })
  return yield* shareWithSiblings(Loops, loops)
})

/** Provides `Loops`, and registers `/loop`. `Lifetime.layer` has all that it needs. */
export const layer: Layer.Layer<Loops, never, Sessions | History | Journal | CommandExecutor | InterruptionIntent> =
  Layer.effect(Loops, make).pipe(tiedTo(Sessions))
