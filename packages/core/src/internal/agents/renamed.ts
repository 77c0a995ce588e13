/** An agent's services for a session that the agent knows by another id. See `owners.ts` for when that happens. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { Backend, BackendBackground } from "../../Backend.ts"
import type { SessionEvents } from "../../SessionEvents.ts"
import type { Item, Replayed } from "../events/items.ts"
import { type AgentServices, agentServices, portKeys } from "./agent.ts"

/** The fields in which the port's values name a session. `id` is that of a `SessionInfo`. */
const idFields = ["id", "sessionId", "parentId"]

/** Makes a function that replaces one session id with another, in the id itself or in the fields of an object. */
const replacing =
  (from: string, to: string) =>
  <A>(value: A): A => {
    if (value === from) return to as A
    const fields = idFields.filter((field) => Predicate.hasProperty(value, field) && value[field] === from)
    return fields.length === 0 ? value : { ...value, ...Record.fromIterableWith(fields, (field) => [field, to]) }
  }

/** Every call of the port that concerns a session names it in its first argument. */
const withFirstArgument = (service: unknown, change: (argument: unknown) => unknown): unknown =>
  Record.map(service as Record<string, unknown>, (member) =>
    Predicate.isFunction(member)
      ? (first: unknown, ...rest: Array<unknown>) => member.call(service, change(first), ...rest)
      : member,
  )

/** Gives services that take and report `sessionId` wherever the agent has `idInAgent`. */
export function renamed(services: AgentServices, sessionId: string, idInAgent: string): AgentServices {
  const toAgent = replacing(sessionId, idInAgent)
  const fromAgent = replacing(idInAgent, sessionId)

  let port = services.provided
  for (const key of portKeys) {
    const service = Context.getOrUndefined(port, key)
    if (service) port = Context.add(port, key, withFirstArgument(service, toAgent))
  }
  const backend = Context.get(port, Backend)
  port = Context.add(port, Backend, {
    ...backend,
    snapshot: (...args) =>
      Effect.map(backend.snapshot(...args), (snapshot) => ({
        ...snapshot,
        session: fromAgent(snapshot.session),
        events: snapshot.events.map(fromAgent),
      })),
  })
  const background = Context.getOrUndefined(port, BackendBackground)
  if (background) {
    port = Context.add(port, BackendBackground, {
      ...background,
      shells: (session) =>
        Effect.map(background.shells(session), (shells) =>
          shells.map((shell) => ({
            ...shell,
            sessionId: fromAgent(shell.sessionId),
            subagents: shell.subagents?.map(fromAgent),
          })),
        ),
    })
  }

  const inReplay = (replayed: Replayed): Replayed => ({ ...replayed, events: replayed.events.map(fromAgent) })
  const inItem = (item: Item): Item => (item._tag === "Replayed" ? inReplay(item) : fromAgent(item))
  const events: SessionEvents["Service"] = {
    subscribe: (id, options) =>
      Effect.map(services.events.subscribe(toAgent(id), options), (subscription) => ({
        ...subscription,
        snapshot: { ...subscription.snapshot, session: fromAgent(subscription.snapshot.session) },
        replayed: inReplay(subscription.replayed),
        listen: (listener) => subscription.listen((items) => listener(items.map(inItem))),
      })),
  }
  return agentServices(services.choice, port, events)
}
