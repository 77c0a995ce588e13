/** What an agent can do, by what it advertises, by its habits, and by what it has been seen to send. */
import { at, stringAt } from "@acp-lifetime/shared/json"
import type { Agent } from "./launcher.ts"

/** What an agent is, and what it can do by itself. */
export interface Abilities {
  readonly name: string | undefined
  readonly version: string | undefined
  /**
   * True if the agent accepts a steer while it works. Otherwise the agent is sent the steer after it has answered,
   * within the same turn.
   */
  readonly steers: boolean
  /**
   * True if the agent can open a stored session. Otherwise, after a crash, the model is sent the earlier conversation
   * as text.
   */
  readonly reopens: boolean
  /** It can copy a whole session. */
  readonly forks: boolean
  /** It can fork at a turn, and so also roll back. */
  readonly cuts: boolean
}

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
