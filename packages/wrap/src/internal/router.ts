/** Hands each message of the agent to the link of its session, or else to the clients. */
import { AGENT_METHODS, CLIENT_METHODS, RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type { Clients } from "./clients.ts"
import type { Receiver } from "./connection.ts"
import { type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import type { Client } from "@acp-lifetime/acp/internal/relay/port"
import type { Link } from "./link.ts"
import type { OpenRequest, OpenRequests } from "./origin.ts"
import { forkCursorOf } from "./recorder.ts"
import { type RequestKind, requestKinds } from "./requests.ts"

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
  /** The clients that have been asked to open a URL, by the question's id, until the agent reports it complete. */
  readonly #urlReaders = new Map<unknown, () => ReadonlyArray<Client>>()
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
    else if (method !== "session/update") {
      const readers = method === "elicitation/complete" ? this.#urlReaders.get(params.elicitationId) : undefined
      for (const client of readers?.() ?? this.#clients.all) if (client.takes(method)) client.notify(method, given)
    }
    if (method === "elicitation/complete") this.#urlReaders.delete(params.elicitationId)
  }

  onRequest(method: string, given: unknown, signal: AbortSignal, open: OpenRequests): Promise<unknown> {
    if (isForAgents(method)) return Promise.reject(RequestError.methodNotFound(method))
    const { sessionId, ...rest } = fieldsOf(given)
    const route = typeof sessionId === "string" ? this.#routes.get(sessionId) : undefined
    const link = route?.link
    const kind = requestKinds.get(method)
    if (link && kind) {
      this.#noteUrlReaders(rest, () => this.#clients.of(link.session.id))
      return link.ask(kind, route.isSubagent ? fieldsOf(given) : rest, signal)
    }
    if (kind && method === "elicitation/create" && rest.requestId !== undefined) {
      return this.#askDuring(open.get(rest.requestId), kind, rest, signal)
    }
    const params = link && !route.isSubagent ? { sessionId: link.session.id, ...rest } : given
    const request =
      method === "mcp/message"
        ? this.#askMcpServer(link, fieldsOf(params))
        : this.#clients.request(() => this.#candidates(link, open), link, method, params)
    return this.#run(request, { signal })
  }

  /** The session for which a request was sent to the agent, by the id that clients know. */
  #sessionFor({ origin, agentSessionId }: OpenRequest): string | undefined {
    return origin.opening ?? (agentSessionId === undefined ? undefined : this.linkOf(agentSessionId)?.session.id)
  }

  /** The clients that may get a request. If it names no session, the agent's latest open request is taken for its cause. */
  #candidates(link: Link | undefined, open: OpenRequests): ReadonlyArray<Client> {
    const joined = link ? this.#clients.of(link.session.id) : []
    if (joined.length > 0 || link?.session.isRunning) return joined
    // A session that has no client and no cycle is being opened, for a client that has yet to join it.
    for (const request of [...open.values()].toReversed()) {
      const caller = request.origin.caller()
      const sessionId = this.#sessionFor(request)
      if (link && sessionId !== undefined && sessionId !== link.session.id) continue
      if (caller) return [caller.client]
      if (!link && sessionId !== undefined) return this.#clients.of(sessionId)
    }
    return this.#clients.all
  }

  /**
   * Takes a question that names one of our requests. The client that waits for that request is asked, under its own id for
   * it. If the request serves a session instead, as a prompt does, the question becomes that session's.
   */
  #askDuring(cause: OpenRequest | undefined, kind: RequestKind, params: Fields, signal: AbortSignal): Promise<unknown> {
    const { requestId: _, ...question } = params
    const caller = cause?.origin.caller()
    const sessionId = cause && this.#sessionFor(cause)
    const link = cause?.agentSessionId === undefined ? undefined : this.linkOf(cause.agentSessionId)
    const ask = (readers: () => ReadonlyArray<Client>, scope: Fields): Promise<unknown> => {
      this.#noteUrlReaders(question, readers)
      return this.#run(this.#clients.request(readers, link, "elicitation/create", { ...question, ...scope }), {
        signal,
      })
    }
    if (caller?.requestId !== undefined) return ask(() => [caller.client], { requestId: caller.requestId })
    if (sessionId === undefined) return Promise.resolve(kind.cancelled)
    const readers = (): ReadonlyArray<Client> => this.#clients.of(sessionId)
    // With no step under way, the link would start a cycle, which would wait for the very request that asks.
    if (!link?.work) return ask(readers, { sessionId })
    this.#noteUrlReaders(question, readers)
    return link.ask(kind, question, signal)
  }

  #noteUrlReaders({ elicitationId }: Fields, readers: () => ReadonlyArray<Client>): void {
    if (elicitationId !== undefined) this.#urlReaders.set(elicitationId, readers)
  }

  #askMcpServer(link: Link | undefined, params: Fields): Effect.Effect<unknown, RequestError> {
    const server = this.#clients.mcpServers.find(params.serverId)
    if (!server)
      return Effect.fail(RequestError.invalidParams({ field: "serverId" }, "no editor provides this MCP server"))
    const { client, serverId, name } = server
    if (!client)
      return Effect.fail(new RequestError(-32603, `The editor that provides the MCP server "${name}" has gone.`))
    return this.#clients.ask(client, link, "mcp/message", { ...params, serverId })
  }

  #learnFrom(update: Fields, link: Link): void {
    this.hasSeenCursor ||= forkCursorOf(update) !== undefined
    if (!String(update.sessionUpdate).startsWith("subagent_")) return
    const childId = stringAt(update, "sessionId") ?? stringAt(update, "subagentSessionId")
    if (childId !== undefined && !this.#routes.has(childId)) this.#routes.set(childId, { link, isSubagent: true })
  }
}
