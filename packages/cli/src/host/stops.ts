/** The stops that the host carries out with no client: before it exits, and for a bridge that could not deliver one. */
import { keptStops, stopKeeper } from "@acp-lifetime/bridge/local/keptStops"
import { Sessions } from "@acp-lifetime/core"
import { Host } from "@acp-lifetime/host"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"

/** The sessions whose work runs, waits for an answer, or is scheduled. Stored work that has no runtime is not among them. */
export const workingSessions: Effect.Effect<ReadonlyArray<string>, never, Sessions.Sessions> = Sessions.Sessions.use(
  ({ list }) => Effect.map(list, (all) => all.filter(({ working }) => working).map(({ info }) => info.id)),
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

export const cancelAllWork: Effect.Effect<void, never, Sessions.Sessions> = Effect.flatMap(workingSessions, (working) =>
  Effect.forEach(working, cancelForExit, { concurrency: "unbounded", discard: true }),
)

const carryOut = (sessionId: string): Effect.Effect<void, never, Host.Host> =>
  Host.Host.use(({ cancel }) => cancel(sessionId)).pipe(
    Effect.catch(({ message }) => Effect.logWarning(`A Cancel of ${sessionId} could not be carried out. ${message}`)),
    Effect.andThen(Effect.sync(() => stopKeeper.drop(sessionId))),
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
