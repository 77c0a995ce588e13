/**
 * How `Agents.layer` reaches the sessions. A Layer's type cannot ask for either of two services, so the sessions always ask
 * for a `Backend`. `Agents.layer` provides a placeholder, by which the sessions find the means to start the real backends.
 */
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { type Backend, BackendError } from "../../Backend.ts"
import type { Agent } from "./agent.ts"

/** The options of `Agents.layer`. */
export interface Options {
  /** The agent of a session that is created without one, and of a session for which the journal has none. */
  readonly default?: Agent | undefined
  /**
   * Ends an agent this long after the last runtime of its sessions has ended. By default an agent lasts as long as the Layer,
   * because ending a backend that has its sessions only in memory would lose them.
   */
  readonly idleTime?: Duration.Input | undefined
}

/** All that `Agents.layer` was given. */
export interface Setup extends Options {
  readonly backendFor: (agent: Agent) => Layer.Layer<Backend, unknown>
  /** The services beneath `Agents.layer`. */
  readonly context: Context.Context<never>
}

const setups = new WeakMap<Backend["Service"], Setup>()

const message =
  "Agents.layer has no single backend to call or to decorate. Go through Sessions, or use an attachment's `services`."

/** Makes a backend that refuses every call, and for which `setupOf` gives `setup`. */
export function placeholderFor(setup: Setup): Backend["Service"] {
  const refusal = Effect.fail(new BackendError({ reason: "invalid", message }))
  const refuse = (): Effect.Effect<never, BackendError> => refusal
  const placeholder: Backend["Service"] = {
    connect: refusal,
    create: refuse,
    remove: refuse,
    snapshot: refuse,
    admit: refuse,
    withdraw: refuse,
    interrupt: refuse,
    barrier: refuse,
    answer: refuse,
    inputId: () => {
      throw new Error(message)
    },
  }
  setups.set(placeholder, setup)
  return placeholder
}

/** Gives `undefined` for a real backend. */
export const setupOf = (backend: Backend["Service"]): Setup | undefined => setups.get(backend)
