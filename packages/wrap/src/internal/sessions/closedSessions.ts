/**
 * Closes sessions in an agent, and remembers which process has closed each. Codex keeps a session locked for a while after
 * it has closed it, and a host may meanwhile move that session to another of Codex's processes. So all backends share this.
 */
import * as Effect from "effect/Effect"
import type { Agent } from "../process/launcher.ts"

const closeDeadline = "2 seconds"
/** How many closed sessions are remembered. */
const kept = 1000

/** By the agent's id for the session, with the latest last. */
const closedBy = new Map<string, WeakRef<Agent>>()

/** Closes the session, if the agent can. A failure is ignored. */
export const closeInAgent = (agent: Agent, sessionId: string): Effect.Effect<void> =>
  Effect.suspend(() => {
    if (!agent.isAlive() || !agent.can("sessionCapabilities", "close")) return Effect.void
    closedBy.delete(sessionId)
    closedBy.set(sessionId, new WeakRef(agent))
    if (closedBy.size > kept) closedBy.delete(closedBy.keys().next().value!)
    return Effect.ignore(Effect.timeout(agent.request("session/close", { sessionId }), closeDeadline))
  })

/** Whether a process that has closed the session is still running, and so may still hold its lock. */
export const mayStillBeLocked = (sessionId: string): boolean => closedBy.get(sessionId)?.deref()?.isAlive() ?? false
