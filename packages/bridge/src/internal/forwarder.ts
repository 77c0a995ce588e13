/** Forwards messages between one editor and a series of connections, so that the editor sees a single connection. */
import { Buffer } from "node:buffer"
import type { Connect, Connection, Ending } from "./connection.ts"
import { EditorState } from "./editorState.ts"
import { ActiveSessions } from "./activeSessions.ts"
import { HostRequests } from "./hostRequests.ts"
import {
  errorResponse,
  format,
  type Id,
  isRequest,
  type Message,
  type Params,
  parse,
  sessionUpdate,
} from "./messages.ts"
import { type StopKeeper, UnconfirmedStops } from "./unconfirmedStops.ts"

type State =
  | { readonly _tag: "Down" }
  /** The editor's lines wait in `held` until the connection is open and its sessions have been resumed. */
  | { readonly _tag: "Connecting"; readonly held: Array<string>; connection?: Connection }
  | { readonly _tag: "Up"; readonly connection: Connection }

const maxLineBytes = 32 * 1024 * 1024
/** Limits reconnecting, so that a message which crashes the host is not sent to one new host after another. */
const reconnectsPerMinute = 5

/** Nearly all of a host's lines begin like this. In v1 the bridge needs nothing of them, and so does not parse them. */
const startOfUpdate = '{"jsonrpc":"2.0","method":"session/update",'

const resumedRemark = "The connection to the host was lost, and is back. Reopen this thread if anything is missing."
const notResumedRemark = "The connection to the host was lost, and this thread could not be opened again."
const promptIsKept =
  "If the host had queued this prompt, it is kept, and runs when the session goes on. Cancel in this thread to drop it."
const otherVersion = "The host now speaks another version of ACP. Start the agent again from your editor."

const cancelledSession = ({ method, params }: Message): string | undefined =>
  method === "session/cancel" && typeof params?.sessionId === "string" ? params.sessionId : undefined

/** The bridge's state: the current connection, and what is needed to restore the editor's sessions on the next one. */
export class Forwarder {
  readonly #connect: Connect
  readonly #write: (line: string) => void
  readonly #log: (line: string) => void
  readonly #editor = new EditorState()
  readonly #active = new ActiveSessions()
  readonly #hostRequests = new HostRequests()
  readonly #stops: UnconfirmedStops
  /** The requests that the bridge has made itself, by id. */
  readonly #own = new Map<Id | undefined, { resolve(response: Message): void; reject(error: Error): void }>()
  #state: State = { _tag: "Down" }
  #connecting: Promise<void> = Promise.resolve()
  #reconnectTimes: ReadonlyArray<number> = []
  #ownCount = 0
  #isClosing = false
  #mayHaveMissedUpdates = false
  /** Why the latest attempt to connect failed. A successful attempt clears it. */
  failure: string | undefined

  constructor(connect: Connect, write: (line: string) => void, log: (line: string) => void, stops?: StopKeeper) {
    this.#stops = new UnconfirmedStops(stops)
    this.#connect = connect
    this.#write = write
    this.#log = log
  }

  get connection(): Connection | undefined {
    return this.#state._tag === "Down" ? undefined : this.#state.connection
  }

