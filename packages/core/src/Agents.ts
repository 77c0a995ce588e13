/**
 * Lets one `Sessions` serve sessions on any number of agents. An agent is started at its first use, and is shared by its
 * sessions. The journal remembers which session is on which agent.
 *
 * @example
 * ```ts
 * import { Agents, InProcessBackend, Lifetime } from "acp-lifetime"
 * import { Layer } from "effect"
 *
 * const agents = Agents.layer((agent) => InProcessBackend.layer({ step: ({ text }) => text(`I am ${String(agent)}.`) }))
 * const services = Lifetime.layer.pipe(Layer.provide(agents))
 * ```
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Backend, BackendError } from "./Backend.ts"
import { Agent, keyOf } from "./internal/agents/agent.ts"
import type { Chooser } from "./internal/agents/chooser.ts"
import { placeholderFor } from "./internal/agents/placeholder.ts"

export { Agent }

/** The options of `layer`. */
export interface Options {
  /** The agent of a session that is created without one, and of a session for which the journal has none. */
  readonly default?: Agent | undefined
  /**
   * Ends an agent this long after the last runtime of its sessions has ended. By default an agent lasts as long as the Layer,
   * because ending a backend that has its sessions only in memory would lose them.
   */
  readonly idleTime?: Duration.Input | undefined
}

function chooseByName(backendFor: (agent: Agent) => Layer.Layer<Backend, unknown>, options: Options): Chooser {
  const choose = (agent: Agent | undefined, reason: BackendError["reason"], message: string) =>
    agent === undefined
      ? Effect.fail(new BackendError({ reason, message }))
      : Effect.succeed({ agent, id: keyOf(agent), revision: "", layer: Layer.suspend(() => backendFor(agent)) })
  return {
    forNewSession: (agent) =>
      choose(agent ?? options.default, "invalid", "Name the session's agent, or give Agents.layer a default one."),
    forSession: (sessionId, owner) =>
      choose(owner?.agent ?? options.default, "not-found", `The journal has no agent for the session ${sessionId}.`),
  }
}

/**
 * Provide it beneath `Lifetime.layer`, in the place of a single backend. `backendFor` gives the Layer of an agent's backend,
 * with its optional services. That Layer is built afresh for each start. If it fails, the call that needed the agent fails
 * with the cause, and the next call tries again.
 *
 * The `Backend` that this Layer provides only holds that place, and refuses every call. An attachment's `services` has the
 * backend of its own agent. To decorate a backend or its `SessionEvents`, do so in the Layer that `backendFor` gives.
 *
 * If an agent gives out an id that another session has, the new session gets another id. Use the one that `create` or `fork` returns.
 */
export const layer = <E, R = never>(
  backendFor: (agent: Agent) => Layer.Layer<Backend, E, R>,
  options: Options = {},
): Layer.Layer<Backend, never, R> =>
  Layer.effect(
    Backend,
    Effect.map(Effect.context<R>(), (context) =>
      placeholderFor({
        idleTime: options.idleTime,
        context,
        // The launcher builds each backend in `context`, which has the services `R`.
        chooser: chooseByName(backendFor as (agent: Agent) => Layer.Layer<Backend, E>, options),
      }),
    ),
  )
