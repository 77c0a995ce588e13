/** Finds the optional services that a host has provided where its sessions cannot use them, or must not. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Port from "../../Backend.ts"
import { Journal } from "../../Journal.ts"
import { Limits } from "../../Limits.ts"
import type { Roster } from "../agents/roster.ts"
import { type Beneath, miswired, notBeneath } from "../wiring.ts"
import { type SharedServices, WhenUnattended } from "./services.ts"

type Key = Context.Key<unknown, unknown>

/** The optional services of a backend that the sessions use. */
const abilities: ReadonlyArray<Key> = [Port.BackendCommands, Port.BackendHistory, Port.BackendWorkspace]

/** This gives `undefined` for a setting that nobody has provided, where `Context.get` would give its default. */
const provided = (context: Context.Context<never>, key: Key): unknown => Context.getOrUndefined(context, key)

/** Fails if a caller of the sessions has a service that the sessions were built without, and would have used. */
export function checkCaller(
  services: SharedServices,
  agents: Roster,
  caller: Context.Context<never>,
): Effect.Effect<void> {
  // Under `Agents.layer` the abilities are those of each agent, and the executor of a command has them in its context.
  const misplaced = [Journal, Limits, WhenUnattended, ...(agents.single ? abilities : [])].find((key) => {
    const service = provided(caller, key)
    // Sessions that were built without a journal provide their own.
    return service !== undefined && service !== services.journal && provided(services.context, key) === undefined
  })
  return misplaced ? miswired(notBeneath(misplaced.key)) : Effect.void
}

/** Fails if sessions that are built inside those of another backend would take one of its services for their own. */
export function checkInside(inner: Beneath, outer: Beneath): Effect.Effect<void> {
  if (provided(inner, Port.Backend) === provided(outer, Port.Backend)) return Effect.void
  const inherited = abilities.find((key) => provided(outer, key) && provided(outer, key) === provided(inner, key))
  if (!inherited) return Effect.void
  return miswired(
    `This backend is built inside another, whose ${inherited.key} it would use as its own. ` +
      "Build it outside the first, for example in a ManagedRuntime of its own.",
  )
}
