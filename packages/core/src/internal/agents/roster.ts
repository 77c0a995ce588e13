/** Finds the agent for a new or an existing session. A single backend is the case of one agent, which has no name. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import { Backend, BackendError, type SessionInfo } from "../../Backend.ts"
import type { Journal, JournalError } from "../../Journal.ts"
import { Limits } from "../../Limits.ts"
import { SessionEvents } from "../../SessionEvents.ts"
import { within } from "../calls.ts"
import { type Agent, type AgentServices, agentServices, type Choice, keyOfChoice } from "./agent.ts"
import { ClaimSessionId } from "./chooser.ts"
import { makeStart } from "./launcher.ts"
import { forgetOwner, isRecorded, readOwner, recordOwner, writeOwner } from "./owners.ts"
import { type Setup, setupOf } from "./placeholder.ts"
import { renamed } from "./renamed.ts"

/** The agent keeps running until the scope closes. */
type Held = Effect.Effect<AgentServices, BackendError, Scope.Scope>

/** The means to hand a session from one agent to another. */
export interface Handover {
  readonly start: (choice: Choice) => Held
  /** Like `start`, with services that know the session by the id that clients use. */
  readonly startFor: (sessionId: string, choice: Choice) => Held
  /** The agent that a runtime or a call is using for the session now. */
  readonly inUseOn: (sessionId: string) => Choice | undefined
  readonly untilUnused: (sessionId: string) => Effect.Effect<void>
  /** Records the session as this agent's. It gives false, and changes nothing, if the session is in use on another. */
  readonly assign: (
    session: Pick<SessionInfo, "id" | "directory">,
    choice: Choice,
  ) => Effect.Effect<boolean, BackendError>
}

/** The agents of one `Sessions`. */
export interface Roster {
  /** The services of the single backend. It is undefined under `Agents.layer`. */
  readonly single: AgentServices | undefined
  /** It is undefined for a single backend. */
  readonly handover: Handover | undefined
  /** The services with which to create a session on this agent, or on the default one. */
  readonly forAgent: (agent: Agent | undefined, directory: string) => Held
  /** The services for the calls that concern this session. */
  readonly forSession: (sessionId: string) => Held
  /**
   * Records a session that an agent has just created or forked, and gives it with the id that it has from now on. If that
   * cannot be stored, the session is deleted.
   */
  readonly adopt: (services: AgentServices, session: SessionInfo) => Effect.Effect<SessionInfo, BackendError>
}

const invalid = (message: string): Effect.Effect<never, BackendError> =>
  Effect.fail(new BackendError({ reason: "invalid", message }))

const notFound = (message: string): Effect.Effect<never, BackendError> =>
  Effect.fail(new BackendError({ reason: "not-found", message }))

/** Reports a fault of the journal as the failure of a call. */
export const asFailed = <A>(call: Effect.Effect<A, JournalError | BackendError>): Effect.Effect<A, BackendError> =>
  Effect.catchTag(call, "JournalError", ({ message }) => Effect.fail(new BackendError({ reason: "failed", message })))

/** A session that a runtime or a call is using, and that keeps its agent meanwhile. */
interface Use {
  readonly choice: Choice
  readonly idInAgent: string
  readonly ended: Latch.Latch
  users: number
}

const ofSingleBackend = (single: AgentServices): Roster => ({
  single,
  handover: undefined,
  forAgent: (agent) =>
    agent === undefined
      ? Effect.succeed(single)
      : invalid("These sessions have a single backend. To choose an agent, provide Agents.layer in its place."),
  forSession: () => Effect.succeed(single),
  adopt: (_, session) => Effect.succeed(session),
})

