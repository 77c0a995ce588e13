/** What an agent can do, by what it advertises, by its habits, and by what it has been seen to send. */
import { at, stringAt } from "@acp-lifetime/shared/json"
import type { Abilities } from "@acp-lifetime/acp/internal/relay/port"
import type { Agent } from "./supervisor.ts"

/** Whether the agent takes `_session/steering`. */
export const canSteer = (agent: Agent | undefined): boolean =>
  at(agent?.introduction, "_meta", "steering", "supported") === true

/** A fork is opened again before it is used, so it counts only if the agent can do that. */
export function abilitiesOf(agent: Agent | undefined, hasSeenCursor: boolean): Abilities {
  const reopens = !!agent && (agent.can("loadSession") || agent.can("sessionCapabilities", "resume"))
  const forks = reopens && agent.can("sessionCapabilities", "fork")
  return {
    name: stringAt(agent?.introduction, "agentInfo", "name"),
    version: stringAt(agent?.introduction, "agentInfo", "version"),
    steers: canSteer(agent),
    reopens,
    forks,
    cuts: forks && (!!agent.habits.forksAtCursors || hasSeenCursor),
  }
}
