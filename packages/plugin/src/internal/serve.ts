/**
 * Serves the RPC that a host calls. Every kit and the companion register it, and the one that loaded last answers for
 * all.
 */
import {
  type Input,
  methods,
  outdatedKitError,
  type Output,
  dispatchCommand,
  rpcId,
  versionProbe,
} from "@acp-lifetime/rpc"
import type { Context } from "@opencode/plugin/effect/plugin"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { hasCompanion, kitsIn, registry, type SessionState, touch, version } from "./registry.ts"
import * as Stops from "./stops.ts"

type SessionID = Parameters<Context["session"]["interrupt"]>[0]["sessionID"]

const definition = { id: rpcId, methods, events: {} }

const statusOf = (sessionID: string, turn: string | undefined): Output<"running"> => {
  const { commandTurn, executors = [], finished = false } = touch(sessionID)
  if (turn !== undefined && turn !== commandTurn) return { running: false, finished: false }
  const running =
    [...registry.kits].some((kit) => kit.runs(sessionID).some(({ signal }) => !signal.aborted)) ||
    [...executors].some(({ state }) => state === "running")
  return { running, finished }
}

/**
 * Asks the host to use the dispatcher if the companion is loaded. The host posts an unknown command directly, so that
 * OpenCode itself refuses it.
 */
const offerDispatcher = (opencode: Context, command: string): Effect.Effect<Output<"begin">> =>
  opencode.command.list().pipe(
    Effect.map(({ data }) => [dispatchCommand, command].every((wanted) => data.some(({ name }) => name === wanted))),
    Effect.orElseSucceed(() => false),
    Effect.map((canDispatch) => (canDispatch ? { relay: true } : {})),
  )

/**
 * Whether the plugin that answers the RPC so far has a kit too old to have `running`. Such a kit is left to answer, so that
 * the host's version check finds it. OpenCode sends the call to the plugin that registered the id last.
 */
const isServedByOutdatedKit = (opencode: Context): Effect.Effect<boolean> =>
  kitsIn(opencode.location.directory).length === 0
    ? Effect.succeed(false)
    : Effect.suspend(() => opencode.rpc(definition).running(versionProbe)).pipe(
        Effect.as(false),
        Effect.catchCause((cause) => {
          const error = Cause.squash(cause)
          return Effect.succeed(Predicate.hasProperty(error, "type") && error.type === outdatedKitError)
        }),
      )

/** Serves the RPC, and notes each prompt, until the scope closes. */
export const serve = Effect.fnUntraced(function* (opencode: Context): Effect.fn.Return<void, never, Scope.Scope> {
  const { directory } = opencode.location
  const scope = yield* Effect.scope

  /**
   * The turn of each session's latest prompt. If a stop has waited for the directory to reload, the new instance knows
   * of no prompt, and so does not interrupt a later turn's cycle.
   */
  const latestTurns = new WeakMap<SessionState, unknown>()

  const interrupt = Effect.fnUntraced(function* (input: Input<"interrupt">): Effect.fn.Return<Output<"interrupt">> {
    const { sessionID, turn, interruptCycle } = input
    const answer = yield* Scope.provide(Stops.announce(directory, input), scope)
    if (!interruptCycle || turn === undefined || turn !== latestTurns.get(touch(sessionID))) return answer
    const interrupted = yield* Effect.isSuccess(opencode.session.interrupt({ sessionID: sessionID as SessionID }))
    return { ...answer, interrupted }
  })

  yield* opencode.session.hook("prompt", (prompt) =>
    Effect.suspend(() => {
      latestTurns.set(touch(prompt.sessionID), Stops.turnIn(prompt.metadata))
      return Stops.prompted(directory, prompt)
    }),
  )
  if (yield* isServedByOutdatedKit(opencode)) return
  yield* opencode.rpc
    .register(definition, {
      hello: () =>
        Effect.sync(() => ({
          version,
          plugins: [...new Set(kitsIn(directory).map(({ id }) => id))],
          fence: hasCompanion(directory),
        })),
      begin: (input) => Effect.andThen(Stops.begin(directory, input), offerDispatcher(opencode, input.command)),
      interrupt,
      running: ({ sessionID, turn, wait }) =>
        Effect.sync(() => statusOf(sessionID, turn)).pipe(
          // This polls, because the registry lists a kit's runs but gives no signal when one ends.
          Effect.repeat({
            while: ({ running }) => running && wait === true,
            schedule: Schedule.spaced("200 millis"),
          }),
        ),
    })
    .pipe(Effect.orDie)
})

/** Keeps an entry in one of the registry's sets until the scope closes. */
export const addWhileOpen = <A>(set: Set<A>, entry: A): Effect.Effect<unknown, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.sync(() => set.add(entry)),
    () => Effect.sync(() => set.delete(entry)),
  )
