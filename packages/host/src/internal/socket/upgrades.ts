/** Turns an HTTP upgrade into an ACP connection on the SDK's transport, or refuses it. */
import { type IncomingMessage, STATUS_CODES } from "node:http"
import type { Duplex } from "node:stream"
import { Presence } from "@acp-lifetime/core"
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { type WebSocket, WebSocketServer } from "ws"
import { PlainSocket } from "./clientSocket.ts"
import { makeGuard, protocolsOf, type Refusal, type Rules, tokenProtocolPrefix } from "./guards.ts"
import { makeHeartbeat } from "@acp-lifetime/bridge/webSocket/heartbeat"
import { linkGone, linkProtocol, resumeHeader, startHeader } from "@acp-lifetime/bridge/webSocket/link"
import { makeLinkRegistry } from "./linkRegistry.ts"

export interface Settings extends Rules {
  readonly connections: number
  readonly frameBytes: number
  readonly pingInterval: Duration.Input
  readonly linkLifetime: Duration.Input
}

export const path = "/acp"

const longestTimerMillis = 2 ** 31 - 1

const refuse = (socket: Duplex, { status, message }: Refusal): void => {
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, "Connection: close", "Content-Type: text/plain"]
  if (status === 401) head.push("WWW-Authenticate: Bearer")
  socket.end([...head, `Content-Length: ${message.length}`, "", message].join("\r\n"), () => socket.destroy())
}

/**
 * A browser closes the socket unless one of its subprotocols is chosen. The subprotocol that holds the token is chosen
 * only as a last resort.
 */
const chooseProtocol = (offered: ReadonlySet<string>): string | false =>
  offered.has(linkProtocol)
    ? linkProtocol
    : ([...offered].find((protocol) => !protocol.startsWith(tokenProtocolPrefix)) ?? [...offered][0] ?? false)

const headerOf = (request: IncomingMessage, name: string): string | undefined =>
  protocolsOf(request).includes(linkProtocol) ? request.headers[name]?.toString() : undefined

/** Makes a listener for an HTTP server's `upgrade` event. Closing the scope ends every connection. */
export const makeUpgradeListener = Effect.fnUntraced(function* (
  serve: (stream: Acp.Stream) => Effect.Effect<void>,
  settings: Settings,
): Effect.fn.Return<(request: IncomingMessage, socket: Duplex, head: Buffer) => void, never, Scope.Scope> {
  const clock = yield* Clock.clockWith(Effect.succeed)
  const guard = makeGuard(settings)
  const webSockets = new WebSocketServer({
    noServer: true,
    maxPayload: settings.frameBytes,
    handleProtocols: chooseProtocol,
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => webSockets.clients.forEach((client) => client.terminate())))
  const links = yield* makeLinkRegistry(settings.linkLifetime, settings.connections)
  const run = yield* FiberSet.makeRuntime()

  const agentFor = (presence: Presence.Presence) => ({
    connect: (stream: Acp.Stream) => ({
      closed: new Promise<void>((resolve) =>
        run(Effect.provideService(serve(stream), Presence.Current, presence)).addObserver(() => resolve()),
      ),
    }),
  })
  const agent = agentFor(Presence.make(true))
  const plainTransport = new AcpServer({ agent })
  // The output of a cut link stalls until its client is back, and `links` decides how long that may take.
  const linkTransport = new AcpServer({ agent, maxOutputStallMs: longestTimerMillis })
  yield* Effect.addFinalizer(() => Effect.promise(() => Promise.all([plainTransport.close(), linkTransport.close()])))

  const connectionIds = new WeakMap<IncomingMessage, string>()
  webSockets.on("headers", (headers, request) => {
    if (connectionIds.has(request)) headers.push(`Acp-Connection-Id: ${connectionIds.get(request)}`)
  })

  const check = (request: IncomingMessage): Refusal | undefined => {
    if (![path, `${path}/`, "/"].includes(request.url?.split("?", 1)[0] ?? "")) {
      return { status: 404, message: `ACP is served at ${path}.` }
    }
    const refusal = guard(request, Number(clock.monotonicTimeNanosUnsafe() / 1_000_000n))
    if (refusal) return refusal
    const resumed = headerOf(request, resumeHeader)
    if (resumed !== undefined)
      return links.has(resumed) ? undefined : { status: linkGone, message: "The link is gone." }
    if (webSockets.clients.size < settings.connections) return undefined
    return { status: 503, message: `The host has reached its limit of ${settings.connections} connections.` }
  }

  const watch = (webSocket: WebSocket, request: IncomingMessage): void => {
    const beat = Effect.sync(makeHeartbeat(webSocket, request.socket))
    const heartbeat = run(Effect.forever(Effect.delay(beat, settings.pingInterval)))
    webSocket.on("close", () => heartbeat.interruptUnsafe())
    webSocket.on("error", (error) => run(Effect.logWarning("A WebSocket was closed:", error.message)))
  }

  return (request, socket, head) => {
    socket.on("error", () => socket.destroy())
    const refusal = check(request)
    if (refusal) return refuse(socket, refusal)

    const [started, resumed] = [headerOf(request, startHeader), headerOf(request, resumeHeader)]
    if (resumed !== undefined) {
      return webSockets.handleUpgrade(request, socket, head, (webSocket) => {
        watch(webSocket, request)
        links.resume(resumed, webSocket)
      })
    }
    const presence = Presence.make(true)
    const upgrade = (started === undefined ? plainTransport : linkTransport).prepareWebSocketUpgrade({
      agent: agentFor(presence),
    })
    connectionIds.set(request, upgrade.connectionId)
    // This does nothing once the upgrade has been accepted.
    socket.once("close", () => upgrade.reject())
    webSockets.handleUpgrade(request, socket, head, (webSocket) => {
      watch(webSocket, request)
      upgrade.accept(started === undefined ? new PlainSocket(webSocket) : links.start(started, webSocket, presence))
    })
  }
})
