/**
 * Serves sessions to `connect` of `acp-lifetime/client`, on an HTTP server of your own. Whoever is admitted can reach every
 * session, and can run commands as the host's user.
 *
 * @example
 * ```ts
 * import { createServer } from "node:http"
 * import { SessionServer } from "acp-lifetime/host"
 *
 * declare const isSignedIn: (token: string | undefined) => Promise<boolean>
 *
 * // This needs `Lifetime.layer` and a backend, and serves until its scope closes.
 * const serve = SessionServer.mount({
 *   server: createServer().listen(8080, "127.0.0.1"),
 *   authorize: ({ token }) => isSignedIn(token),
 * })
 * ```
 */
import type { IncomingMessage, Server } from "node:http"
import type { Duplex } from "node:stream"
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as NetAddress from "effect/net/NetAddress"
import * as Option from "effect/Option"
import * as Queue from "effect/Queue"
import type * as Rpc from "effect/rpc/Rpc"
import * as RpcSerialization from "effect/rpc/RpcSerialization"
import * as RpcServer from "effect/rpc/RpcServer"
import type * as Scope from "effect/Scope"
import * as Socket from "effect/socket/Socket"
import { SocketServer } from "effect/socket/SocketServer"
import { type WebSocket, WebSocketServer } from "ws"
import { Host } from "./Host.ts"
import { CurrentPlace, type Place } from "./internal/launches/launch.ts"
import { duplexSocket } from "@acp-lifetime/shared/duplexSocket"
import { rpcLines } from "@acp-lifetime/shared/rpcLines"
import { makeHandlers, type Requirements } from "./internal/rpc/handlers.ts"
import { parseOrigin, tokenOf } from "./internal/socket/guards.ts"
import { makeHeartbeat } from "@acp-lifetime/bridge/webSocket/heartbeat"
import { type Call, callBytes, group, notAdmittedCode, protocol } from "./SessionRpc.ts"

export type { Requirements }

/** Where to serve, and whom to let in. */
export interface Options {
  /** A server of `node:http` or `node:https`. Its requests, and its upgrades at other paths, stay yours. */
  readonly server: Server
  /** The default is `/sessions`. */
  readonly path?: string | undefined
  /** Runs for each socket, also after a cut. `token` is the one given to `connect`. Only `true` lets the client in. */
  readonly authorize: (client: {
    readonly token: string | undefined
    readonly request: IncomingMessage
  }) => boolean | Promise<boolean>
  /** The web pages that may connect, such as `https://app.example.com`. Any other page is turned away. */
  readonly origins?: ReadonlyArray<string> | undefined
}

/** Parts of a call are JSON inside JSON, which at most doubles their size. */
const frameBytes = 2 * callBytes + 1024
const pingInterval = "15 seconds"

/**
 * The handlers of `SessionRpc.group`, for a transport of your own. A client that has lost its socket keeps its
 * attachments and its calls for `linkLifetime`.
 */
export const layerHandlers = (
  linkLifetime: Duration.Input = "10 minutes",
): Layer.Layer<Rpc.ToHandler<Call>, never, Requirements> => group.toLayer(makeHandlers(linkLifetime))

type Handlers = Context.Context<Rpc.ToHandler<Call>>

/** Answers the calls on each socket that `run` hands over. */
const serveCalls = (
  handlers: Handlers,
  serialization: RpcSerialization.RpcSerialization["Service"],
  run: SocketServer["Service"]["run"],
): Effect.Effect<never> =>
  RpcServer.make(group, { disableFatalDefects: true }).pipe(
    Effect.provide(RpcServer.layerProtocolSocketServer, { local: true }),
    Effect.provideService(RpcSerialization.RpcSerialization, serialization),
    Effect.provideContext(handlers),
    // The RPC server never reads the address.
    Effect.provideService(SocketServer, { address: NetAddress.unixPathAddress(""), run }),
  )