  /** Starts to connect. `held` are the editor's lines that have not been sent to any host. */
  connect(held: Array<string> = []): void {
    const state: State = { _tag: "Connecting", held }
    this.#state = state
    this.#connecting = this.#open(state).catch((error: Error) => {
      if (this.#state !== state) return
      void state.connection?.close()
      if (error.message !== this.failure) this.#log(error.message)
      this.failure = error.message
      this.#giveUp(held, error.message)
    })
  }

  fromEditor(line: string): void {
    const message = parse(line)
    const cancelled = cancelledSession(message)
    if (cancelled !== undefined && this.#editor.sessions.has(cancelled)) this.#stops.add(cancelled)
    this.#forward(line, message)
  }

  #forward(line: string, message: Message): void {
    if (this.#state._tag === "Connecting") return void this.#state.held.push(line)
    const isResponse = message.method === undefined && message.id !== undefined
    if (this.#state._tag === "Down") {
      // A response or a cancellation belongs to the closed connection. Connecting for it would restart a host that the
      // user has just ended.
      return isResponse || message.method === "$/cancel_request" ? undefined : this.connect([line])
    }
    const sent = isResponse ? this.#hostRequests.answer(message) : (this.#editor.sent(message) ?? line)
    if (sent === undefined) return
    const bytes = Buffer.byteLength(sent)
    if (bytes <= maxLineBytes) {
      this.#state.connection.send(sent)
      return this.#confirmStop(this.#state.connection, cancelledSession(message))
    }
    // The bridge refuses the message itself, because the host would close a WebSocket that carried it.
    const text = `The message has ${bytes} bytes, and the limit is ${maxLineBytes}. Send less at once.`
    const error = { code: -32602, message: text, data: { reason: "too-large" } }
    if (isResponse) this.#state.connection.send(format({ id: parse(sent).id ?? null, error }))
    else this.#fromHost(format({ id: message.id ?? null, error }))
  }

  /** Sends the editor's remaining lines, and ends the connection. */
  async close(): Promise<void> {
    this.#isClosing = true
    await this.#connecting
    await this.connection?.close()
  }

  async #open(state: Extract<State, { _tag: "Connecting" }>): Promise<void> {
    const isCurrent = (): boolean =>
      this.#state === state || (!!state.connection && this.connection === state.connection)
    const connection = await this.#connect({
      onMessage: (line) => isCurrent() && this.#fromHost(line),
      onEnd: (ending) => isCurrent() && this.#lost(ending),
    })
    if (!isCurrent()) return connection.close()
    state.connection = connection
    const resumed = await this.#restore(connection)
    if (!isCurrent()) return
    this.failure = undefined
    this.#state = { _tag: "Up", connection }
    for (const line of this.#editor.repeats((sessionId) => !resumed.has(sessionId))) connection.send(line)
    for (const line of state.held) this.#forward(line, parse(line))
  }

  /** A Cancel has no answer. A host reads its messages in order, so the answer to a later request confirms it. */
  #confirmStop(connection: Connection, sessionId: string | undefined): void {
    if (sessionId === undefined || !this.#stops.has(sessionId)) return
    this.#stops.confirmBy(sessionId, this.#request(connection, "_acp-lifetime/ping", {}))
  }

  /**
   * Repeats `initialize` and the logins on a new connection, and resumes the editor's sessions. Returns those that were
   * resumed.
   */
  async #restore(connection: Connection): Promise<ReadonlySet<string | undefined>> {
    const resumed = new Set<string>()
    if (!this.#editor.initialize) return resumed
    const { error, result } = await this.#request(connection, "initialize", this.#editor.initialize)
    if (error) throw new Error(error.message)
    if ((result?.protocolVersion === 2) !== this.#editor.speaksV2) throw new Error(otherVersion)
    // Logins and providers are restored first, because a session starts its queued prompts as soon as it is resumed.
    for (const { method, params } of this.#editor.accessRequests()) {
      const { error } = await this.#request(connection, method, params ?? {})
      if (error) this.#log(`The host has refused ${method}: ${error.message}`)
    }
    const resume = async ([sessionId, params]: [string, Params]): Promise<void> => {
      const { error } = await this.#request(connection, "session/resume", params)
      if (error) {
        this.#editor.sessions.delete(sessionId)
        return this.#remark(sessionId, `${notResumedRemark} ${error.message}`)
      }
      if (this.#mayHaveMissedUpdates) this.#remark(sessionId, resumedRemark)
      // The session's queue is already moving, so its prompts and Cancels do not wait for the other sessions.
      if (this.#stops.has(sessionId)) connection.send(format({ method: "session/cancel", params: { sessionId } }))
      this.#confirmStop(connection, sessionId)
      for (const line of this.#editor.repeats((id) => id === sessionId)) connection.send(line)
      resumed.add(sessionId)
    }
    await Promise.all(Array.from(this.#editor.sessions, resume))
    return resumed
  }

  /** Shows the user a notice in a session. v1 has no notices, so there the text is sent as a message of the agent. */
  #remark(sessionId: string, text: string): void {
    const update = this.#editor.speaksV2
      ? { sessionUpdate: "notice", severity: "warning", title: text }
      : { sessionUpdate: "agent_message_chunk", content: { type: "text", text: `\n\n${text}\n\n` } }
    this.#write(sessionUpdate(sessionId, update))
  }

  /** Sends a request of the bridge's own. The promise rejects if the connection is lost first. */
  #request(connection: Connection, method: string, params: Params): Promise<Message> {
    const id = `acp-lifetime-bridge-${this.#ownCount++}`
    connection.send(format({ id, method, params }))
    return new Promise((resolve, reject) => this.#own.set(id, { resolve, reject }))
  }

  #fromHost(line: string): void {
    if (!this.#editor.speaksV2 && line.startsWith(startOfUpdate)) return this.#write(line)
    const message = parse(line)
    if (isRequest(message)) return this.#write(this.#hostRequests.ask(message))
    if (message.method === "$/cancel_request") {
      const withdrawal = this.#hostRequests.withdraw(message)
      return withdrawal === undefined ? undefined : this.#write(withdrawal)
    }
    if (message.method !== undefined) {
      if (this.#editor.speaksV2) this.#active.note(message)
      return this.#write(line)
    }
    const own = this.#own.get(message.id)
    if (own) {
      this.#own.delete(message.id)
      return own.resolve(message)
    }
    const opened = this.#editor.answered(message)
    this.#write(line)
    const notice = this.connection?.notice
    if (opened !== undefined && notice !== undefined) this.#remark(opened, notice)
  }

  #lost({ reason, reconnect, isOrderly }: Ending): void {
    const held = this.#state._tag === "Connecting" ? this.#state.held : []
    this.#state = { _tag: "Down" }
    for (const own of this.#own.values()) own.reject(new Error(reason))
    this.#own.clear()
    if (this.#isClosing) return
    this.#log(reason)
    this.#mayHaveMissedUpdates = !isOrderly
    for (const line of this.#hostRequests.withdrawAll()) this.#write(line)
    for (const line of this.#active.loseAll(this.#editor.sessions)) this.#write(line)

    const now = performance.now()
    this.#reconnectTimes = [...this.#reconnectTimes.filter((time) => now - time < 60_000), now]
    if (!reconnect || this.#reconnectTimes.length > reconnectsPerMinute) return this.#giveUp(held, reason)
    const unknown = `${reason} It is not known whether this request took effect.`
    for (const { id } of this.#editor.abandon("unrepeatable")) this.#write(errorResponse(id, unknown))
    this.connect(held)
  }

  /** Answers each of the editor's open requests with an error. */
  #giveUp(held: ReadonlyArray<string>, reason: string): void {
    this.#state = { _tag: "Down" }
    for (const { id, method } of this.#editor.abandon("all")) {
      this.#write(errorResponse(id, method === "session/prompt" ? `${reason} ${promptIsKept}` : reason))
    }
    for (const { id } of held.map(parse).filter(isRequest)) this.#write(errorResponse(id, reason))
  }
}
