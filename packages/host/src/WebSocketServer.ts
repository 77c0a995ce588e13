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
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { type Client, Host } from "./Host.ts"
import { parseOrigin } from "./internal/socket/guards.ts"
import { faultOfToken } from "@acp-lifetime/bridge/webSocket/token"
import { type Address, inUrl, ListenError, makeHttpServer } from "./internal/socket/httpServer.ts"
import { makeUpgradeListener, path } from "./internal/socket/upgrades.ts"

export { ListenError }

/** Where to listen, and whom to let in. */
export interface Options extends Address {
  /** A client sends it as `Authorization: Bearer`, and a browser as the subprotocol `bearer.<token in base64url>`. */
  readonly token: Redacted.Redacted<string>
  /** On a host with `Launches`, what every client is served as. Such a client counts as remote by default. */
  readonly client?: Client | undefined
  /** The web pages that may connect, such as `https://app.example.com`. */
  readonly origins?: ReadonlyArray<string> | undefined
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

/** Listens until the scope closes, and returns the URL that clients connect to. */
export const listen = Effect.fnUntraced(function* (
  options: Options,
): Effect.fn.Return<{ readonly url: string }, ListenError, Host | Scope.Scope> {
  const { host: hostname, tls, connections = 256 } = options
  const token = Redacted.value(options.token)
  const fault = faultOfToken(token)
  if (fault !== undefined) return yield* new ListenError({ reason: "token", message: fault })
  const origins = yield* Effect.forEach(options.origins ?? [], parseOrigin).pipe(
    Effect.mapError((message) => new ListenError({ reason: "origin", message })),
  )

  // Sockets that have not logged in yet are bounded too.
  const { server, start } = yield* makeHttpServer(options, connections * 4)
  const { serve } = yield* Host
  const client = options.client && { isRemote: true, ...options.client }
  const onUpgrade = yield* makeUpgradeListener((stream) => serve(stream, client), {
    token,
    origins,
    connections,
    frameBytes: options.frameBytes ?? 32 * 1024 * 1024,
    failedLogins: options.failedLogins ?? 10,
    pingInterval: options.pingInterval ?? "15 seconds",
    linkLifetime: options.linkLifetime ?? "24 hours",
  })
  server.on("upgrade", onUpgrade).on("request", (_, response) => {
    response.writeHead(426, { upgrade: "websocket", connection: "close" }).end("Connect with a WebSocket.")
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => server.off("upgrade", onUpgrade)))
  return { url: `${tls ? "wss" : "ws"}://${inUrl(hostname)}:${yield* start}${path}` }
})
