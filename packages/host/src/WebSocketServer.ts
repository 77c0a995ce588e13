/**
 * Serves a `Host` over WebSocket, on the SDK's transport. Whoever connects can run commands as the user, so a token is
 * always required, and a web page is refused unless its origin is allowed.
 *
 * @example
 * ```ts
 * import { WebSocketServer } from "acp-lifetime/host"
 * import { Config, Effect } from "effect"
 *
 * // Still needs `Host.layer`.
 * const main = Effect.gen(function* () {
 *   const token = yield* Config.Redacted("MY_TOKEN")
 *   const { url } = yield* WebSocketServer.listen({ host: "127.0.0.1", port: 0, token })
 *   yield* Effect.log(url)
 *   return yield* Effect.never
 * }).pipe(Effect.scoped)
 * ```
 */
import { once } from "node:events"
import * as Http from "node:http"
import * as Https from "node:https"
import { type AddressInfo, isIPv6 } from "node:net"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Host } from "./Host.ts"
import { parseOrigin } from "./internal/socket/guards.ts"
import { isLoopback } from "@acp-lifetime/bridge/webSocket/loopback"
import { faultOfToken } from "@acp-lifetime/bridge/webSocket/token"
import { makeUpgradeListener, path } from "./internal/socket/upgrades.ts"

/** Where to listen, and whom to let in. */
export interface Options {
  /** The hostname or IP address to listen on. */
  readonly host: string
  /** 0 picks a free port. */
  readonly port: number
  /** A client sends it as `Authorization: Bearer`, and a browser as the subprotocol `bearer.<token in base64url>`. */
  readonly token: Redacted.Redacted<string>
  /** The web pages that may connect, such as `https://app.example.com`. */
  readonly origins?: ReadonlyArray<string> | undefined
  /** A certificate chain and its private key, in PEM. */
  readonly tls?: { readonly cert: string; readonly key: Redacted.Redacted<string> } | undefined
  /** Allows an address beyond loopback without `tls`. Anyone on the way can then read the token. */
  readonly insecure?: boolean | undefined
  /**
   * The limit on open WebSockets, and also on links that are kept after losing their socket. The default is 256 of
   * each.
   */
  readonly connections?: number | undefined
  /** The size of one message from a client. The default is 32 MiB. */
  readonly frameBytes?: number | undefined
  /** Wrong tokens from one address in a minute. The default is 10. */
  readonly failedLogins?: number | undefined
  /** A client that is silent from one ping to the next is dropped. The default is 15 seconds. */
  readonly pingInterval?: Duration.Input | undefined
  /** How long the cut link of a `WebSocketClient` is kept for its return. The default is 24 hours. */
  readonly linkLifetime?: Duration.Input | undefined
}

/** The server did not start. `unencrypted` is an address beyond loopback with neither `tls` nor `insecure`. */
export class ListenError extends Schema.TaggedError<ListenError>()("ListenError", {
  reason: Schema.Literals(["token", "origin", "unencrypted", "tls", "address"]),
  message: Schema.String,
}) {}

/** A client has this long to send its request. */
const handshakeMillis = 10_000

const createServer = (tls: Options["tls"]): Effect.Effect<Http.Server, ListenError> => {
  const options = { headersTimeout: handshakeMillis, connectionsCheckingInterval: handshakeMillis / 2 }
  const askForUpgrade: Http.RequestListener = (_, response) =>
    response.writeHead(426, { upgrade: "websocket", connection: "close" }).end("Connect with a WebSocket.")
  if (!tls) return Effect.sync(() => Http.createServer(options, askForUpgrade))
  const secure = { ...options, cert: tls.cert, key: Redacted.value(tls.key), handshakeTimeout: handshakeMillis }
  return Effect.try({
    try: () => Https.createServer(secure, askForUpgrade),
    catch: (cause) =>
      new ListenError({
        reason: "tls",
        message: `The TLS certificate and key are not a matching pair in PEM (${(cause as Error).message}).`,
      }),
  })
}

/** Listens until the scope closes, and returns the URL that clients connect to. */
export const listen = Effect.fnUntraced(function* (
  options: Options,
): Effect.fn.Return<{ readonly url: string }, ListenError, Host | Scope.Scope> {
  const { host: hostname, tls, connections = 256 } = options
  const token = Redacted.value(options.token)
  const fault = faultOfToken(token)
  if (fault !== undefined) return yield* new ListenError({ reason: "token", message: fault })
  if (!isLoopback(hostname) && !tls && !options.insecure) {
    const message = `${hostname} is beyond loopback, where the token and all messages would travel unencrypted.`
    return yield* new ListenError({ reason: "unencrypted", message })
  }
  const origins = yield* Effect.forEach(options.origins ?? [], parseOrigin).pipe(
    Effect.mapError((message) => new ListenError({ reason: "origin", message })),
  )

  const server = yield* Effect.acquireRelease(createServer(tls), (each) =>
    Effect.sync(() => each.close().closeAllConnections()),
  )
  // Sockets that have not logged in yet are bounded too.
  server.maxConnections = connections * 4
  const onUpgrade = yield* makeUpgradeListener((yield* Host).serve, {
    token,
    origins,
    connections,
    frameBytes: options.frameBytes ?? 32 * 1024 * 1024,
    failedLogins: options.failedLogins ?? 10,
    pingInterval: options.pingInterval ?? "15 seconds",
    linkLifetime: options.linkLifetime ?? "24 hours",
  })
  yield* Effect.tryPromise({
    try: () => once(server.on("upgrade", onUpgrade).listen(options.port, hostname), "listening"),
    catch: (cause) => new ListenError({ reason: "address", message: `Cannot ${(cause as Error).message}.` }),
  })
  // A connection that cannot be accepted, as when no descriptor is left, must not end the host.
  server.on("error", () => {})
  yield* Effect.addFinalizer(() => Effect.sync(() => server.off("upgrade", onUpgrade)))
  const { port } = server.address() as AddressInfo
  return { url: `${tls ? "wss" : "ws"}://${isIPv6(hostname) ? `[${hostname}]` : hostname}:${port}${path}` }
})
