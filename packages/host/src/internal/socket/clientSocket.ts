/** What the SDK's transport sees of a client: a WebSocket, or a link that outlives several. */
import type { Buffer } from "node:buffer"
import { EventEmitter } from "node:events"
import type { Presence } from "@acp-lifetime/core"
import type { WebSocket } from "ws"
import { Link } from "@acp-lifetime/bridge/webSocket/link"

/**
 * The SDK has one limit, of 64 MiB, for both directions. Input needs that much, for a message of the largest size.
 * Output is reported to it at this multiple of its size, so that a client that does not read holds only 4 MiB.
 */
const outputWeight = 16

export abstract class ClientSocket extends EventEmitter {
  abstract send(message: string): void
  abstract close(code?: number, reason?: string): void
  protected abstract get unsentSize(): number

  get bufferedAmount(): number {
    return this.unsentSize * outputWeight
  }

  /** Tells the SDK that the client has gone, after it has had time to pass on a last message such as a Cancel. */
  end(): void {
    setImmediate(() => this.emit("close"))
  }
}

/** A client whose connection ends with its WebSocket. */
export class PlainSocket extends ClientSocket {
  readonly #socket: WebSocket

  constructor(socket: WebSocket) {
    super()
    this.#socket = socket
    socket.on("message", (data: Buffer, isBinary) => isBinary || this.emit("message", data.toString()))
    socket.on("close", () => this.end())
  }

  protected get unsentSize(): number {
    return this.#socket.bufferedAmount
  }

  send(message: string): void {
    this.#socket.send(message)
  }

  close(code?: number, reason?: string): void {
    this.#socket.close(code, reason)
  }
}

/** A client on a link. It emits `close` when either side has ended the link. */
export class LinkSocket extends ClientSocket {
  readonly link: Link = new Link((message) => this.emit("message", message))
  readonly presence: Presence.Settable

  constructor(presence: Presence.Settable) {
    super()
    this.presence = presence
  }

  protected get unsentSize(): number {
    return this.link.unconfirmedSize
  }

  send(message: string): void {
    this.link.send(message)
  }

  close(code?: number, reason?: string): void {
    this.link.socket?.close(code, reason)
    this.end()
  }
}
