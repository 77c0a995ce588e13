/** Copies a session, and runs the hooks that prepare the copy. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { BackendError, PermissionRule, SessionInfo } from "../../Backend.ts"
import type { Roster } from "../agents/roster.ts"
import { within } from "../calls.ts"
import { type Cut, liesWithin, NoSuchCut, position } from "./position.ts"
import type { Reader } from "./reader.ts"

/** The options of `History.fork`. */
export interface ForkOptions {
  /** Without a cut, the fork gets the whole history. */
  readonly at?: Cut | undefined
  /** The fork's directory and permission rules. They default to the source's. */
  readonly directory?: string | undefined
  readonly permissions?: ReadonlyArray<PermissionRule> | undefined
}

/** Prepares a new fork before anyone can open it, for example by copying the source's records in the journal. */
export type ForkHook = (sourceId: string, fork: SessionInfo) => Effect.Effect<void, BackendError>

/** Makes `fork`, which must run behind the source's gate, and `onFork`. */
export const makeFork = (agents: Roster) => {
  const hooks = new Set<ForkHook>()

  const onFork = (hook: ForkHook): Effect.Effect<void, never, Scope.Scope> =>
    Effect.acquireRelease(
      Effect.sync(() => void hooks.add(hook)),
      () => Effect.sync(() => hooks.delete(hook)),
    )

  const fork = Effect.fn("History.fork")(function* (reader: Reader, sessionId: string, { at, ...target }: ForkOptions) {
    const { backend } = reader.agent
    const { callDeadline } = reader.limits
    const { port, snapshot, turns } = yield* reader.atRest(sessionId, {
      allowBackground: true,
      suffices: at ? liesWithin(at) : () => true,
    })
    if (snapshot.session.parentId !== undefined) {
      const message = `A subagent's session cannot be forked. Fork its parent, ${snapshot.session.parentId}.`
      return yield* new NoSuchCut({ reason: "subagent", message })
    }
    const before = at && turns[yield* position(turns, at)]?.inputId
    const inAgent = yield* port.fork(sessionId, { ...target, before }).pipe(within(callDeadline, "fork the session"))
    const copy = yield* agents.adopt(reader.agent, inAgent)
    yield* Effect.onError(
      Effect.forEach([...hooks], (hook) => hook(sessionId, copy), { discard: true }),
      () => backend.remove(inAgent.id).pipe(within(callDeadline, "delete the fork"), Effect.ignore({ log: "Warn" })),
    )
    return copy
  })

  return { fork, onFork }
}
