/** Where a stop begins and ends: whom it reaches, and which later commands and interruptions still belong to it. */
import type { InterruptionIntent } from "@acp-lifetime/core"
import { type Input, metadataKey } from "@acp-lifetime/rpc"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { type Kit, registry, type Session, touch } from "./registry.ts"

/** The longest that a host takes over one stop, in milliseconds: twice its default `stopDeadline`. */
const stopWindow = 10_000

export const fromHost = (metadata: Readonly<Record<string, unknown>> | undefined): boolean =>
  metadata !== undefined && metadataKey in metadata

const onKit = (directory: string, command: string): boolean =>
  [...registry.kits].some((kit) => kit.directory === directory && kit.commands.has(command))

/** Whether the stop of this turn has already arrived. */
const overtaken = ({ stoppedTurn, stoppingUntil = 0 }: Session, turn: unknown, now: number): boolean =>
  turn !== undefined && turn === stoppedTurn && now < stoppingUntil

/** Aborts the session's runs in every instance, fires each plugin's hooks in one, and says whether there was a run. */
export const deliver = Effect.fnUntraced(function* (
  sessionID: string,
  intent: InterruptionIntent.UserIntent,
): Effect.fn.Return<boolean> {
  const session = touch(sessionID)
  session.undecided = undefined
  const kits = [...registry.kits]
  const local = kits.filter((kit) => !session.child && kit.directory === session.directory)
  const running = kits.filter((kit) => kit.runs(sessionID).length > 0)
  // The last entry for an id wins: the instance that holds the run has its state, and failing that the newest does.
  const hooked = new Map<string, Kit>([...local, ...running].map((kit) => [kit.id, kit]))
  for (const run of running.flatMap((kit) => kit.runs(sessionID))) yield* run.abort(intent)
  for (const kit of hooked.values()) yield* kit.stop(sessionID, intent)
  return running.length > 0
}, Effect.uninterruptible)

/** The host's stop. Returns whether its command runs on the kit. */
export const announce = Effect.fnUntraced(function* (
  directory: string,
  { sessionID, intent, fence, turn }: Input<"interrupt">,
): Effect.fn.Return<boolean> {
  const now = yield* Clock.currentTimeMillis
  const session = touch(sessionID)
  const { command } = session
  session.directory = directory
  session.deleting = intent === "delete"
  session.stoppingUntil = now + stopWindow
  session.stoppedTurn = turn
  if (command) command.stoppedAt ??= now
  // A stop that had to wait for its directory to load comes after the host's own interrupt.
  const late = session.decided && turn !== undefined && (intent === "cancel" || intent === "request-cancel")
  const running = !late && (yield* deliver(sessionID, intent))
  const heard = command ? command.claimed || onKit(directory, command.name) : running
  if (fence && !heard) session.fence ??= "armed"
  return heard
}, Effect.uninterruptible)

/** New work has arrived, so an earlier stop is over. One that is undecided is delivered first, and cannot reach it. */
const resume = Effect.fnUntraced(function* (directory: string, sessionID: string): Effect.fn.Return<void> {
  const now = yield* Clock.currentTimeMillis
  const session = touch(sessionID)
  session.directory = directory
  session.deleting = false
  session.decided = false
  if (session.stoppingUntil !== undefined) session.stoppingUntil = Math.min(session.stoppingUntil, now)
  if (session.undecided !== undefined) yield* deliver(sessionID, "cancel")
})

/** The host is about to run a command. */
export const begin = (directory: string, { sessionID, command, turn }: Input<"begin">): Effect.Effect<void> =>
  Effect.flatMap(Clock.currentTimeMillis, (now) => {
    const session = touch(sessionID)
    if (overtaken(session, turn, now)) {
      session.command = { name: command, claimed: false, stoppedAt: now }
      if (!onKit(directory, command)) session.fence ??= "armed"
      return Effect.void
    }
    session.fence = undefined
    session.command = { name: command, claimed: false }
    return resume(directory, sessionID)
  })

/** A command has reached a kit. Returns false if its stop got here first. */
export const claim = Effect.fnUntraced(function* (
  directory: string,
  sessionID: string,
  name: string,
): Effect.fn.Return<boolean> {
  const now = yield* Clock.currentTimeMillis
  const session = touch(sessionID)
  const { command } = session
  if (command?.name === name && !command.claimed) {
    command.claimed = true
    if (command.stoppedAt !== undefined && now < command.stoppedAt + stopWindow) return false
  }
  session.fence = undefined
  yield* resume(directory, sessionID)
  return true
})

/** A prompt is being admitted. Behind a fence only the host's counts as new work, and never one that its stop overtook. */
export const prompted = (
  directory: string,
  { sessionID, metadata }: { readonly sessionID: string; readonly metadata?: Record<string, unknown> },
): Effect.Effect<void> =>
  Effect.flatMap(Clock.currentTimeMillis, (now) => {
    const session = touch(sessionID)
    const tag = metadata?.[metadataKey]
    if (Predicate.hasProperty(tag, "turn") && overtaken(session, tag.turn, now)) return Effect.void
    if (fromHost(metadata)) {
      session.fence = undefined
      if (session.command?.claimed) session.command = undefined
    }
    return session.fence ? Effect.void : resume(directory, sessionID)
  })

/** A plugin is about to interrupt the running cycle itself, which OpenCode reports as the user's doing. */
export const expectInterruption = (sessionID: string): Effect.Effect<void> =>
  Effect.map(Clock.currentTimeMillis, (now) => {
    const session = touch(sessionID)
    session.stoppingUntil = Math.max(session.stoppingUntil ?? 0, now + 1)
  })
