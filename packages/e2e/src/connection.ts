/** Raw line-delimited JSON-RPC to an agent process. Every frame is recorded, and every frame of the agent's is checked. */
import { Log } from "./log.ts"
import { type Exit, type InProcess, type Launch, type LineProcess, spawnLines } from "./process.ts"
import { type Version, violation } from "./validate.ts"

export type RequestId = string | number

export interface Message {
  readonly id?: RequestId | null
  readonly method?: string
  readonly params?: unknown
  readonly result?: unknown
  readonly error?: { readonly code: number; readonly message: string; readonly data?: unknown }
}

export interface Frame extends Message {
  readonly from: "agent" | "editor"
  /** The position in `frames`. */
  readonly index: number
  /** `performance.now()` when the frame was read or written. */
  readonly time: number
}

/** A request in flight. It rejects with `RpcError` if the agent answers with an error. */
export type Call<A> = Promise<A> & { readonly id: RequestId }

/** Answers a request from the agent, as late as it likes. `signal` aborts if the agent withdraws the request. */
export type Handler<P, R> = (params: P, context: { id: RequestId; signal: AbortSignal }) => R | Promise<R>

export class RpcError extends Error {
  override readonly name = "RpcError"
  readonly code: number
  readonly data: unknown

  constructor(error: NonNullable<Message["error"]>) {
    super(error.message)
    this.code = error.code
    this.data = error.data
  }
}

export class Connection implements AsyncDisposable {
  readonly process: LineProcess
  /** What the agent did wrong. The first one fails all pending and later waits, and `close`. */
  readonly violations: Array<string> = []
  /** Set it to false for an agent that sends what the schema does not know, on purpose. */
  checksFrames = true
  readonly #log = new Log<Frame>()
  readonly #outgoing = new Map<unknown, string>()
  readonly #incoming = new Map<unknown, AbortController>()
  readonly #handlers = new Map<string, Handler<never, unknown>>()
  #nextId = 1
  #version: Version = 1

  constructor(launch: Launch | InProcess) {
    const onLine = (line: string): void => this.#receive(line)
    this.process = "start" in launch ? launch.start(onLine) : spawnLines(launch, onLine)
    void this.process.exited.then(({ code, signal }) =>
      this.#log.end(new Error(`The agent exited (${signal ?? code}). ${this.process.stderr()}`)),
    )
  }

  /** The frames of both directions, in order. */
  get frames(): ReadonlyArray<Frame> {
    return this.#log.entries
  }

  /** The first frame from the agent at or after index `from`, past or future, that satisfies the predicate. */
  waitFor(predicate: (frame: Frame) => unknown, from = 0): Promise<Frame> {
    return this.#log.waitFor((frame) => frame.from === "agent" && predicate(frame), from)
  }

  /** The frame that answers a request, for comparing its position with others. */
  responseTo({ id }: { readonly id: RequestId }, from = 0): Promise<Frame> {
    return this.waitFor((frame) => frame.method === undefined && frame.id === id, from)
  }

  request<A = unknown>(method: string, params?: unknown): Call<A> {
    const id = this.#nextId++
    const answer = this.responseTo({ id }, this.frames.length).then(({ result, error }) => {
      if (error) throw new RpcError(error)
      return result as A
    })
    // A test may leave a request open on purpose, or await it only later.
    answer.catch(() => {})
    this.send({ id, method, params })
    return Object.assign(answer, { id })
  }

  notify(method: string, params?: unknown): void {
    this.send({ method, params })
  }

  cancelRequest({ id }: { readonly id: RequestId }): void {
    this.notify("$/cancel_request", { requestId: id })
  }

  /** Sends any message. For text that is not one, use `process.writeLine`. */
  send(message: Message): void {
    if (message.method !== undefined && message.id !== undefined) this.#outgoing.set(message.id, message.method)
    this.#record("editor", message)
    this.process.writeLine(JSON.stringify({ jsonrpc: "2.0", ...message }))
  }

  /** Sets the handler for one of the agent's requests. A request without one is answered "method not found". */
  handle<P, R>(method: string, handler: Handler<P, R>): void {
    this.#handlers.set(method, handler)
  }

  /** Closes the agent's stdin and waits for its exit. Rejects if the agent ever broke the protocol. */
  async close(): Promise<Exit> {
    this.process.closeStdin()
    const exit = await this.process.reap()
    if (this.violations.length > 0) throw new Error(this.violations.join("\n"))
    return exit
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close()
  }

  #record(from: Frame["from"], message: Message): void {
    this.#log.push({ ...message, from, index: this.frames.length, time: performance.now() })
  }

  #reject(problem: string, line: string): void {
    const text = `The agent broke the protocol (${problem}): ${line.slice(0, 2000)}`
    this.violations.push(text)
    this.#log.end(new Error(text))
  }

  #receive(line: string): void {
    let message: Message
    try {
      message = JSON.parse(line) as Message
    } catch {
      return this.#reject("not JSON", line)
    }
    const answering = this.#outgoing.get(message?.id)
    if (answering === "initialize" && (message.result as { protocolVersion?: unknown })?.protocolVersion === 2)
      this.#version = 2
    const problem = this.checksFrames && violation(message, answering, this.#version)
    if (problem) return this.#reject(problem, line)

    this.#record("agent", message)
    const { id, method, params } = message
    if (method === undefined) this.#outgoing.delete(id)
    else if (id !== undefined && id !== null) void this.#answer(id, method, params)
    else if (method === "$/cancel_request") this.#incoming.get((params as { requestId: unknown }).requestId)?.abort()
  }

  async #answer(id: RequestId, method: string, params: unknown): Promise<void> {
    const controller = new AbortController()
    this.#incoming.set(id, controller)
    try {
      const handler = this.#handlers.get(method)
      if (!handler) throw new RpcError({ code: -32601, message: `Method not found: ${method}` })
      this.send({ id, result: await handler(params as never, { id, signal: controller.signal }) })
    } catch (error) {
      this.send({ id, error: { code: error instanceof RpcError ? error.code : -32603, message: String(error) } })
    } finally {
      this.#incoming.delete(id)
    }
  }
}
