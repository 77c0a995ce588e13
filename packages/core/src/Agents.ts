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
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Backend } from "./Backend.ts"
import { Agent } from "./internal/agents/agent.ts"
import { type Options, placeholderFor } from "./internal/agents/placeholder.ts"

export { Agent }
export type { Options }

/**
 * Provide it beneath `Lifetime.layer`, in the place of a single backend. `backendFor` gives the Layer of an agent's backend,
 * with its optional services. That Layer is built afresh for each start. If it fails, the call that needed the agent fails
 * with the cause, and the next call tries again.
 *
 * The `Backend` that this Layer provides only holds that place, and refuses every call. An attachment's `services` has the
 * backend of its own agent.
 */
export const layer = <E, R = never>(
  backendFor: (agent: Agent) => Layer.Layer<Backend, E, R>,
  options: Options = {},
): Layer.Layer<Backend, never, R> =>
  Layer.effect(
    Backend,
    Effect.map(Effect.context<R>(), (context) =>
      placeholderFor({
        ...options,
        context,
        // The launcher builds each backend in `context`, which has the services `R`.
        backendFor: backendFor as (agent: Agent) => Layer.Layer<Backend, E>,
      }),
    ),
  )
