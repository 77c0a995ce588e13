/** A client of a host that is reached over WebSocket. */
import { group, protocol } from "@acp-lifetime/host/SessionRpc"
import * as Effect from "effect/Effect"
import * as RpcClient from "effect/rpc/RpcClient"
import * as RpcSerialization from "effect/rpc/RpcSerialization"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Socket from "effect/socket/Socket"
import { makeClient } from "./client.ts"
import { makeLink, type Transport } from "./link.ts"
import { type Client, ClientError, type LinkState } from "./types.ts"

/** The options of `connect`. */
export interface ConnectOptions {
  /** The host's `authorize` is given this. A function is called for each socket, so it can renew the token. */
  readonly token?: string | (() => string | Promise<string>) | undefined
  /** How long to keep trying after a cut, before every call fails. The default is ten minutes. */
  readonly reconnectMillis?: number | undefined
  /** Give `false` if no person is sure to see what this client is sent. The host then sends its notices as if it were away. */
  readonly isFollowing?: boolean | undefined
  /** Is told of each change after the first connection, so that a UI can say that it is offline. */
  readonly onLinkState?: ((state: LinkState) => void) | undefined
}

/** Opens a WebSocket in the way of the platform. */
export type OpenSocket = (url: string, protocols: Array<string>) => Socket.WebSocketLike

const base64Url = (text: string): string =>
  btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "")

function parseAddress(address: string | URL | undefined): URL {
  if (address === undefined) {
    throw new ClientError("invalid", 'Give the address of a host, as in connect("ws://127.0.0.1:8080/sessions").')
  }
  const text = String(address).trim()
  const url = URL.canParse(text) ? new URL(text.replace(/^http/i, "ws")) : undefined
  if (url?.protocol !== "ws:" && url?.protocol !== "wss:") {
    throw new ClientError("invalid", "A host's address must begin with ws://, wss://, http:// or https://.")
  }
  url.hash = ""
  return url
}

/** The calls of the group on one socket. */
export const transportOver = Effect.fnUntraced(function* (
  socket: Socket.Socket,
  serialization: RpcSerialization.RpcSerialization["Service"],
): Effect.fn.Return<Transport, never, Scope.Scope> {
  // The link makes a new transport after a cut, so this one must not connect again by itself.
  const wire = yield* RpcClient.makeProtocolSocket({ retryPolicy: Schedule.recurs(0), pingTimeout: "30 seconds" }).pipe(
    Effect.provideService(Socket.Socket, socket),
    Effect.provideService(RpcSerialization.RpcSerialization, serialization),
  )
  return yield* Effect.provideService(RpcClient.make(group, { flatten: true }), RpcClient.Protocol, wire)
})

export async function connectWith(
  openSocket: OpenSocket,
  address: string | URL | undefined,
  { token, reconnectMillis = 600_000, isFollowing, onLinkState }: ConnectOptions = {},
): Promise<Client> {
  const url = parseAddress(address)
  const dial = Effect.gen(function* () {
    const secret = typeof token === "function" ? yield* Effect.promise(async () => token()) : token
    const protocols = secret ? [protocol, `bearer.${base64Url(secret)}`] : [protocol]
    const socket = yield* Socket.makeWebSocket(url.href).pipe(
      Effect.provideService(Socket.WebSocketConstructor, () => openSocket(url.href, protocols)),
    )
    return yield* transportOver(socket, RpcSerialization.json)
  })
  return makeClient(
    makeLink({
      dial,
      address: url.origin + url.pathname,
      reconnectFor: reconnectMillis,
      isFollowing,
      onState: onLinkState,
    }),
  )
}
