/** The stops that the host carries out with no client: before it exits, and for a bridge that could not deliver one. */
import { keptStops, stopKeeper } from "@acp-lifetime/bridge/local/keptStops"
import { Sessions } from "@acp-lifetime/core"
import { Host } from "@acp-lifetime/host"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"

type SessionIds = Effect.Effect<ReadonlyArray<string>, never, Sessions.Sessions>

const workingWhere = (matches: (state: Sessions.Status["state"]) => boolean): SessionIds =>
  Sessions.Sessions.use(({ list }) =>
    Effect.map(list, (all) => all.filter(({ working, state }) => working && matches(state)).map(({ info }) => info.id)),
  )

/** The sessions that hold any work. Stored work that has no runtime is not among them. */
export const workingSessions: SessionIds = workingWhere(() => true)

/** The sessions whose work runs, waits for an answer, or goes on by itself at some time. */
export const sessionsThatNeedTheHost: SessionIds = workingWhere(
  (state) => state._tag !== "Paused" || state.until !== undefined,
)

/**
 * Cancels a session's work, and waits until its editors have been sent its last updates. Each connection sends the
 * responses to the cancelled prompts before it closes.
 */
const cancelForExit = Effect.fnUntraced(
  function* (sessionId: string) {
    const session = yield* (yield* Sessions.Sessions).attach(sessionId)
    yield* session.stop("cancel")
    yield* Effect.timeoutOption(session.allCaughtUp, "5 seconds")
  },
  (effect) => Effect.ignore(Effect.scoped(effect)),
)

/** Paused work is left alone, and stays stored for the next host. */
export const cancelAllWork: Effect.Effect<void, never, Sessions.Sessions> = Effect.flatMap(
  workingWhere(({ _tag }) => _tag !== "Paused"),
  (working) => Effect.forEach(working, cancelForExit, { concurrency: "unbounded", discard: true }),
)

/** Cancels a session's work, and removes its kept stop. One that is refused is removed too, so that it hits no later work. */
export const cancelAndForget = Effect.fnUntraced(function* (sessionId: string) {
  const outcome = yield* Effect.result((yield* Host.Host).cancel(sessionId))
  stopKeeper.drop(sessionId)
  return yield* Effect.fromResult(outcome)
})

/** Ends a session's shells and subagents, which a Cancel leaves running. */
export const endBackgroundWork = Effect.fnUntraced(function* (sessionId: string) {
  const session = yield* (yield* Sessions.Sessions).attach(sessionId)
  yield* session.stop("close")
}, Effect.scoped)

const carryOut = (sessionId: string): Effect.Effect<void, never, Host.Host> =>
  Effect.catch(cancelAndForget(sessionId), ({ message }) =>
    Effect.logWarning(`A Cancel of ${sessionId} could not be carried out. ${message}`),
  )

/**
 * Carries out the Cancels that were given while no host ran, and then keeps looking for more. A bridge removes its file
 * as soon as the host has read the Cancel, so a file that is still there at a second look has been left behind.
 */
export const carryOutKeptStops: Effect.Effect<void, never, Host.Host | Scope.Scope> = Effect.gen(function* () {
  yield* Effect.forEach(keptStops(), carryOut, { concurrency: "unbounded" })
  const underWay = yield* FiberMap.make<string>()
  let seen: ReadonlyArray<string> = []
  yield* Effect.gen(function* () {
    const before = seen
    seen = keptStops()
    for (const sessionId of seen.filter((each) => before.includes(each)))
      yield* FiberMap.run(underWay, sessionId, carryOut(sessionId), { onlyIfMissing: true })
  }).pipe(Effect.delay("1 second"), Effect.forever, Effect.forkScoped)
})
