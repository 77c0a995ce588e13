/**
 * The way from a `Bridge` to a `WebSocketServer`. A cut socket is replaced, and both sides go on from the last message
 * that the other has had, so the bridge notices nothing. Like `Bridge`, this loads no part of Effect.
 */
import { randomUUID } from "node:crypto"
import type { Socket } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"
import { WebSocket } from "ws"
import type { Connect, Connection, Receiver } from "./Bridge.ts"
import { makeHeartbeat } from "./internal/socket/heartbeat.ts"
import { Link, linkGone, linkProtocol, normalClosure, resumeHeader, startHeader } from "./internal/socket/link.ts"
import { isLoopback } from "./internal/socket/loopback.ts"
import { faultOfToken } from "./internal/socket/token.ts"

/** Where to connect, and how long to keep trying. */
export interface Options {
  /** A `ws:` or `wss:` URL. */
  readonly url: string
  readonly token: string
  /** Allows `ws:` to an address beyond loopback. Anyone on the way can then read the token. */
  readonly insecure?: boolean | undefined
  /** How long a cut link is tried again, in milliseconds of pauses between the tries. The default is 15 minutes. */
  readonly patienceMillis?: number | undefined
  /** A socket that is silent from one ping to the next counts as cut. The default is 15 seconds. */
  readonly pingMillis?: number | undefined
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

const handshakeMillis = 8000
const firstPauseMillis = 50
const longestPauseMillis = 5000
/** How long a bridge that is ending waits to hand over its last messages. */
const closingMillis = 2000

/** After these answers there is no use in asking for the link again. */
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

/** `onOpen` runs before the socket's first message can come. */
const openSocket = (
  { url, token, pingMillis = 15_000 }: Options,
  headers: Readonly<Record<string, string>>,
  onOpen: (socket: WebSocket) => void,
): Promise<void> =>
  new Promise((resolve, reject) => {
    const socket = new WebSocket(url, linkProtocol, {
      headers: { ...headers, authorization: `Bearer ${token}` },
      handshakeTimeout: handshakeMillis,
      perMessageDeflate: false,
    })
    let wire: Socket
    socket.on("upgrade", (response) => (wire = response.socket))
    socket.on("unexpected-response", (_, { statusCode }) => {
      reject(new HandshakeError(explain(url, statusCode), statusCode))
      socket.terminate()
    })
    socket.on("error", ({ code, message }: NodeJS.ErrnoException) =>
      reject(new HandshakeError(`Cannot reach a host at ${url} (${code ?? message}). Start it, or check the address.`)),
    )
    socket.on("open", () => {
      const heartbeat = setInterval(makeHeartbeat(socket, wire), pingMillis)
      socket.on("close", () => clearInterval(heartbeat))
      onOpen(socket)
      resolve()
    })
  })

async function startLink(options: Options, receiver: Receiver): Promise<Connection> {
  const { url, log, patienceMillis = 15 * 60_000 } = options
  const id = randomUUID()
  const link = new Link(receiver.onMessage)
  const abandoned = new AbortController()
  /** The socket, while it is open and has been sent all that the link holds. */
  let inStep: WebSocket | undefined
  /** Set once the bridge has asked to end the link, and called when that is done. */
  let onClosed: (() => void) | undefined

  const adopt = (socket: WebSocket): void => {
    if (abandoned.signal.aborted) return socket.terminate()
    link.use(socket, () => {
      inStep = socket
      if (onClosed) socket.close(normalClosure)
    })
    socket.on("close", (code) => {
      inStep = undefined
      if (onClosed && code === normalClosure) onClosed()
      else if (!abandoned.signal.aborted) void resume()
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
        await openSocket(options, { [resumeHeader]: id }, adopt)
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

  await openSocket(options, { [startHeader]: id }, adopt)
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
    return startLink(options, receiver)
  }
