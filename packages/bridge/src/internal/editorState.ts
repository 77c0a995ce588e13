/** What a new connection has to be told in order to take the place of a lost one. */
import { format, isRequest, type Message, type Params, type Request } from "./messages.ts"

/** Sending one of these again does no harm. A prompt is among them because of its message id. */
const repeatable = new Set([
  "initialize",
  "authenticate",
  "auth/login",
  "auth/logout",
  "session/new",
  "session/list",
  "session/resume",
  "session/prompt",
  "session/close",
  "session/delete",
  "session/set_config_option",
  "session/set_mode",
  "session/set_model",
  "providers/set",
  "providers/disable",
])
const opening = new Set(["session/new", "session/load", "session/resume", "session/fork"])
const closing = new Set(["session/close", "session/delete"])

const loggingIn = new Set(["authenticate", "auth/login"])
const loggingOut = new Set(["logout", "auth/logout"])
const choosingProvider = new Set(["providers/set", "providers/disable"])

const messageIdKey = "acp-lifetime/messageId"
const repeatedKey = "acp-lifetime/repeated"

const withMeta = <M extends Message>(message: M, meta: object): M => ({
  ...message,
  params: { ...message.params, _meta: { ...meta, ...message.params?._meta } },
})

/** A replay that was cut short would reach the editor twice. */
const isRepeatable = ({ method, params }: Request): boolean => repeatable.has(method) && !params?.replayFrom

const isPrompt = (message: Message): message is Request => isRequest(message) && message.method === "session/prompt"

/** Whether `cancel` is a notification that stops `prompt`. */
const stops = (cancel: Message, prompt: Request): boolean =>
  cancel.method === "session/cancel"
    ? cancel.params?.sessionId === prompt.params?.sessionId
    : cancel.method === "$/cancel_request" && cancel.params?.requestId === prompt.id

export class EditorState {
  /** The parameters of the editor's `initialize`, once a host has accepted them. */
  initialize: Params | undefined
  /** Whether the host has answered that `initialize` with ACP v2. */
  speaksV2 = false
  /** The parameters that resume each open session. */
  readonly sessions: Map<string, Params> = new Map()
  /** The latest accepted request about the login and about each provider. A host never stores these, as they hold secrets. */
  readonly #access = new Map<string, Request>()
  /** The editor's open requests, and the Cancels that came after an open prompt, in their order. */
  #outstanding: Array<Message> = []
  // An id only has to differ from the others of its session. `node:crypto` would add to every start.
  readonly #messageIdPrefix = `${Date.now().toString(36)}${Math.random().toString(36).slice(2)}-`
  #prompts = 0

  /** Takes note of a request or notification that goes to the host, and returns what to send in its place, if anything. */
  sent(message: Message): string | undefined {
    if (isPrompt(message)) {
      const prompt = withMeta(message, { [messageIdKey]: this.#messageIdPrefix + this.#prompts++ })
      this.#outstanding.push(prompt)
      return format(prompt)
    }
    if (isRequest(message) || this.#stopsAPrompt(message, this.#outstanding)) this.#outstanding.push(message)
    return undefined
  }

  /** Takes note of the host's response. Returns the session that it has opened, if any. */
  answered({ id, result, error }: Message): string | undefined {
    const request = this.#outstanding.filter(isRequest).find((each) => each.id === id)
    if (!request) return undefined
    this.#keep((each) => each !== request)
    if (error) return undefined
    const { method, params } = request
    const sessionId = result?.sessionId ?? params?.sessionId
    if (method === "initialize") [this.initialize, this.speaksV2] = [params ?? {}, result?.protocolVersion === 2]
    this.#noteAccess(request)
    if (sessionId === undefined) return undefined
    if (closing.has(method)) this.sessions.delete(sessionId)
    if (!opening.has(method)) return undefined
    const { cwd, mcpServers, additionalDirectories } = params ?? {}
    this.sessions.set(sessionId, { sessionId, cwd, mcpServers, additionalDirectories })
    return sessionId
  }

  /** Gives up the open requests that cannot be sent again, or else all of them, and returns them. */
  abandon(which: "unrepeatable" | "all"): ReadonlyArray<Request> {
    const lost = this.#outstanding.filter(isRequest).filter((request) => which === "all" || !isRepeatable(request))
    this.#keep((each) => !(isRequest(each) && lost.includes(each)))
    return lost
  }

  /** The messages to send again, of the sessions that `matches` picks. */
  repeats(matches: (sessionId: string | undefined) => boolean): ReadonlyArray<string> {
    return this.#outstanding
      .filter(({ params }) => matches(params?.sessionId))
      .map((each) => format(isPrompt(each) ? withMeta(each, { [repeatedKey]: true }) : each))
  }

  /** The requests that give a new host the editor's login and providers, in their order. */
  accessRequests(): ReadonlyArray<Request> {
    return Array.from(this.#access.values(), (request) => withMeta(request, { [repeatedKey]: true }))
  }

  #noteAccess(request: Request): void {
    const { method, params } = request
    const isAboutProvider = choosingProvider.has(method)
    if (!isAboutProvider && !loggingIn.has(method) && !loggingOut.has(method)) return
    const subject = isAboutProvider ? `provider ${String(params?.providerId)}` : "login"
    this.#access.delete(subject)
    if (!loggingOut.has(method)) this.#access.set(subject, request)
  }

  #stopsAPrompt(cancel: Message, earlier: ReadonlyArray<Message>): boolean {
    return earlier.some((each) => isPrompt(each) && stops(cancel, each))
  }

  /** A Cancel goes with the last prompt that it stops. Sent again later, it would stop work that it never meant. */
  #keep(predicate: (message: Message) => boolean): void {
    this.#outstanding = this.#outstanding
      .filter(predicate)
      .filter((each, index, all) => isRequest(each) || this.#stopsAPrompt(each, all.slice(0, index)))
  }
}
