/** The name of an agent, and the services that a session gets from its agent. */
import * as Context from "effect/Context"
import type * as Layer from "effect/Layer"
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

/** What a host has started an agent from. `digest` stands for all of that, the variables included, and reveals none. */
export const StoredLaunch = Schema.Struct({
  flags: Schema.Record(Schema.String, Schema.String),
  cwd: Schema.String,
  digest: Schema.String,
})

/** An agent that can be started. Choices with the same `id` and `revision` share one running agent. */
export interface Choice {
  readonly agent: Agent
  readonly id: string
  /** Once another revision of the same `id` has been started, this one ends as soon as it is unused. */
  readonly revision: string
  /** What the journal keeps with each of the agent's sessions. */
  readonly launch?: typeof StoredLaunch.Type | undefined
  readonly layer: Layer.Layer<Port.Backend, unknown>
}

/** Gives the same text for choices that share a running agent. */
export const keyOfChoice = ({ id, revision }: Choice): string => `${revision} ${id}`

/** The agent on whose behalf a fiber runs. A runtime's fibers and an attachment's `services` have their session's. */
export const CurrentChoice = Context.Reference<Choice | undefined>("acp-lifetime/Agents/CurrentChoice", {
  defaultValue: () => undefined,
})

/** The keys of `Backend` and of all its optional services. */
export const portKeys: ReadonlyArray<Context.Key<unknown, unknown>> = Object.values<unknown>(Port).filter(Context.isKey)

/** What a session uses of its agent. `commands`, `history` and `workspace` are absent if the backend lacks those abilities. */
export interface AgentServices {
  /** It is undefined if the sessions have a single backend. */
  readonly agent: Agent | undefined
  readonly choice: Choice | undefined
  /** `Backend`, its optional services and `CurrentChoice`, and nothing else. */
  readonly port: Context.Context<Port.Backend>
  /** All that the backend's Layer provides. */
  readonly provided: Context.Context<Port.Backend>
  readonly backend: Port.Backend["Service"]
  readonly commands: Port.BackendCommands["Service"] | undefined
  readonly history: Port.BackendHistory["Service"] | undefined
  readonly workspace: Port.BackendWorkspace["Service"] | undefined
  readonly events: SessionEvents["Service"]
}

/** Takes an agent's services from the context that its backend provides. */
export const agentServices = (
  choice: Choice | undefined,
  context: Context.Context<Port.Backend>,
  events: SessionEvents["Service"],
): AgentServices => ({
  agent: choice?.agent,
  choice,
  port: Context.add(Context.pick(Port.Backend, ...portKeys)(context), CurrentChoice, choice),
  provided: context,
  backend: Context.get(context, Port.Backend),
  commands: Context.getOrUndefined(context, Port.BackendCommands),
  history: Context.getOrUndefined(context, Port.BackendHistory),
  workspace: Context.getOrUndefined(context, Port.BackendWorkspace),
  events,
})
