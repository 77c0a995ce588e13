/** Hands each message of the agent to the link of its session, or else to the clients. */
import { AGENT_METHODS, CLIENT_METHODS, RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type { Clients } from "./clients.ts"
import type { Receiver } from "./connection.ts"
import { type Fields, fieldsOf, stringAt } from "../relay/json.ts"
import type { Link } from "./link.ts"
import { forkCursorOf } from "./recorder.ts"
import { requestKinds } from "./requests.ts"

/** Runs an effect for the SDK. It rejects with the effect's own error. */
export type Run = <A>(effect: Effect.Effect<A, unknown>, options: { readonly signal: AbortSignal }) => Promise<A>

/** Whether only an agent answers this method. A program that echoes its input asks for such methods. */
const isForAgents = (method: string): boolean =>
  Object.values<string>(AGENT_METHODS).includes(method) && !Object.values<string>(CLIENT_METHODS).includes(method)

interface Route {
  readonly link: Link
  readonly isSubagent: boolean
}

/** A notification whose session is not known yet. */
export interface Stray {
  readonly method: string
  readonly params: Fields
}

/** Knows the sessions by the agent's ids. */
export class Router implements Receiver {
  readonly #clients: Clients
  readonly #run: Run
  readonly #routes = new Map<string, Route>()
  /** An agent may speak of a session before its answer has named it, so strays are kept while any is being made. */
  #strays: Array<Stray> = []
  #expecting = 0
  /** True once the agent has announced a cursor at which it can fork. */
  hasSeenCursor = false

  constructor(clients: Clients, run: Run) {
    this.#clients = clients
    this.#run = run
  }

  linkOf(agentSessionId: string): Link | undefined {
    return this.#routes.get(agentSessionId)?.link
  }

  /** Keeps the strays that arrive while the effect runs. */
  expecting<A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.acquireUseRelease(
      Effect.sync(() => this.#expecting++),
      () => effect,
      () => Effect.sync(() => --this.#expecting === 0 && (this.#strays = [])),
    )
  }

  /** The strays of one session so far. */
  straysOf(agentSessionId: string): ReadonlyArray<Stray> {
    return this.#strays.filter(({ params }) => params.sessionId === agentSessionId)
  }

  /** Routes a session's messages to its link, beginning with the strays. */
  add(agentSessionId: string, link: Link): void {
    this.#routes.set(agentSessionId, { link, isSubagent: false })
    for (const { method, params } of this.#strays.splice(0)) this.onNotification(method, params)
  }

  remove(link: Link): void {
    for (const [id, route] of this.#routes) if (route.link === link) this.#routes.delete(id)
  }

  onNotification(method: string, given: unknown): void {
    const params = fieldsOf(given)
    const { sessionId, ...rest } = params
    const route = typeof sessionId === "string" ? this.#routes.get(sessionId) : undefined
    if (route) {
      this.#learnFrom(fieldsOf(params.update), route.link)
      route.link.receive(method, route.isSubagent ? params : rest)
    } else if (sessionId !== undefined && this.#expecting > 0) this.#strays.push({ method, params })
    else if (method !== "session/update") for (const client of this.#clients.all) client.notify(method, given)
  }

  onRequest(method: string, given: unknown, signal: AbortSignal): Promise<unknown> {
    if (isForAgents(method)) return Promise.reject(RequestError.methodNotFound(method))
    const { sessionId, ...rest } = fieldsOf(given)
    const route = typeof sessionId === "string" ? this.#routes.get(sessionId) : undefined
    const kind = requestKinds.get(method)
    if (route && kind) return route.link.ask(kind, route.isSubagent ? fieldsOf(given) : rest, signal)
    const params = route && !route.isSubagent ? { sessionId: route.link.session.id, ...rest } : given
    return this.#run(this.#clients.request(route?.link, method, params), { signal })
  }

  #learnFrom(update: Fields, link: Link): void {
    this.hasSeenCursor ||= forkCursorOf(update) !== undefined
    if (!String(update.sessionUpdate).startsWith("subagent_")) return
    const childId = stringAt(update, "sessionId") ?? stringAt(update, "subagentSessionId")
    if (childId !== undefined && !this.#routes.has(childId)) this.#routes.set(childId, { link, isSubagent: true })
  }
}
