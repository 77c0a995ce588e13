/**
 * Connects a `Bridge` to a `WebSocketServer`. A lost socket is replaced, and each side continues from the last message
 * that the other side has received, so the bridge notices nothing. Any other ACP server gets a plain WebSocket, which
 * is not replaced. Like `Bridge`, this module loads no part of Effect.
 */
import { randomUUID } from "node:crypto"
import type { Socket } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"
import { WebSocket } from "ws"
import type { Connect, Connection, Receiver } from "./Bridge.ts"
import { makeHeartbeat } from "./webSocket/heartbeat.ts"
import { Link, linkGone, linkProtocol, normalClosure, resumeHeader, startHeader } from "./webSocket/link.ts"
import { isLoopback } from "./webSocket/loopback.ts"
import { plainConnection } from "./internal/plainConnection.ts"
import { faultOfToken } from "./webSocket/token.ts"

/** Where to connect, and how long to keep trying. */
export interface Options {
  /** A `ws:` or `wss:` URL. */
  readonly url: string
  readonly token: string
  /** Allows `ws:` to an address beyond loopback. Anyone on the way can then read the token. */
  readonly insecure?: boolean | undefined
  /**
   * How long to keep reconnecting a lost link, as the sum of the pauses between attempts, in milliseconds. The default
   * is 15 minutes.
   */
  readonly patienceMillis?: number | undefined
  /** A socket that is silent from one ping to the next counts as cut. The default is 15 seconds. */
  readonly pingMillis?: number | undefined
  /** How long a server may take to accept a socket, and another ACP server to give its first answer. The default is 10 seconds. */
  readonly answerMillis?: number | undefined
  /** Is told when the link is cut and when it is back. */
  readonly log?: ((line: string) => void) | undefined
}

/** One try to open a socket has failed. `status` is set if an HTTP server answered. */
class HandshakeError extends Error {
  readonly status: number | undefined

  constructor(message: string, status?: number) {
    super(message)
    this.status = status
  }
}

/** The server has chosen none of the offered subprotocols, which `ws` does not accept. */
class NoProtocolError extends HandshakeError {
  constructor(url: string) {
    super(`${url} is not an acp-lifetime host. Check the address.`)
  }
}

/** A server that knows neither subprotocol usually chooses the first, so the link's subprotocol must not come first. */
const offeredProtocols = ["acp", linkProtocol]
const defaultAnswerMillis = 10_000
const firstPauseMillis = 50
const longestPauseMillis = 5000
/** How long a bridge that is ending waits to hand over its last messages. */
const closingMillis = 2000

/** Whether the server's answer means that reconnecting the link cannot succeed. */
const isFinal = ({ status }: HandshakeError): boolean => status === 401 || status === 403 || status === linkGone

const explain = (url: string, status: number | undefined): string => {
  switch (status) {
    case 401:
      return `The host at ${url} refused the token.`
    case 429:
      return `The host at ${url} has had too many wrong tokens from this address. Try again in a minute.`
    case 503:
      return `The host at ${url} takes no more connections just now.`
    case linkGone:
      return `The host at ${url} has been restarted, or has stopped waiting for this client.`
    default:
      return `${url} is not an acp-lifetime host (HTTP ${status}). Check the address.`
  }
}

/**
 * `onOpen` runs before the socket's first message can come. It calls `ready` once the socket is fit for use. A socket that
 * closes before that, or takes too long, fails the try.
 */
