/**
 * What a host needs in order to choose agents by more than their names, and to hand a session from one agent to another.
 * `acp-lifetime` does not publish this module. `Launches` in `acp-lifetime/host` is built on it.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { BackendError, SessionInfo } from "./Backend.ts"
import { type AgentServices, type Choice, CurrentChoice, keyOfChoice } from "./internal/agents/agent.ts"
import { type Chooser, ClaimSessionId } from "./internal/agents/chooser.ts"
import { type Owner, readOwner } from "./internal/agents/owners.ts"
import { placeholderFor } from "./internal/agents/placeholder.ts"
import { asFailed, type Handover } from "./internal/agents/roster.ts"
import {
  readQueue,
  readStored,
  stopStored,
  type StoredSession,
  withStoredChildren,
} from "./internal/agents/storedSession.ts"
import { within } from "./internal/calls.ts"
import { registryKey } from "./internal/runtime/registry.ts"
import type { Journal } from "./Journal.ts"
import type { Sessions, Status } from "./Sessions.ts"

export { ClaimSessionId, CurrentChoice, keyOfChoice, placeholderFor, readOwner }
export type { AgentServices, Choice, Chooser, Owner, StoredSession }

/** The agents beneath one `Sessions`. */
export interface Control extends Handover {
  readonly journal: Journal["Service"]
  /** Keeps the session on its agent until the scope closes, without starting a runtime. */
  readonly use: (sessionId: string) => Effect.Effect<AgentServices, BackendError, Scope.Scope>
  /** Records a session that the agent has just created, and gives it with the id that it has from now on. */
  readonly adopt: (services: AgentServices, session: SessionInfo) => Effect.Effect<SessionInfo, BackendError>
  readonly ownerOf: (sessionId: string) => Effect.Effect<Owner | undefined, BackendError>
  /** It is undefined if the session has no runtime. */
  readonly statusOf: (sessionId: string) => Effect.Effect<Status | undefined>
  /** Reads a session that has no runtime, and its children, each through the agent that `readerFor` gives. No work runs. */
  readonly read: (
    sessionId: string,
    readerFor: (owner: Owner | undefined) => Choice,
    lastTurns?: number,
  ) => Effect.Effect<StoredSession, BackendError>
  readonly storedQueue: (sessionId: string) => Effect.Effect<Status["queue"], BackendError>
  /** Ends the turns that the journal keeps for a session that has no runtime. It needs no agent. */
  readonly stopStored: (sessionId: string) => Effect.Effect<void, BackendError>
}

/** Gives `undefined` if the sessions have a single backend. */
export function controlOf(sessions: Sessions["Service"]): Control | undefined {
  const { agents, services, status } = sessions[registryKey]
  const { handover } = agents
  const { journal, limits } = services
  if (!handover) return undefined
  const ownerOf: Control["ownerOf"] = (sessionId) => asFailed(readOwner(journal, sessionId))
  const read: Control["read"] = Effect.fnUntraced(function* (sessionId, readerFor, lastTurns) {
    const agent = yield* handover.startFor(sessionId, readerFor(yield* ownerOf(sessionId)))
    const stored = yield* asFailed(readStored(journal, agent, sessionId, { history: true, lastTurns })).pipe(
      within(limits.callDeadline, "read the session"),
    )
    return yield* asFailed(withStoredChildren(journal, stored, (childId) => read(childId, readerFor)))
  }, Effect.scoped)
  return {
    ...handover,
    journal,
    use: agents.forSession,
    adopt: agents.adopt,
    ownerOf,
    statusOf: status,
    read,
    storedQueue: (sessionId) => asFailed(readQueue(journal, sessionId)),
    stopStored: (sessionId) => asFailed(stopStored(journal, sessionId)),
  }
}
