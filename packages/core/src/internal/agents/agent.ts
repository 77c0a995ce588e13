/** The name of an agent, and the services that a session gets from its agent. */
import * as Context from "effect/Context"
import * as Schema from "effect/Schema"
import * as Port from "../../Backend.ts"
import type { SessionEvents } from "../../SessionEvents.ts"

/**
 * Names an agent, with a word such as `"opencode"` or with a command and its arguments. Sessions whose names are equal share
 * one agent. The name is stored in the journal, so it must hold no secret.
 */
export const Agent = Schema.Union([Schema.String, Schema.Array(Schema.String)])
export type Agent = typeof Agent.Type

/** Gives the same text for equal names, and different texts for different ones. */
export const keyOf = (agent: Agent): string => JSON.stringify(agent)

/** The keys of `Backend` and of all its optional services. */
export const portKeys: ReadonlyArray<Context.Key<unknown, unknown>> = Object.values<unknown>(Port).filter(Context.isKey)

/** What a session uses of its agent. `commands`, `history` and `workspace` are absent if the backend lacks those abilities. */
export interface AgentServices {
  /** It is undefined if the sessions have a single backend. */
  readonly agent: Agent | undefined
  /** `Backend` and its optional services, and nothing else. */
  readonly port: Context.Context<Port.Backend>
  readonly backend: Port.Backend["Service"]
  readonly commands: Port.BackendCommands["Service"] | undefined
  readonly history: Port.BackendHistory["Service"] | undefined
  readonly workspace: Port.BackendWorkspace["Service"] | undefined
  readonly events: SessionEvents["Service"]
}

/** Takes an agent's services from the context that its backend provides. */
export const agentServices = (
  agent: Agent | undefined,
  context: Context.Context<Port.Backend>,
  events: SessionEvents["Service"],
): AgentServices => ({
  agent,
  port: Context.pick(Port.Backend, ...portKeys)(context),
  backend: Context.get(context, Port.Backend),
  commands: Context.getOrUndefined(context, Port.BackendCommands),
  history: Context.getOrUndefined(context, Port.BackendHistory),
  workspace: Context.getOrUndefined(context, Port.BackendWorkspace),
  events,
})
