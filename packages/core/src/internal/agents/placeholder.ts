/**
 * How `Agents.layer` reaches the sessions. A Layer's type cannot ask for either of two services, so the sessions always ask
 * for a `Backend`. `Agents.layer` provides a placeholder, by which the sessions find the means to start the real backends.
 */
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { type Backend, BackendError } from "../../Backend.ts"
import type { Chooser } from "./chooser.ts"

/** How the sessions start their agents. */
export interface Setup {
  readonly chooser: Chooser
  /** How long an unused agent is kept. By default it lasts as long as the sessions. */
  readonly idleTime?: Duration.Input | undefined
  /** The services in which each choice's Layer is built. */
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
