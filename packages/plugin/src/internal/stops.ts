/**
 * Where a stop begins and ends: whom it reaches, and which later commands and interruptions still belong to it.
 *
 * The order of calls and a timer decide that, never the wall clock, which may be set back. The clock is read only to
 * understand the times that a copy of release 0.1.0 in the same server writes to the registry.
 */
import type { InterruptionIntent } from "@acp-lifetime/core"
import { type Input, metadataKey, type Output } from "@acp-lifetime/rpc"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { hasCompanion, type Kit, onKit, registry, type Session, touch } from "./registry.ts"

/** The longest that a host takes over one stop, in milliseconds: twice its default `stopDeadline`. */
const stopWindow = 10_000

/** Whether an input's metadata marks it as a host's own. */
export const fromHost = (metadata: Readonly<Record<string, unknown>> | undefined): boolean =>
  metadata !== undefined && metadataKey in metadata

/** The turn that a host has named in an input's metadata. */
export const turnIn = (metadata: Readonly<Record<string, unknown>> | undefined): unknown => {
  const tag = metadata?.[metadataKey]
  return Predicate.hasProperty(tag, "turn") ? tag.turn : undefined
}

/** Whether the stop of this turn has arrived before the turn's own prompt or command. */
export const overtaken = (session: Session, turn: unknown): Effect.Effect<boolean> =>
  Effect.map(
    Clock.currentTimeMillis,
    (now) => turn !== undefined && turn === session.stoppedTurn && now < (session.stoppingUntil ?? 0),
  )

/** From now on, an interruption is no new stop. The returned Effect ends that, from the next cycle that starts. */
const beginStopping = (session: Session): Effect.Effect<void> => {
  const stop = Symbol()
  session.stop = stop
  session.stoppingUntil = Infinity
  return Effect.sync(() => {
    if (session.stop !== stop) return
    if (session.stoppingUntil === Infinity) session.stoppingUntil = 0
    if (session.command?.stoppedAt === Infinity) session.command.stoppedAt = undefined
  })
}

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

/** The host's stop. The scope holds the timer that ends it. */
export const announce = Effect.fnUntraced(function* (
  directory: string,
  { sessionID, intent, fence, fenceSession, turn }: Input<"interrupt">,
): Effect.fn.Return<Output<"interrupt">, never, Scope.Scope> {
  const session = touch(sessionID)
  const { command } = session
  session.directory = directory
  session.deleting = intent === "delete"
  session.stoppedTurn = turn
  yield* Effect.sleep(stopWindow).pipe(
    Effect.ensuring(beginStopping(session)),
    Effect.forkScoped({ startImmediately: true }),
  )
  if (command) command.stoppedAt = Infinity
  // The fence goes up before the hooks fire, since a hook may start a cycle too.
  const fenced = fenceSession === true && hasCompanion(directory)
  if (fenced) session.fence ??= "armed"
  session.stepPassed = false
  for (const executor of session.executors ?? []) yield* executor.stop
  // A stop that had to wait for its directory to load comes after the host's own interrupt.
  const late = session.decided && turn !== undefined && (intent === "cancel" || intent === "request-cancel")
  const running = !late && (yield* deliver(sessionID, intent))
  const heard = command ? command.claimed || onKit(directory, command.name) : running
  if (fence && !heard) session.fence ??= "armed"
  return fenced ? { heard, fenced } : { heard }
}, Effect.uninterruptible)

/**
 * New work has arrived, which lifts the fence and ends an earlier stop. A stop that is still undecided is delivered
 * first, so that it cannot reach that work.
 */
export const resume = Effect.fnUntraced(function* (directory: string, sessionID: string): Effect.fn.Return<void> {
  const session = touch(sessionID)
  session.directory = directory
  session.fence = undefined
  session.deleting = false
  session.decided = false
  if (session.stoppingUntil !== undefined) session.stoppingUntil = 0
  if (session.undecided !== undefined) yield* deliver(sessionID, "cancel")
})

/** The host is about to run a command. */
export const begin = Effect.fnUntraced(function* (
  directory: string,
  { sessionID, command, turn }: Input<"begin">,
): Effect.fn.Return<void> {
  const session = touch(sessionID)
  const stopped = yield* overtaken(session, turn)
  session.command = { name: command, claimed: false, stoppedAt: stopped ? Infinity : undefined }
  session.commandTurn = turn
  session.finished = false
  if (!stopped) yield* resume(directory, sessionID)
  else if (!onKit(directory, command)) session.fence ??= "armed"
})

/** A command has reached a kit. Returns false if its stop got here first. */
export const claim = Effect.fnUntraced(function* (
  directory: string,
  sessionID: string,
  name: string,
): Effect.fn.Return<boolean> {
  const now = yield* Clock.currentTimeMillis
  const { command } = touch(sessionID)
  if (command?.name === name && !command.claimed) {
    command.claimed = true
    if (command.stoppedAt !== undefined && now < command.stoppedAt + stopWindow) return false
  }
  yield* resume(directory, sessionID)
  return true
})

/** A prompt is being admitted. Behind a fence only the host's counts as new work, and never one that its stop overtook. */
export const prompted = Effect.fnUntraced(function* (
  directory: string,
  { sessionID, metadata }: { readonly sessionID: string; readonly metadata?: Record<string, unknown> },
): Effect.fn.Return<void> {
  const session = touch(sessionID)
  if (yield* overtaken(session, turnIn(metadata))) return
  if (fromHost(metadata) && session.command?.claimed) session.command = undefined
  if (fromHost(metadata) || !session.fence) yield* resume(directory, sessionID)
})

/** Runs a plugin's own interrupt, which OpenCode reports as the user's doing, so that no kit takes it for a stop. */
export const ownInterrupt = <A, E>(sessionID: string, interrupt: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.suspend(() => {
    const session = touch(sessionID)
    return session.stoppingUntil === Infinity ? interrupt : Effect.ensuring(interrupt, beginStopping(session))
  })
