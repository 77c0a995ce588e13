/**
 * A link is a conversation that outlives its WebSocket. Both ends are alike: each counts the messages that it has
 * received, and keeps those that it has sent until the other end's count covers them.
 *
 * A text frame is one ACP message. A binary frame is a receipt, which holds that count in decimal digits. On a new socket
 * each end first sends a receipt, and answers the other's by sending again all that it does not cover.
 */
import type { Buffer } from "node:buffer"
import type { WebSocket } from "ws"

/** The WebSocket subprotocol with which a client asks for a link. */
export const linkProtocol = "acp-lifetime.link.v1"
/** The header in which a client names the link that it starts. */
export const startHeader = "acp-lifetime-start-link"
/** The header in which a client names the link that it takes up again. */
export const resumeHeader = "acp-lifetime-resume-link"
/** The HTTP status for a link that the host does not have, because it has expired or the host is a new one. */
export const linkGone = 410
/** The close code with which a client ends its link for good. After any other ending it may come back. */
export const normalClosure = 1000

const protocolError = 1002
/** A receipt is sent once this many characters have come since the last. */
const receiptInterval = 64 * 1024

export class Link {
  readonly #onMessage: (message: string) => void
  #socket: WebSocket | undefined
  /** False until the socket's first receipt has told us where to go on from. */
  #isInStep = false
  readonly #unconfirmed: Array<string> = []
  #unconfirmedSize = 0
  #confirmedCount = 0
  #receivedCount = 0
  #sizeSinceReceipt = 0
  #holdsReceipts = false

  constructor(onMessage: (message: string) => void) {
    this.#onMessage = onMessage
  }

  /** The socket that the link uses now. */
  get socket(): WebSocket | undefined {
    return this.#socket
  }

  /** The characters that no receipt has covered yet. */
  get unconfirmedSize(): number {
    return this.#unconfirmedSize
  }

  /** Goes on over this socket, and drops the one before. `onInStep` runs when all that was kept has been sent again. */
  use(socket: WebSocket, onInStep?: () => void): void {
    this.#socket?.terminate()
    this.#socket = socket
    this.#isInStep = false
    socket.on("message", (data: Buffer, isBinary) => {
      if (this.#socket !== socket) return
      if (!isBinary) return this.#receive(data.toString())
      if (!this.#confirm(Number(data.toString()))) return socket.close(protocolError, "The receipt is out of range")
      if (this.#isInStep) return
      this.#isInStep = true
      for (const message of this.#unconfirmed) socket.send(message)
      onInStep?.()
    })
    this.#sendReceipt()
  }

  /** Sends a message now, or over a later socket. */
  send(message: string): void {
    this.#unconfirmed.push(message)
    this.#unconfirmedSize += message.length
    if (this.#isInStep) this.#socket?.send(message)
  }

  /** While receipts are held back the other end soon stops sending, and yet its pings are still answered. */
  holdReceipts(hold: boolean): void {
    this.#holdsReceipts = hold
    this.#sendReceiptIfDue()
  }

  #receive(message: string): void {
    this.#receivedCount++
    this.#sizeSinceReceipt += message.length
    this.#onMessage(message)
    this.#sendReceiptIfDue()
  }

  #sendReceiptIfDue(): void {
    if (!this.#holdsReceipts && this.#sizeSinceReceipt >= receiptInterval) this.#sendReceipt()
  }

  #sendReceipt(): void {
    this.#sizeSinceReceipt = 0
    this.#socket?.send(String(this.#receivedCount), { binary: true })
  }

  /** Forgets the messages that a receipt covers. Returns false for a count that the other end cannot have reached. */
  #confirm(count: number): boolean {
    const covered = count - this.#confirmedCount
    if (!Number.isInteger(covered) || covered < 0 || covered > this.#unconfirmed.length) return false
    for (const message of this.#unconfirmed.splice(0, covered)) this.#unconfirmedSize -= message.length
    this.#confirmedCount = count
    return true
  }
}