const mountOn = Effect.fnUntraced(function* (
  handlers: Handlers,
  options: Options,
): Effect.fn.Return<void, never, Scope.Scope> {
  const { server, path = "/sessions" } = options
  const origins = yield* Effect.forEach(options.origins ?? [], (typed) =>
    Effect.catch(parseOrigin(typed), (message) => Effect.die(new TypeError(message))),
  )
  const admitted = yield* Queue.make<{ readonly webSocket: WebSocket; readonly beat: () => void }>()

  const serveSockets: SocketServer["Service"]["run"] = (handler) =>
    Effect.gen(function* () {
      const { webSocket, beat } = yield* Queue.take(admitted)
      const socket = yield* Socket.fromWebSocket(Effect.succeed(webSocket as Socket.WebSocketLike))
      yield* Effect.raceFirst(handler(socket), Effect.forever(Effect.delay(Effect.sync(beat), pingInterval))).pipe(
        Effect.ignoreCause,
        Effect.ensuring(Effect.sync(() => webSocket.terminate())),
        Effect.forkChild,
      )
    }).pipe(Effect.forever)

  yield* Effect.forkScoped(serveCalls(handlers, RpcSerialization.json, serveSockets))

  const webSocketServer = (maxPayload: number): WebSocketServer =>
    new WebSocketServer({ noServer: true, maxPayload, handleProtocols: (offered) => offered.has(protocol) && protocol })
  const [welcoming, refusing] = [webSocketServer(frameBytes), webSocketServer(1024)]
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => [...welcoming.clients, ...refusing.clients].forEach((client) => client.terminate())),
  )

  const whyNotAdmitted = Effect.fnUntraced(function* (request: IncomingMessage) {
    const { origin } = request.headers
    if (origin !== undefined && !origins.includes(origin)) return "This origin is not allowed."
    const token = tokenOf(request) || undefined
    const isAuthorized: unknown = yield* Effect.promise(async () => options.authorize({ token, request }))
    return isAuthorized === true ? undefined : "The host has not authorized this client."
  })

  const upgrade = Effect.fnUntraced(function* (request: IncomingMessage, socket: Duplex, head: Buffer) {
    const refusal = yield* whyNotAdmitted(request)
    ;(refusal ? refusing : welcoming).handleUpgrade(request, socket, head, (webSocket) => {
      webSocket.on("error", () => webSocket.terminate())
      if (refusal) return webSocket.close(notAdmittedCode, refusal)
      // The socket's reader resumes it, so no message comes before there is a listener.
      webSocket.pause()
      Queue.offerUnsafe(admitted, { webSocket, beat: makeHeartbeat(webSocket, request.socket) })
    })
  })

  const run = yield* FiberSet.makeRuntime()
  const onUpgrade = (request: IncomingMessage, socket: Duplex, head: Buffer): void => {
    if (request.url?.split("?", 1)[0]?.replace(/\/$/, "") !== path.replace(/\/$/, "")) {
      // Node closes an upgrade by itself only while the server has no listener for them.
      if (server.listenerCount("upgrade") === 1) socket.destroy()
      return
    }
    socket.on("error", () => socket.destroy())
    // A check that throws has not said no, so the client is only cut off, and tries again.
    run(
      upgrade(request, socket, head).pipe(
        Effect.tapDefect((defect) => Effect.logError("`authorize` has thrown.", defect)),
        Effect.onError(() => Effect.sync(() => socket.destroy())),
      ),
    )
  }
  server.on("upgrade", onUpgrade)
  yield* Effect.addFinalizer(() => Effect.sync(() => server.off("upgrade", onUpgrade)))
})

const serveSocketOn = Effect.fnUntraced(function* (handlers: Handlers, duplex: Duplex, place: Place) {
  yield* Effect.addFinalizer(() => Effect.sync(() => duplex.destroy()))
  const socket = yield* duplexSocket(duplex)
  const closed = yield* Latch.make()
  const run: SocketServer["Service"]["run"] = (handler) =>
    handler(socket).pipe(Effect.ignoreCause, Effect.andThen(closed.open), Effect.andThen(Effect.never))
  const serve = Effect.provideService(serveCalls(handlers, rpcLines, run), CurrentPlace, place)
  yield* Effect.raceFirst(serve, closed.await)
}, Effect.scoped)

/** Serves the same links on any number of transports. */
export interface SessionServer {
  /**
   * Serves one local client, with one message on each line, until its socket closes. On `Launches.layer`, the sessions that
   * it creates get the variables of `place`. It counts as activity of the `Host`, if there is one.
   */
  readonly serveSocket: (duplex: Duplex, place: Place) => Effect.Effect<void>
  /** Does what the function `mount` does. */
  readonly mount: (options: Options) => Effect.Effect<void, never, Scope.Scope>
}

/** Makes a server, whose links last until the scope closes. */
export const make: Effect.Effect<SessionServer, never, Requirements | Scope.Scope> = Effect.gen(function* () {
  const handlers = yield* Layer.build(layerHandlers())
  const host = Option.getOrUndefined(yield* Effect.serviceOption(Host))
  return {
    serveSocket: (duplex, place) =>
      Effect.scoped(Effect.andThen(host?.hold ?? Effect.void, serveSocketOn(handlers, duplex, place))),
    mount: (options) => mountOn(handlers, options),
  }
})

/** Serves over WebSocket until the scope closes, and leaves the server running. An invalid origin is a defect. */
export const mount = (options: Options): Effect.Effect<void, never, Requirements | Scope.Scope> =>
  Effect.flatMap(make, (server) => server.mount(options))
