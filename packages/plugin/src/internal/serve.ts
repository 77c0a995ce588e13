/** The shared RPC. Every kit and the companion register it, and whichever loaded last answers for all. */
import { type Input, methods, type Output, relayCommand, rpcId } from "@acp-lifetime/rpc"
import type { Context } from "@opencode/plugin/effect/plugin"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { hasCompanion, kitsIn, registry, type Session, touch, version } from "./registry.ts"
import * as Stops from "./stops.ts"

type SessionID = Parameters<Context["session"]["interrupt"]>[0]["sessionID"]

const statusOf = (sessionID: string, turn: string | undefined): Output<"running"> => {
  const { commandTurn, executors = [], finished = false } = touch(sessionID)
  if (turn !== undefined && turn !== commandTurn) return { running: false, finished: false }
  const running =
    [...registry.kits].some((kit) => kit.runs(sessionID).some(({ signal }) => !signal.aborted)) ||
    [...executors].some(({ state }) => state === "running")
  return { running, finished }
}

/** A command that does not exist is not relayed, so that the host gets OpenCode's own refusal. */
const offerRelay = (host: Context, command: string): Effect.Effect<Output<"begin">> =>
  host.command.list().pipe(
    Effect.map(({ data }) => [relayCommand, command].every((wanted) => data.some(({ name }) => name === wanted))),
    Effect.orElseSucceed(() => false),
    Effect.map((relay) => (relay ? { relay } : {})),
  )

/** Serves the RPC, and notes each prompt, until the scope closes. */
export const serve = Effect.fnUntraced(function* (host: Context): Effect.fn.Return<void, never, Scope.Scope> {
  const { directory } = host.location
  const scope = yield* Effect.scope

  /**
   * The turn of each session's latest prompt. A stop that has had to wait for the directory to load again meets a new
   * instance, which knows of no prompt, and so leaves alone whatever runs by then.
   */
  const latestTurns = new WeakMap<Session, unknown>()

  const interrupt = Effect.fnUntraced(function* (input: Input<"interrupt">): Effect.fn.Return<Output<"interrupt">> {
    const { sessionID, turn, interruptCycle } = input
    const answer = yield* Scope.provide(Stops.announce(directory, input), scope)
    if (!interruptCycle || turn === undefined || turn !== latestTurns.get(touch(sessionID))) return answer
    const interrupted = yield* Effect.isSuccess(host.session.interrupt({ sessionID: sessionID as SessionID }))
    return { ...answer, interrupted }
  })

  yield* host.session.hook("prompt", (prompt) =>
    Effect.suspend(() => {
      latestTurns.set(touch(prompt.sessionID), Stops.turnIn(prompt.metadata))
      return Stops.prompted(directory, prompt)
    }),
  )
  yield* host.rpc
    .register(
      { id: rpcId, methods, events: {} },
      {
        hello: () =>
          Effect.sync(() => ({
            version,
            plugins: [...new Set(kitsIn(directory).map(({ id }) => id))],
            fence: hasCompanion(directory),
          })),
        begin: (input) => Effect.andThen(Stops.begin(directory, input), offerRelay(host, input.command)),
        interrupt,
        running: ({ sessionID, turn, wait }) =>
          Effect.sync(() => statusOf(sessionID, turn)).pipe(
            // It looks again and again, because a kit of release 0.1.0 tells nobody when a run ends.
            Effect.repeat({
              while: ({ running }) => running && wait === true,
              schedule: Schedule.spaced("200 millis"),
            }),
          ),
      },
    )
    .pipe(Effect.orDie)
})

/** Keeps an entry in one of the registry's sets until the scope closes. */
export const enrol = <A>(set: Set<A>, entry: A): Effect.Effect<unknown, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.sync(() => set.add(entry)),
    () => Effect.sync(() => set.delete(entry)),
  )
