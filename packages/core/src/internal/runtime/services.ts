/** The services that all runtimes share, and those that each one takes from its agent. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import type { Backend } from "../../Backend.ts"
import { CommandExecutor } from "../../CommandExecutor.ts"
import { InterruptionIntent } from "../../InterruptionIntent.ts"
import { Journal } from "../../Journal.ts"
import { Limits, type Settings } from "../../Limits.ts"
import type { SessionEvents } from "../../SessionEvents.ts"
import { type AgentServices, portKeys } from "../agents/agent.ts"
import { journalInMemory } from "../journal/inMemory.ts"
import { makeTelemetry, type Telemetry } from "./telemetry.ts"

/**
 * What happens when the last attachment of a session goes. `disconnect`, the default, ends its turn and its queue without
 * interrupting the backend. With `continue` they go on, and requests wait for the next consumer. Provide it beneath
 * `Lifetime.layer`.
 */
export const WhenUnattended = Context.Reference<"disconnect" | "continue">("acp-lifetime/Sessions/WhenUnattended", {
  defaultValue: () => "disconnect",
})

/** The services that are the same for every session, whichever agent it is on. */
export interface SharedServices {
  readonly executor: CommandExecutor["Service"]
  readonly intents: InterruptionIntent["Service"]
  readonly journal: Journal["Service"]
  readonly whenUnattended: "disconnect" | "continue"
  readonly limits: Settings
  /** The context of the layer. A runtime's fibers outlive the call that started it, so they run in this one. */
  readonly context: Context.Context<never>
}

/** The services of one runtime. Its `context` has the backend of its own agent. */
export interface Services extends SharedServices, AgentServices {
  readonly telemetry: Telemetry
}

/** Gives a function that puts together the services of a runtime. The runtimes on one agent share the result. */
export function servicesByAgent(shared: SharedServices): (agent: AgentServices) => Services {
  const made = new WeakMap<AgentServices, Services>()
  const withoutBackend = Context.omit(...portKeys)(shared.context)
  const make = (agent: AgentServices): Services => {
    // An agent whose Layer has a tracer or metrics of its own gets the spans and the counts of its sessions.
    const ownTelemetry = agent.choice
      ? Context.pick(Tracer.Tracer, Metric.MetricRegistry)(agent.provided)
      : Context.empty()
    const context = Context.mergeAll(withoutBackend, ownTelemetry, agent.port)
    return { ...shared, ...agent, context, telemetry: makeTelemetry(context) }
  }
  return (agent) => {
    const services = made.get(agent) ?? make(agent)
    made.set(agent, services)
    return services
  }
}

/** The services without which there is no runtime. */
export type Requirements = Backend | SessionEvents | CommandExecutor | InterruptionIntent

/** Takes the services from the context. */
export const gatherServices: Effect.Effect<SharedServices, never, Requirements> = Effect.gen(function* () {
  return {
    executor: yield* CommandExecutor,
    intents: yield* InterruptionIntent,
    journal: Option.getOrElse(yield* Effect.serviceOption(Journal), journalInMemory),
    whenUnattended: yield* WhenUnattended,
    limits: yield* Limits,
    context: yield* Effect.context(),
  }
})
