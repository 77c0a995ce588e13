/** Follows the messages of both directions, and says which rule the agent has broken. It holds only what is open. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Predicate from "effect/Predicate"
import type { Message } from "./types.ts"

interface Request {
  readonly method: string
  readonly sessionId: string | undefined
  /** Whether the client has since done something that may stop it. */
  stopped: boolean
}

interface Session {
  readonly id: string
  readonly toolCalls: Set<string>
  /** A steer has started a turn, whose end the wire does not show. */
  steered: boolean
}

export const stops: ReadonlySet<string> = new Set(["session/cancel", "session/close", "session/delete"])
const output: ReadonlySet<string> = new Set([
  "agent_message_chunk",
  "agent_thought_chunk",
  "tool_call",
  "tool_call_update",
  "plan",
])

export const field = (value: unknown, key: string): unknown =>
  Predicate.hasProperty(value, key) ? value[key] : undefined

export const sessionIdOf = (value: unknown): string | undefined => {
  const id = field(value, "sessionId")
  return Predicate.isString(id) ? id : undefined
}

const opens = ({ method }: Request): boolean => method === "session/load" || method === "session/resume"
const isPrompt = ({ method }: Request): boolean => method === "session/prompt"
const makeSession = (id: string): Session => ({ id, toolCalls: new Set(), steered: false })

export class Checker {
  readonly #background: boolean
  readonly #requests = new Map<unknown, Request>()
  readonly #asks = new Map<unknown, { readonly method: string; readonly session: Session | undefined }>()
  /** A subagent's id leads to its root's entry. */
  readonly #sessions = new Map<string | undefined, Session>()

  constructor(background: boolean) {
    this.#background = background
  }

  sent({ id, method, params }: Message): void {
    const stop = (requests: ReadonlyArray<Request | undefined>): void => {
      for (const request of requests) if (request) request.stopped = true
    }
    if (method === undefined) {
      // A rejection ends the turn as `cancelled`.
      stop(this.#requestsOf(this.#asks.get(id)?.session?.id))
      return void this.#asks.delete(id)
    }
    const sessionId = sessionIdOf(params)
    if (method === "$/cancel_request") stop([this.#requests.get(field(params, "requestId"))])
    if (stops.has(method)) stop(this.#requestsOf(sessionId))
    if (id !== undefined) this.#requests.set(id, { method, sessionId, stopped: false })
  }

  received(message: Message): string | undefined {
    const { id, method, params } = message
    if (method === undefined) return this.#answered(message)
    if (method === "$/cancel_request") return void this.#asks.delete(field(params, "requestId"))
    const sessionId = sessionIdOf(params)
    if (sessionId === undefined || (id === undefined && method !== "session/update")) return undefined
    const session = this.#find(sessionId)
    if (!session) return `${method} names the session ${sessionId}, which the client does not have open`
    if (id === undefined) return this.#updated(session, params as Acp.SessionNotification)
    this.#asks.set(id, { method, session })
    return undefined
  }

  /** What is wrong if the agent does nothing more. */
  unfinished(): string | undefined {
    for (const [id, { method }] of this.#requests) return `request ${String(id)} (${method}) was never answered`
    for (const session of this.#sessions.values()) {
      const left = this.#leftOpen(session)
      if (left) return `${left} is still open`
    }
    return undefined
  }

  #requestsOf(sessionId: string | undefined): ReadonlyArray<Request> {
    return [...this.#requests.values()].filter((request) => request.sessionId === sessionId)
  }

  #find(sessionId: string): Session | undefined {
    if (!this.#sessions.has(sessionId) && this.#requestsOf(sessionId).some(opens)) {
      this.#sessions.set(sessionId, makeSession(sessionId))
    }
    return this.#sessions.get(sessionId)
  }

  #askOf(session: Session): string | undefined {
    for (const [id, ask] of this.#asks) if (ask.session === session) return `request ${String(id)} (${ask.method})`
    return undefined
  }

  #leftOpen(session: Session): string | undefined {
    for (const toolCall of session.toolCalls) return `the tool call ${toolCall}`
    return this.#askOf(session)
  }

  #updated(session: Session, { sessionId, update }: Acp.SessionNotification): string | undefined {
    if (update.sessionUpdate === "subagent_update") this.#sessions.set(update.sessionId, session)
    if (!output.has(update.sessionUpdate)) return undefined
    const requests = this.#requestsOf(session.id)
    const expected = requests.some((each) => isPrompt(each) || opens(each) || each.method === "_session/steering")
    if (!expected && !session.steered && !this.#background) {
      return `${update.sessionUpdate} came while no prompt was open (set \`background\` if that is meant)`
    }
    if (update.sessionUpdate !== "tool_call" && update.sessionUpdate !== "tool_call_update") return undefined
    const key = `${update.toolCallId} of ${sessionId}`
    const wasOpen = session.toolCalls.delete(key)
    if (update.status !== "completed" && update.status !== "failed") session.toolCalls.add(key)
    if (update.sessionUpdate === "tool_call_update") return wasOpen ? undefined : `the tool call ${key} is not open`
    return wasOpen && !requests.some(opens) ? `the tool call ${key} was announced twice` : undefined
  }

  #answered({ id, result, error }: Message): string | undefined {
    const request = this.#requests.get(id)
    if (!request) return id === null && error ? undefined : `request ${String(id)} was answered twice, or never sent`
    const session = this.#sessions.get(request.sessionId)
    // The answer to a prompt that was queued says nothing about the turn before it.
    const endsTurn = this.#requestsOf(request.sessionId).find(isPrompt) === request
    this.#requests.delete(id)

    if (isPrompt(request) && !this.#background) {
      if (field(result, "stopReason") === "cancelled" && !request.stopped) {
        return `prompt ${String(id)} was answered \`cancelled\`, but nothing that the client sent after it stops it`
      }
      if (!session || !endsTurn) return undefined
      session.steered = false
      const left = this.#leftOpen(session)
      return left && `prompt ${String(id)} was answered while ${left} was open`
    }
    if (error) return undefined
    if (session && field(result, "outcome") === "startedNewTurn") session.steered = true
    const opened = opens(request) ? request.sessionId : sessionIdOf(result)
    if (opened !== undefined && !this.#sessions.has(opened)) this.#sessions.set(opened, makeSession(opened))
    return session && stops.has(request.method) ? this.#released(session) : undefined
  }

  #released(session: Session): string | undefined {
    for (const [id, each] of this.#sessions) if (each === session) this.#sessions.delete(id)
    const ask = this.#askOf(session)
    return ask && `the session ${session.id} was closed while ${ask} was open`
  }
}
