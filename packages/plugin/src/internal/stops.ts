/**
 * Delivers a stop to the plugins, and decides which later commands, prompts and interruptions are still part of that
 * stop. The order of calls and a timer decide this. The wall clock is never read, since it may be set back.
 */
import type { InterruptionIntent } from "@acp-lifetime/core"
import { type Input, metadataKey, type Output } from "@acp-lifetime/rpc"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { ended, hasCompanion, type Kit, onKit, registry, type SessionState, touch, underWay } from "./registry.ts"

/** How long a stop counts as under way, in milliseconds. It is twice a host's default `stopDeadline`. */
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
export const overtaken = (session: SessionState, turn: unknown): boolean =>
  turn !== undefined && turn === session.stoppedTurn && session.stoppingUntil === underWay

/**
 * Marks a stop as under way, so that an interruption is not taken for a new stop. Returns the Effect that ends the
 * stop.
 */
const beginStopping = (session: SessionState): Effect.Effect<void> => {
  const stop = Symbol()
  session.stop = stop
  session.stoppingUntil = underWay
  return Effect.sync(() => {
    if (session.stop !== stop) return
    if (session.stoppingUntil === underWay) session.stoppingUntil = ended
    if (session.command?.stoppedAt === underWay) session.command.stoppedAt = undefined
  })
}

/**
 * Aborts the session's runs in every plugin instance, and fires each plugin's hooks once. Returns whether any run was
 * aborted.
 */
export const deliver = Effect.fnUntraced(function* (
  sessionID: string,
  intent: InterruptionIntent.UserIntent,
): Effect.fn.Return<boolean> {
  const session = touch(sessionID)
  session.undecided = undefined
  const kits = [...registry.kits]
  // A deleted session cannot be asked for its directory, so the deletion of an unknown one is told in every directory.
  const isEverywhere = intent === "delete" && session.directory === undefined
  const local = kits.filter((kit) => !session.child && (isEverywhere || kit.directory === session.directory))
  const running = kits.filter((kit) => kit.runs(sessionID).length > 0)
  // The last entry for an id wins. So the hooks fire in the instance that holds a run, or else in the newest instance.
  const keyOf = ({ id, directory }: Kit): string => (isEverywhere ? `${id} ${directory}` : id)
  const hooked = new Map<string, Kit>([...local, ...running].map((kit) => [keyOf(kit), kit]))
  for (const run of running.flatMap((kit) => kit.runs(sessionID))) yield* run.abort(intent)
  for (const kit of hooked.values()) yield* kit.stop(sessionID, intent)
  return running.length > 0
}, Effect.uninterruptible)

/** Handles the host's `interrupt` call. The timer that ends the stop runs in the caller's scope. */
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
  if (command) command.stoppedAt = underWay
  // Arm the fence before the hooks fire, since a hook may start a cycle too.
  const fenced = fenceSession === true && hasCompanion(directory)
  if (fenced) session.fence ??= "armed"
  session.stepPassed = false
  for (const executor of session.executors ?? []) yield* executor.stop
  // If this call had to wait for the directory to load, the host's interrupt came first and has already fired the
  // hooks.
  const late = session.decided && turn !== undefined && (intent === "cancel" || intent === "request-cancel")
  const running = !late && (yield* deliver(sessionID, intent))
  const heard = command ? command.claimed || onKit(directory, command.name) : running
  if (fence && !heard) session.fence ??= "armed"
  return fenced ? { heard, fenced } : { heard }
}, Effect.uninterruptible)

/**
 * Lifts the fence and ends an earlier stop, because new work has arrived. An undecided interruption is delivered as a
 * Cancel first, so that it cannot stop the new work later.
 */
export const resume = Effect.fnUntraced(function* (directory: string, sessionID: string): Effect.fn.Return<void> {
  const session = touch(sessionID)
  session.directory = directory
  session.fence = undefined
  session.deleting = false
  session.decided = false
  if (session.stoppingUntil !== undefined) session.stoppingUntil = ended
  if (session.undecided !== undefined) yield* deliver(sessionID, "cancel")
})

/** Handles the host's `begin` call, which comes before each command. */
export const begin = Effect.fnUntraced(function* (
  directory: string,
  { sessionID, command, turn }: Input<"begin">,
): Effect.fn.Return<void> {
  const session = touch(sessionID)
  const stopped = overtaken(session, turn)
  session.command = { name: command, claimed: false, stoppedAt: stopped ? underWay : undefined }
  session.commandTurn = turn
  session.finished = false
  if (!stopped) yield* resume(directory, sessionID)
  else if (!onKit(directory, command)) session.fence ??= "armed"
})

/**
 * Notes that a command has reached a kit. Returns false if the command was stopped before it arrived, and must not run.
 */
export const claim = Effect.fnUntraced(function* (
  directory: string,
  sessionID: string,
  name: string,
): Effect.fn.Return<boolean> {
  const { command } = touch(sessionID)
  if (command?.name === name && !command.claimed) {
    command.claimed = true
    if (command.stoppedAt === underWay) return false
  }
  yield* resume(directory, sessionID)
  return true
})

/**
 * Notes that a prompt is being admitted. A prompt counts as new work unless its turn has already been stopped. While
 * the fence is armed, only the host's prompts count.
 */
export const prompted = Effect.fnUntraced(function* (
  directory: string,
  { sessionID, metadata }: { readonly sessionID: string; readonly metadata?: Record<string, unknown> },
): Effect.fn.Return<void> {
  const session = touch(sessionID)
  if (overtaken(session, turnIn(metadata))) return
  if (fromHost(metadata) && session.command?.claimed) session.command = undefined
  if (fromHost(metadata) || !session.fence) yield* resume(directory, sessionID)
})

/**
 * Runs an interrupt that a plugin asked for. OpenCode reports every interrupt as the user's, so this one is marked to
 * keep the kits from treating it as a stop.
 */
export const ownInterrupt = <A, E>(sessionID: string, interrupt: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.suspend(() => {
    const session = touch(sessionID)
    return session.stoppingUntil === underWay ? interrupt : Effect.ensuring(interrupt, beginStopping(session))
  })
