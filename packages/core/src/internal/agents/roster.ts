/** Finds the agent for a new or an existing session. A single backend is the case of one agent, which has no name. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { Backend, BackendError, type SessionInfo } from "../../Backend.ts"
import type { Journal } from "../../Journal.ts"
import { Limits } from "../../Limits.ts"
import { SessionEvents } from "../../SessionEvents.ts"
import { within } from "../calls.ts"
import { type Agent, type AgentServices, agentServices } from "./agent.ts"
import { makeLaunch } from "./launcher.ts"
import { readOwner, recordOwner } from "./owners.ts"
import { type Setup, setupOf } from "./placeholder.ts"
import { renamed } from "./renamed.ts"

/** The agent keeps running until the scope closes. */
type Held = Effect.Effect<AgentServices, BackendError, Scope.Scope>

/** The agents of one `Sessions`. */
export interface Roster {
  /** The services of the single backend. It is undefined under `Agents.layer`. */
  readonly single: AgentServices | undefined
  /** The services with which to create a session on this agent, or on the default one. */
  readonly forAgent: (agent: Agent | undefined) => Held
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

const ofSingleBackend = (single: AgentServices): Roster => ({
  single,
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
  const launch = yield* makeLaunch(setup)
  const oneRecordAtATime = yield* Semaphore.make(1)

  const forAgent: Roster["forAgent"] = (agent = setup.default) =>
    agent === undefined ? invalid("Name the session's agent, or give Agents.layer a default one.") : launch(agent)

  const forSession: Roster["forSession"] = Effect.fnUntraced(function* (sessionId) {
    const owner = yield* Effect.mapError(
      readOwner(journal, sessionId),
      ({ message }) => new BackendError({ reason: "failed", message }),
    )
    if (!owner && setup.default !== undefined) return yield* launch(setup.default)
    if (!owner) return yield* notFound(`The journal has no agent for the session ${sessionId}.`)
    if (owner.idInAgent === null) return yield* notFound(`The agent of the session ${sessionId} no longer has it.`)
    const services = yield* launch(owner.agent)
    return owner.idInAgent === sessionId ? services : renamed(services, sessionId, owner.idInAgent)
  })

  const adopt: Roster["adopt"] = ({ agent, backend }, session) =>
    agent === undefined
      ? Effect.succeed(session)
      : oneRecordAtATime.withPermit(recordOwner(journal, agent, session.id, isOpen)).pipe(
          Effect.mapBoth({
            onSuccess: (id) => ({ ...session, id }),
            onFailure: ({ message }) =>
              new BackendError({ reason: "failed", message: `The session's agent could not be stored. ${message}` }),
          }),
          Effect.onError(() =>
            backend.remove(session.id).pipe(within(callDeadline, "delete the session"), Effect.ignore({ log: "Warn" })),
          ),
        )

  return { single: undefined, forAgent, forSession, adopt }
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
