/** Starts an agent at its first use, shares it among its users, and ends it when it has been unused for the idle time. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RcMap from "effect/RcMap"
import * as Scope from "effect/Scope"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { BackendError } from "../../Backend.ts"
import { Limits } from "../../Limits.ts"
import * as SessionEvents from "../../SessionEvents.ts"
import { within } from "../calls.ts"
import { type Agent, type AgentServices, agentServices, keyOf, portKeys } from "./agent.ts"
import type { Setup } from "./placeholder.ts"

/** Gives an agent's services, and keeps the agent running until the scope closes. */
export type Launch = (agent: Agent) => Effect.Effect<AgentServices, BackendError, Scope.Scope>

function asBackendError(cause: Cause.Cause<unknown>): BackendError {
  const error = Cause.squash(cause)
  return error instanceof BackendError ? error : new BackendError({ reason: "unavailable", message: messageOf(error) })
}

/** The call that needed the agent was never made, so its result is not `uncertain`. A command's arguments are left out. */
function notStarted(agent: Agent, { reason, message }: BackendError): BackendError {
  const name = typeof agent === "string" ? agent : (agent[0] ?? "")
  return new BackendError({
    reason: reason === "uncertain" ? "unavailable" : reason,
    message: `The agent "${name}" could not be started. ${message}`,
  })
}

/** Makes a `Launch` for which no agent runs yet. When the scope closes, all its agents end. */
export const makeLaunch = Effect.fnUntraced(function* (setup: Setup): Effect.fn.Return<Launch, never, Scope.Scope> {
  const layerScope = yield* Effect.scope
  const limits = yield* Limits
  // An agent gets the settings of the sessions, nothing from the caller that happens to start it, and no other backend.
  const provided = Context.merge(yield* Effect.context(), setup.context)
  const beneath = Context.add(Context.omit(...portKeys)(provided), Limits, limits)

  const build = Effect.fnUntraced(function* (agent: Agent) {
    const built = yield* Layer.build(Layer.fresh(setup.backendFor(agent)))
    const events =
      Context.getOrUndefined(built, SessionEvents.SessionEvents) ??
      Context.get(
        yield* Effect.provideContext(Layer.build(Layer.fresh(SessionEvents.layer)), built),
        SessionEvents.SessionEvents,
      )
    return agentServices(agent, built, events)
  })

  const start = (key: string): Effect.Effect<AgentServices, BackendError, Scope.Scope> => {
    const agent: Agent = JSON.parse(key)
    return build(agent).pipe(
      Effect.catchCause((cause) => Effect.fail(asBackendError(cause))),
      within(limits.callDeadline, "become ready"),
      Effect.mapError((error) => notStarted(agent, error)),
      // The map would keep the failure for the idle time. Another fiber removes it, because that may interrupt this one.
      Effect.tapError(() => Effect.forkIn(RcMap.invalidate(running, key), layerScope, { startImmediately: true })),
      Effect.updateContext((own: Context.Context<Scope.Scope>) =>
        Context.add(beneath, Scope.Scope, Context.get(own, Scope.Scope)),
      ),
    )
  }

  const running: RcMap.RcMap<string, AgentServices, BackendError> = yield* RcMap.make({
    lookup: start,
    idleTimeToLive: setup.idleTime ?? Infinity,
  })
  return (agent) => RcMap.get(running, keyOf(agent))
})
