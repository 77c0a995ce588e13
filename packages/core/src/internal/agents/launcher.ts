/** Starts an agent at its first use, shares it among its users, and ends it when it has been unused for the idle time. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RcMap from "effect/RcMap"
import * as Scope from "effect/Scope"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { Backend, BackendError } from "../../Backend.ts"
import { Limits } from "../../Limits.ts"
import * as SessionEvents from "../../SessionEvents.ts"
import { within } from "../calls.ts"
import {
  type Agent,
  type AgentServices,
  agentServices,
  type Choice,
  CurrentChoice,
  keyOfChoice,
  portKeys,
} from "./agent.ts"
import type { Setup } from "./placeholder.ts"

/** Gives an agent's services, and keeps the agent running until the scope closes. */
export type Start = (choice: Choice) => Effect.Effect<AgentServices, BackendError, Scope.Scope>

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

/** Makes a `Start` for which no agent runs yet. When the scope closes, all its agents end. */
export const makeStart = Effect.fnUntraced(function* (
  setup: Setup,
  onRemoved: (choice: Choice, idInAgent: string) => Effect.Effect<void>,
): Effect.fn.Return<Start, never, Scope.Scope> {
  const layerScope = yield* Effect.scope
  const limits = yield* Limits
  // An agent gets the settings of the sessions, nothing from the caller that happens to start it, and no other backend.
  const provided = Context.merge(yield* Effect.context(), setup.context)
  const beneath = Context.add(Context.omit(...portKeys)(provided), Limits, limits)

  const build = Effect.fnUntraced(function* (choice: Choice) {
    const built = yield* Layer.build(Layer.fresh(choice.layer))
    const events =
      Context.getOrUndefined(built, SessionEvents.SessionEvents) ??
      Context.get(
        yield* Effect.provideContext(Layer.build(Layer.fresh(SessionEvents.layer)), built),
        SessionEvents.SessionEvents,
      )
    const backend = Context.get(built, Backend)
    const remove: typeof backend.remove = (id) => Effect.andThen(backend.remove(id), onRemoved(choice, id))
    return agentServices(choice, Context.add(built, Backend, { ...backend, remove }), events)
  })

  /** Another fiber removes the agent, so that nobody waits for its end, and so that it cannot interrupt the caller. */
  const end = (key: string): Effect.Effect<unknown> =>
    Effect.forkIn(RcMap.invalidate(running, key), layerScope, { startImmediately: true })

  /** The agents that have been started and have not ended, by key. */
  const started = new Map<string, { readonly id: string; isOutdated: boolean }>()
  const users = new Map<string, number>()

  const endIfReplaced = (key: string): Effect.Effect<unknown> =>
    Effect.suspend(() => (started.get(key)?.isOutdated && !users.has(key) ? end(key) : Effect.void))

  const replaceEarlier = Effect.fnUntraced(function* (key: string, id: string) {
    const earlier = [...started].filter(([other, agent]) => other !== key && agent.id === id)
    const agent = { id, isOutdated: false }
    started.set(key, agent)
    yield* Effect.addFinalizer(() => Effect.sync(() => started.get(key) === agent && started.delete(key)))
    for (const [other, each] of earlier) {
      each.isOutdated = true
      yield* endIfReplaced(other)
    }
  })

  const start = (key: string, choice: Choice): Effect.Effect<AgentServices, BackendError, Scope.Scope> =>
    Effect.andThen(replaceEarlier(key, choice.id), build(choice)).pipe(
      Effect.catchCause((cause) => Effect.fail(asBackendError(cause))),
      within(limits.callDeadline, "become ready"),
      Effect.mapError((error) => notStarted(choice.agent, error)),
      // The map would keep the failure for the idle time.
      Effect.tapError(() => end(key)),
      Effect.updateContext((own: Context.Context<Scope.Scope>) =>
        Context.add(beneath, Scope.Scope, Context.get(own, Scope.Scope)),
      ),
    )

  const running: RcMap.RcMap<string, AgentServices, BackendError> = yield* RcMap.make({
    // The lookup runs in the context of the caller that starts the agent.
    lookup: (key: string) => CurrentChoice.use((choice) => start(key, choice!)),
    idleTimeToLive: setup.idleTime ?? Infinity,
  })

  const count = (key: string, change: number): Effect.Effect<void> =>
    Effect.sync(() => {
      const total = (users.get(key) ?? 0) + change
      if (total === 0) users.delete(key)
      else users.set(key, total)
    })

  return (choice) => {
    const key = keyOfChoice(choice)
    return Effect.acquireRelease(count(key, 1), () => Effect.andThen(count(key, -1), endIfReplaced(key))).pipe(
      Effect.andThen(Effect.provideService(RcMap.get(running, key), CurrentChoice, choice)),
    )
  }
})
