/** The HTTP server beneath each of a host's listeners, with the rules on where it may listen. */
import { once } from "node:events"
import * as Http from "node:http"
import * as Https from "node:https"
import { type AddressInfo, isIPv6 } from "node:net"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { isLoopback } from "@acp-lifetime/bridge/webSocket/loopback"

/** Where to listen. */
export interface Address {
  /** The hostname or IP address to listen on. */
  readonly host: string
  /** 0 picks a free port. */
  readonly port: number
  /** A certificate chain and its private key, in PEM. */
  readonly tls?: { readonly cert: string; readonly key: Redacted.Redacted<string> } | undefined
  /** Allows an address beyond loopback without `tls`. Anyone on the way can then read the token. */
  readonly insecure?: boolean | undefined
}

/**
 * The server did not start. `unencrypted` is an address beyond loopback with neither `tls` nor `insecure`, and `files` is
 * a page whose files cannot be read.
 */
export class ListenError extends Schema.TaggedError<ListenError>()("ListenError", {
  reason: Schema.Literals(["token", "origin", "unencrypted", "tls", "address", "files"]),
  message: Schema.String,
}) {}

/** A client has this long to send its request. */
const handshakeMillis = 10_000

export const unencrypted = (hostname: string): ListenError =>
  new ListenError({
    reason: "unencrypted",
    message: `${hostname} is beyond loopback, where the token and all messages would travel unencrypted.`,
  })

/** A hostname or an IP address as it is written in a URL. */
export const inUrl = (hostname: string): string => (isIPv6(hostname) ? `[${hostname}]` : hostname)

function create({ host, tls, insecure }: Address): Effect.Effect<Http.Server, ListenError> {
  if (!isLoopback(host) && !tls && !insecure) return Effect.fail(unencrypted(host))
  const options = { headersTimeout: handshakeMillis, connectionsCheckingInterval: handshakeMillis / 2 }
  if (!tls) return Effect.sync(() => Http.createServer(options))
  const secure = { ...options, cert: tls.cert, key: Redacted.value(tls.key), handshakeTimeout: handshakeMillis }
  return Effect.try({
    try: () => Https.createServer(secure),
    catch: (cause) =>
      new ListenError({
        reason: "tls",
        message: `The TLS certificate and key are not a matching pair in PEM (${(cause as Error).message}).`,
      }),
  })
}

/** Makes a server that lasts until the scope closes. Add its listeners, and then run `start`, which gives the port. */
export const makeHttpServer = Effect.fnUntraced(function* (
  address: Address,
  maxConnections: number,
): Effect.fn.Return<
  { readonly server: Http.Server; readonly start: Effect.Effect<number, ListenError> },
  ListenError,
  Scope.Scope
> {
  const server = yield* Effect.acquireRelease(create(address), (each) =>
    Effect.sync(() => each.close().closeAllConnections()),
  )
  server.maxConnections = maxConnections
  const start = Effect.tryPromise({
    try: async () => {
      await once(server.listen(address.port, address.host), "listening")
      // A connection that cannot be accepted, as when no descriptor is left, must not end the host.
      server.on("error", () => {})
      return (server.address() as AddressInfo).port
    },
    catch: (cause) => new ListenError({ reason: "address", message: `Cannot ${(cause as Error).message}.` }),
  })
  return { server, start }
})
