/** The client's side of JSON-RPC in ACP. It has no transport and never waits, so Effects and Promises can both drive it. */
import { Buffer } from "node:buffer"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { field } from "./checker.ts"
import { schemaFault, type Version } from "./schema.ts"
import type { Frame, Message, Rules } from "./types.ts"

/** The SDK's clients drop the connection at this size. */
const maxFrameBytes = 32 * 1024 * 1024

/** A request that the agent has sent to the client. */
export interface AgentRequest {
  readonly id: Acp.RequestId
  readonly method: string
  readonly params: unknown
  readonly state: () => "open" | "answered" | "withdrawn"
  /** Aborts when the agent withdraws the request. */
  readonly signal: AbortSignal
}

/** What a `Client` needs from the code that drives it. `Written` is whatever that code's `write` returns. */
export interface Driver<Written> {
  /** Sends one line to the agent. The line has no newline at its end. */
  readonly write: (line: string) => Written
  /** Receives the frames of both directions in order, each with its size in bytes. */
  readonly onFrame: (frame: Frame, bytes: number) => void
  readonly onRequest: (request: AgentRequest) => void
  /** Receives each fault of the agent, before `onFrame` receives the line's frame. */
  readonly onViolation: (problem: string, line: string) => void
  /** Rules for the order of the frames. */
  readonly rules?: Rules | undefined
}

/** Sends and receives messages, pairs each response with its request, and checks what the agent sends. */
export class Client<Written = void> {
  /** Whether the agent's frames must match the SDK's schema for the version of ACP that the agent has chosen. */
  checksSchema = true
  readonly #driver: Driver<Written>
  readonly #requests = new Map<unknown, { readonly method: string; readonly onResponse?: (it: Message) => void }>()
  readonly #agentRequests = new Map<unknown, (state: "answered" | "withdrawn") => void>()
  #nextId = 1
  #version: Version = 1

  constructor(driver: Driver<Written>) {
    this.#driver = driver
  }

  /** Sends a request under a new id. */
  request(
    method: string,
    params: unknown,
    onResponse: (response: Message) => void,
  ): { readonly id: number; readonly written: Written } {
    const id = this.#nextId++
    this.#requests.set(id, { method, onResponse })
    return { id, written: this.#write({ id, method, params }) }
  }

  /** Sends any message: a notification, a response, or a request whose id the caller has chosen. */
  send(message: Message): Written {
    const { id, method } = message
    if (method === undefined) this.#agentRequests.get(id)?.("answered")
    else if (id !== undefined) this.#requests.set(id, { method })
    return this.#write(message)
  }

  /** Sends `$/cancel_request`. */
  cancelRequest(requestId: Acp.RequestId): Written {
    return this.send({ method: "$/cancel_request", params: { requestId } })
  }

  /** Handles one line of the agent's output. */
  receive(line: string): void {
    const message = parse(line)
    if (!message) return this.#driver.onViolation("a line is not JSON-RPC", line)
    const { id, method, params, result } = message
    const request = method === undefined ? this.#requests.get(id) : undefined
    if (request?.method === "initialize" && result) this.#version = field(result, "protocolVersion") === 2 ? 2 : 1

    const bytes = Buffer.byteLength(line)
    const problem = this.#problemOf(message, bytes, request?.method)
    if (problem) this.#driver.onViolation(problem, line)
    this.#driver.onFrame({ ...message, from: "agent" }, bytes)

    if (method === undefined) {
      this.#requests.delete(id)
      request?.onResponse?.(message)
    } else if (method === "$/cancel_request") this.#agentRequests.get(field(params, "requestId"))?.("withdrawn")
    else if (id !== undefined) this.#driver.onRequest(this.#track(id, method, params))
  }

  #write(message: Message): Written {
    const line = JSON.stringify({ jsonrpc: "2.0", ...message })
    this.#driver.rules?.sent(message)
    const written = this.#driver.write(line)
    this.#driver.onFrame({ ...message, from: "client" }, Buffer.byteLength(line))
    return written
  }

  #problemOf(message: Message, bytes: number, answering: string | undefined): string | undefined {
    if (bytes >= maxFrameBytes) return `it sent a frame of ${bytes} bytes`
    const fault = this.checksSchema ? schemaFault(message, answering, this.#version) : undefined
    return fault ?? this.#driver.rules?.received(message)
  }

  #track(id: Acp.RequestId, method: string, params: unknown): AgentRequest {
    const withdrawal = new AbortController()
    let state: ReturnType<AgentRequest["state"]> = "open"
    this.#agentRequests.set(id, (next) => {
      this.#agentRequests.delete(id)
      state = next
      if (next === "withdrawn") withdrawal.abort()
    })
    return { id, method, params, state: () => state, signal: withdrawal.signal }
  }
}

function parse(line: string): Message | undefined {
  try {
    const value: unknown = JSON.parse(line)
    return typeof value === "object" && value !== null ? value : undefined
  } catch {
    return undefined
  }
}
