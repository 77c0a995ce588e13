/** Hands each message of the agent to its session, or else to the clients. */
import { AGENT_METHODS, CLIENT_METHODS, RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import { type Clients, takes } from "../clients/connectedClients.ts"
import type { Receiver } from "../process/connection.ts"
import { type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import type { Client } from "@acp-lifetime/acp/SessionSource"
import type { WrappedSession } from "./wrappedSession.ts"
import type { OpenRequest, OpenRequests } from "../process/origin.ts"
import { forkCursorOf } from "../turns/recorder.ts"
import { type RequestKind, requestKinds } from "../turns/requests.ts"

/** Runs an effect for the SDK. It rejects with the effect's own error. */
export type Run = <A>(effect: Effect.Effect<A, unknown>, options?: { readonly signal: AbortSignal }) => Promise<A>

/** Whether only an agent answers this method. A program that echoes its input asks for such methods. */
const isForAgents = (method: string): boolean =>
  Object.values<string>(AGENT_METHODS).includes(method) && !Object.values<string>(CLIENT_METHODS).includes(method)

interface Route {
  readonly wrapped: WrappedSession
  readonly isSubagent: boolean
}

/** A notification whose session is not known yet. */
export interface Stray {
  readonly method: string
  readonly params: Fields
}

/** Who has been asked to open a URL, and in which session, if in any. */
interface UrlQuestion {
  readonly readers: () => ReadonlyArray<Client>
  readonly wrapped: WrappedSession | undefined
}

/** Knows the sessions by the agent's ids. */
export class Router implements Receiver {
  readonly #clients: Clients
  readonly #run: Run
  readonly #routes = new Map<string, Route>()
  /**
   * An agent may send updates for a new session before the answer that gives the session's id. Such notifications are
   * kept here while any session is being created.
   */
  #strays: Array<Stray> = []
  #expecting = 0
  /** The questions that ask to open a URL, by their ids, until the agent reports them complete. */
  readonly #urlQuestions = new Map<unknown, UrlQuestion>()
  /** True once the agent has reported a cursor at which it can fork. */
  hasSeenCursor = false

  constructor(clients: Clients, run: Run) {
    this.#clients = clients
    this.#run = run
  }

  wrappedOf(agentSessionId: string): WrappedSession | undefined {
    return this.#routes.get(agentSessionId)?.wrapped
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

  /** Routes the messages with this id to the session, beginning with the strays. */
  add(agentSessionId: string, wrapped: WrappedSession): void {
    this.#routes.set(agentSessionId, { wrapped, isSubagent: false })
    for (const { method, params } of this.#strays.splice(0)) this.onNotification(method, params)
  }

  remove(wrapped: WrappedSession): void {
    for (const [id, route] of this.#routes) if (route.wrapped === wrapped) this.#routes.delete(id)
  }

  onNotification(method: string, given: unknown): void {
    const params = fieldsOf(given)
    const { sessionId, ...rest } = params
    const route = typeof sessionId === "string" ? this.#routes.get(sessionId) : undefined
    if (route) {
      this.#learnFrom(fieldsOf(params.update), route.wrapped)
      route.wrapped.receive(method, route.isSubagent ? params : rest)
    } else if (sessionId !== undefined && this.#expecting > 0) this.#strays.push({ method, params })
    else if (method !== "session/update") {
      // The end of a question names no session, but it must not overtake the question or the updates before it.
      const question = method === "elicitation/complete" ? this.#urlQuestions.get(params.elicitationId) : undefined
      for (const client of question?.readers() ?? this.#clients.all) {
        if (takes(client, method))
          this.#run(this.#clients.notify(client, question?.wrapped, method, given)).catch(constVoid)
      }
    }
    if (method === "elicitation/complete") this.#urlQuestions.delete(params.elicitationId)
  }

  onRequest(method: string, given: unknown, signal: AbortSignal, open: OpenRequests): Promise<unknown> {
    if (isForAgents(method)) return Promise.reject(RequestError.methodNotFound(method))
    const { sessionId, ...rest } = fieldsOf(given)
    const route = typeof sessionId === "string" ? this.#routes.get(sessionId) : undefined
    const wrapped = route?.wrapped
    const kind = requestKinds.get(method)
    if (wrapped && kind) {
      this.#noteUrlQuestion(rest, { readers: () => this.#clients.of(wrapped.session.id), wrapped })
      return wrapped.ask(kind, route.isSubagent ? fieldsOf(given) : rest, signal)
    }
    if (kind && method === "elicitation/create" && rest.requestId !== undefined) {
      return this.#askDuring(open.get(rest.requestId), kind, rest, signal)
    }
    const params = wrapped && !route.isSubagent ? { sessionId: wrapped.session.id, ...rest } : given
    const request =
      method === "mcp/message"
        ? this.#askMcpServer(wrapped, fieldsOf(params))
        : this.#clients.request(() => this.#candidates(wrapped, open), wrapped, method, params)
    return this.#run(request, { signal })
  }

  /** The session for which a request was sent to the agent, by the id that clients know. */
  #sessionFor({ origin, agentSessionId }: OpenRequest): string | undefined {
    return origin.opening ?? (agentSessionId === undefined ? undefined : this.wrappedOf(agentSessionId)?.session.id)
  }

  /** The clients that may get a request. If it names no session, the agent's latest open request is taken for its cause. */
  #candidates(wrapped: WrappedSession | undefined, open: OpenRequests): ReadonlyArray<Client> {
    const joined = wrapped ? this.#clients.of(wrapped.session.id) : []
    if (joined.length > 0 || wrapped?.session.isRunning) return joined
    // A session that has no client and no cycle is being opened, for a client that has yet to join it.
    for (const request of [...open.values()].toReversed()) {
      const caller = request.origin.caller()
      const sessionId = this.#sessionFor(request)
      if (wrapped && sessionId !== undefined && sessionId !== wrapped.session.id) continue
      if (caller) return [caller.client]
      if (!wrapped && sessionId !== undefined) return this.#clients.of(sessionId)
    }
    return this.#clients.all
  }

  /**
   * Handles a question that names a request to the agent. The client that waits for that request is asked, under the client's
   * own id for the request. If the request serves a session instead, as a prompt does, the question becomes that session's.
   */
  #askDuring(cause: OpenRequest | undefined, kind: RequestKind, params: Fields, signal: AbortSignal): Promise<unknown> {
    const { requestId: _, ...question } = params
    const caller = cause?.origin.caller()
    const sessionId = cause && this.#sessionFor(cause)
    const wrapped = cause?.agentSessionId === undefined ? undefined : this.wrappedOf(cause.agentSessionId)
    const ask = (readers: () => ReadonlyArray<Client>, scope: Fields): Promise<unknown> => {
      this.#noteUrlQuestion(question, { readers, wrapped })
      return this.#run(this.#clients.request(readers, wrapped, "elicitation/create", { ...question, ...scope }), {
        signal,
      })
    }
    if (caller?.requestId !== undefined) return ask(() => [caller.client], { requestId: caller.requestId })
    if (sessionId === undefined) return Promise.resolve(kind.cancelled)
    const readers = (): ReadonlyArray<Client> => this.#clients.of(sessionId)
    // With no work under way, the session would start a cycle, and that cycle would wait for the request that has
    // caused this question.
    if (!wrapped?.work) return ask(readers, { sessionId })
    this.#noteUrlQuestion(question, { readers, wrapped })
    return wrapped.ask(kind, question, signal)
  }

  #noteUrlQuestion({ elicitationId }: Fields, question: UrlQuestion): void {
    if (elicitationId !== undefined) this.#urlQuestions.set(elicitationId, question)
  }

  #askMcpServer(wrapped: WrappedSession | undefined, params: Fields): Effect.Effect<unknown, RequestError> {
    const server = this.#clients.mcpServers.find(params.serverId)
    if (!server)
      return Effect.fail(RequestError.invalidParams({ field: "serverId" }, "no editor provides this MCP server"))
    const { client, serverId, name } = server
    if (!client)
      return Effect.fail(new RequestError(-32603, `The editor that provides the MCP server "${name}" has gone.`))
    return this.#clients.ask(client, wrapped, "mcp/message", { ...params, serverId })
  }

  #learnFrom(update: Fields, wrapped: WrappedSession): void {
    this.hasSeenCursor ||= forkCursorOf(update) !== undefined
    if (!String(update.sessionUpdate).startsWith("subagent_")) return
    const childId = stringAt(update, "sessionId") ?? stringAt(update, "subagentSessionId")
    if (childId !== undefined && !this.#routes.has(childId)) this.#routes.set(childId, { wrapped, isSubagent: true })
  }
}