const ofAgents = Effect.fnUntraced(function* (
  setup: Setup,
  journal: Journal["Service"],
  isOpen: (sessionId: string) => boolean,
): Effect.fn.Return<Roster, never, Scope.Scope> {
  const { callDeadline } = yield* Limits
  const { chooser } = setup
  const locked = yield* makeKeyedLock
  const uses = new Map<string, Use>()
  /** The ids that agents have been allowed to use, and that may not be in the journal yet. */
  const claimed = new Set<string>()

  const claimSessionId = (sessionId: string): Effect.Effect<boolean> =>
    Effect.suspend(() => {
      if (claimed.has(sessionId) || uses.has(sessionId)) return Effect.succeed(false)
      claimed.add(sessionId)
      return Effect.match(isRecorded(journal, sessionId), { onSuccess: (isTaken) => !isTaken, onFailure: () => false })
    })

  const start = yield* makeStart(
    { ...setup, context: Context.add(setup.context, ClaimSessionId, claimSessionId) },
    (choice, id) => Effect.ignore(forgetOwner(journal, choice, id), { log: "Warn" }),
  )

  const startAs = (sessionId: string, idInAgent: string, choice: Choice): Held =>
    Effect.map(start(choice), (agent) => (idInAgent === sessionId ? agent : renamed(agent, sessionId, idInAgent)))

  const readPresentOwner = Effect.fnUntraced(function* (sessionId: string) {
    const owner = yield* asFailed(readOwner(journal, sessionId))
    if (owner?.idInAgent === null) return yield* notFound(`The agent of the session ${sessionId} no longer has it.`)
    return { owner, idInAgent: owner?.idInAgent ?? sessionId }
  })

  const beginUse = Effect.fnUntraced(function* (sessionId: string) {
    let use = uses.get(sessionId)
    if (!use) {
      const { owner, idInAgent } = yield* readPresentOwner(sessionId)
      use = { choice: yield* chooser.forSession(sessionId, owner), idInAgent, ended: Latch.makeUnsafe(), users: 0 }
      uses.set(sessionId, use)
    }
    use.users += 1
    return use
  })

  const endUse = (sessionId: string, use: Use): void => {
    if (--use.users > 0) return
    uses.delete(sessionId)
    use.ended.openUnsafe()
  }

  const forSession: Roster["forSession"] = (sessionId) =>
    Effect.acquireRelease(locked(sessionId, beginUse(sessionId)), (use) =>
      Effect.sync(() => endUse(sessionId, use)),
    ).pipe(Effect.flatMap(({ idInAgent, choice }) => startAs(sessionId, idInAgent, choice)))

  const assign: Handover["assign"] = Effect.fnUntraced(
    function* ({ id, directory }, choice) {
      const use = uses.get(id)
      if (use && keyOfChoice(use.choice) !== keyOfChoice(choice)) return false
      const { owner, idInAgent } = yield* readPresentOwner(id)
      if (!owner || owner.launch?.digest !== choice.launch?.digest) {
        yield* asFailed(writeOwner(journal, id, choice, { id: idInAgent, directory }))
      }
      claimed.delete(id)
      return true
    },
    (effect, { id }) => locked(id, effect),
  )

  const adopt: Roster["adopt"] = ({ choice, backend }, session) =>
    choice === undefined
      ? Effect.succeed(session)
      : locked(session.id, recordOwner(journal, choice, session, isOpen)).pipe(
          Effect.mapBoth({
            onSuccess: (id) => ({ ...session, id }),
            onFailure: ({ message }) =>
              new BackendError({ reason: "failed", message: `The session's agent could not be stored. ${message}` }),
          }),
          Effect.onError(() =>
            backend.remove(session.id).pipe(within(callDeadline, "delete the session"), Effect.ignore({ log: "Warn" })),
          ),
          Effect.ensuring(Effect.sync(() => claimed.delete(session.id))),
        )

  return {
    single: undefined,
    forAgent: (agent, directory) => Effect.flatMap(chooser.forNewSession(agent, directory), start),
    forSession,
    adopt,
    handover: {
      start,
      startFor: (sessionId, choice) =>
        Effect.flatMap(readPresentOwner(sessionId), ({ idInAgent }) => startAs(sessionId, idInAgent, choice)),
      inUseOn: (sessionId) => uses.get(sessionId)?.choice,
      untilUnused: (sessionId) => Effect.suspend(() => uses.get(sessionId)?.ended.await ?? Effect.void),
      assign,
    },
  }
})

/** Makes the roster for a single backend or for `Agents.layer`. `isOpen` says whether a session has a runtime. */
export const makeRoster = Effect.fnUntraced(function* (
  journal: Journal["Service"],
  isOpen: (sessionId: string) => boolean,
): Effect.fn.Return<Roster, never, Backend | SessionEvents | Scope.Scope> {
  const setup = setupOf(yield* Backend)
  if (setup) return yield* ofAgents(setup, journal, isOpen)
  return ofSingleBackend(agentServices(undefined, yield* Effect.context<Backend>(), yield* SessionEvents))
})
