/** Drives the test client of packages/testing with Promises, against an agent process. */
import * as AcpClient from "@acp-lifetime/testing/AcpClient"
import { Log } from "./log.ts"
import { type Exit, type InProcess, type Launch, type LineProcess, spawnLines } from "./process.ts"

export type Message = AcpClient.Message
export type RequestId = Exclude<Message["id"], undefined>

export interface Frame extends AcpClient.Frame {
  /** The position in `frames`. */
  readonly index: number
  /** `performance.now()` when the frame was read or written. */
  readonly time: number
  readonly bytes: number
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
  /** What the agent did wrong. The first violation fails all pending and later waits, and `close`. */
  readonly violations: Array<string> = []
  readonly #client: AcpClient.Client
  readonly #log = new Log<Frame>()
  readonly #handlers = new Map<string, Handler<never, unknown>>()
  /** The functions that fail the open requests. */
  readonly #rejections = new Set<(reason: Error) => void>()
  #ended: Error | undefined

  /** `rules` check the order of the frames. Without them, each frame is only checked against the SDK's schema. */
  constructor(launch: Launch | InProcess, rules?: AcpClient.Rules) {
    this.#client = new AcpClient.Client({
      rules,
      write: (line) => this.process.writeLine(line),
      onFrame: (frame, bytes) => this.record(frame, bytes),
      onRequest: (request) => void this.answer(request),
      onViolation: (problem, line) => {
        const text = `The agent broke the protocol (${problem}): ${line.slice(0, 2000)}`
        this.violations.push(text)
        this.#end(new Error(text))
      },
    })
    const onLine = (line: string): void => this.#client.receive(line)
    this.process = "start" in launch ? launch.start(onLine) : spawnLines(launch, onLine)
    void this.process.exited.then(({ code, signal }) =>
      this.#end(new Error(`The agent exited (${signal ?? code}). ${this.process.stderr()}`)),
    )
  }

  /** Set it to false for an agent that sends what the schema does not know, on purpose. */
  set checksFrames(isChecked: boolean) {
    this.#client.checksSchema = isChecked
  }

  /** The frames of both directions, in order, until the first violation. */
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
    const { promise, resolve, reject } = Promise.withResolvers<A>()
    if (this.#ended) reject(this.#ended)
    else this.#rejections.add(reject)
    const { id } = this.#client.request(method, params, ({ result, error }) => {
      this.#rejections.delete(reject)
      if (error) reject(new RpcError(error))
      else resolve(result as A)
    })
    // A test may leave a request open on purpose, or await it only later.
    promise.catch(() => {})
    return Object.assign(promise, { id })
  }

  notify(method: string, params?: unknown): void {
    this.send({ method, params })
  }

  cancelRequest({ id }: { readonly id: RequestId }): void {
    this.#client.cancelRequest(id)
  }

  /** Sends any message. For text that is not a message, use `process.writeLine`. */
  send(message: Message): void {
    this.#client.send(message)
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

  /** Adds a frame to `frames`. */
  protected record(frame: AcpClient.Frame, bytes: number): void {
    if (this.violations.length > 0) return
    this.#log.push({ ...frame, index: this.frames.length, time: performance.now(), bytes })
  }

  /** Answers a request of the agent with the result or the error of its handler. */
  protected async answer({ id, method, params, signal }: AcpClient.AgentRequest): Promise<void> {
    try {
      const handler = this.#handlers.get(method)
      if (!handler) throw new RpcError({ code: -32601, message: `Method not found: ${method}` })
      this.send({ id, result: await handler(params as never, { id, signal }) })
    } catch (error) {
      this.send({ id, error: { code: error instanceof RpcError ? error.code : -32603, message: String(error) } })
    }
  }

  #end(reason: Error): void {
    this.#ended ??= reason
    this.#log.end(reason)
    for (const reject of this.#rejections) reject(reason)
  }
}