const openSocket = (
  { url, token, pingMillis = 15_000, answerMillis = defaultAnswerMillis }: Options,
  protocols: Array<string>,
  headers: Readonly<Record<string, string>>,
  onOpen: (socket: WebSocket, ready: () => void) => void,
): Promise<void> =>
  new Promise((resolve, reject) => {
    const socket = new WebSocket(url, protocols, {
      headers: { ...headers, authorization: `Bearer ${token}` },
      perMessageDeflate: false,
    })
    const fail = (message: string, status?: number): void => {
      reject(new HandshakeError(message, status))
      socket.terminate()
    }
    const deadline = setTimeout(
      () => fail(`The server at ${url} has not answered in ${answerMillis / 1000} s. Check the address.`),
      answerMillis,
    )
    let wire: Socket
    socket.on("upgrade", (response) => {
      wire = response.socket
      if (protocols.length > 0 && !response.headers["sec-websocket-protocol"]) reject(new NoProtocolError(url))
    })
    socket.on("unexpected-response", (_, { statusCode }) => fail(explain(url, statusCode), statusCode))
    socket.on("error", ({ code, message }: NodeJS.ErrnoException) =>
      reject(new HandshakeError(`Cannot reach a host at ${url} (${code ?? message}). Start it, or check the address.`)),
    )
    socket.on("close", (code) => {
      clearTimeout(deadline)
      reject(new HandshakeError(`The server at ${url} has closed the connection (code ${code}). Check the address.`))
    })
    socket.on("open", () => {
      const heartbeat = setInterval(makeHeartbeat(socket, wire), pingMillis)
      socket.on("close", () => clearInterval(heartbeat))
      onOpen(socket, () => {
        clearTimeout(deadline)
        resolve()
      })
    })
  })

async function startConnection(options: Options, receiver: Receiver): Promise<Connection> {
  const { url, log, patienceMillis = 15 * 60_000, answerMillis = defaultAnswerMillis } = options
  const id = randomUUID()
  const link = new Link(receiver.onMessage)
  const abandoned = new AbortController()
  /** The socket, while it is open and has been sent all that the link holds. */
  let inStep: WebSocket | undefined
  /** Set once the bridge has asked to end the link, and called when that is done. */
  let onClosed: (() => void) | undefined

  const adopt = (socket: WebSocket, ready: () => void): void => {
    if (abandoned.signal.aborted || socket.protocol !== linkProtocol) return socket.terminate()
    link.use(socket, () => {
      inStep = socket
      socket.on("close", (code) => {
        inStep = undefined
        if (onClosed && code === normalClosure) onClosed()
        else if (!abandoned.signal.aborted) void resume()
      })
      if (onClosed) socket.close(normalClosure)
      ready()
    })
  }

  async function resume(): Promise<void> {
    log?.(`The link to ${url} was cut. Connecting again.`)
    for (let pause = firstPauseMillis, waited = 0; ; pause = Math.min(pause * 2, longestPauseMillis)) {
      // The pauses vary, so that the clients of one host do not all come back at the same moment.
      await sleep(pause * (0.75 + Math.random() / 2), undefined, { signal: abandoned.signal }).catch(() => {})
      if (abandoned.signal.aborted) return
      waited += pause
      try {
        await openSocket(options, offeredProtocols, { [resumeHeader]: id }, adopt)
        return log?.(`The link to ${url} is back.`)
      } catch (error) {
        const failure = error as HandshakeError
        if (!isFinal(failure) && waited < patienceMillis) continue
        return onClosed
          ? onClosed()
          : receiver.onEnd({ reason: failure.message, reconnect: failure.status === linkGone })
      }
    }
  }

  let plain: Connection | undefined
  const adoptFirst = (socket: WebSocket, ready: () => void): void => {
    if (socket.protocol === linkProtocol) return adopt(socket, ready)
    plain = plainConnection(socket, receiver, { url, answerMillis })
    ready()
  }
  await openSocket(options, offeredProtocols, { [startHeader]: id }, adoptFirst).catch((error: unknown) => {
    if (error instanceof NoProtocolError) return openSocket(options, [], {}, adoptFirst)
    throw error
  })
  if (plain) return plain
  return {
    send: (message) => link.send(message),
    pause: () => link.holdReceipts(true),
    resume: () => link.holdReceipts(false),
    close: async () => {
      const closed = new Promise<void>((resolve) => (onClosed = resolve))
      inStep?.close(normalClosure)
      await Promise.race([closed, sleep(closingMillis, undefined, { signal: abandoned.signal })])
      abandoned.abort()
      link.socket?.terminate()
    },
  }
}

/** The `connect` option of a `Bridge`. */
export const connect =
  (options: Options): Connect =>
  async (receiver) => {
    const { protocol, hostname } = new URL(options.url)
    if (protocol !== "wss:" && !isLoopback(hostname) && !options.insecure) {
      throw new Error(
        `${hostname} is beyond loopback, where the token would travel unencrypted. Use wss:// or a tunnel.`,
      )
    }
    const fault = faultOfToken(options.token)
    if (fault !== undefined) throw new Error(fault)
    return startConnection(options, receiver)
  }
