/** The host's side of its Unix socket. It serves bridges and clients, listens for `--listen`, and answers `ps`, `stop` and `shutdown`. */
import type { Socket } from "node:net"
import { readLine, type Reply, shutdownLine } from "@acp-lifetime/bridge/local/controlProtocol"
import { Host, type SessionServer } from "@acp-lifetime/host"
import * as NodeSink from "@effect/platform-node-shared/NodeSink"
import * as NodeStream from "@effect/platform-node-shared/NodeStream"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { systemError } from "effect/PlatformError"
import * as Sink from "effect/Sink"
import * as Stdio from "effect/Stdio"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { version } from "../../../../package.json" with { type: "json" }
import type { HostPage } from "../web/hostPage.ts"
import { agentOptions } from "./agentOptions.ts"
import { type Caller, decodeRequest, type Editor, type Request } from "./requests.ts"
import { cancelAllWork, cancelAndForget, endBackgroundWork, sessionsThatNeedTheHost, workingSessions } from "./stops.ts"

/** Why a host exits. After `unused`, a bridge that connected at the last moment starts a new host. */
export type ExitReason = "shutdown" | "unused"

/** What the host needs in order to answer on its socket. */
export interface Control {
  readonly build: string
  readonly logLevel: string
  /** How long the host stays when it is unused. */
  readonly idleMillis: SubscriptionRef.SubscriptionRef<number>
  readonly sessionServer: SessionServer.SessionServer
  /** The sockets of the clients that `sessionServer` is serving. */
  readonly localClients: Set<Socket>
  readonly page: HostPage
  /** The host exits when this is completed. */
  readonly exit: Deferred.Deferred<ExitReason>
}

type Services = Host.Host | SessionServer.Requirements

const otherBuild =
  `The background host runs acp-lifetime ${version}, and this editor has started another build of it. ` +
  'The host is replaced once it has no work and no editor, or after "acp-lifetime shutdown".'

const reply = (socket: Socket, message: Reply): Effect.Effect<void> =>
  Effect.sync(() => void socket.write(`${JSON.stringify(message)}\n`))

/** Replies, and leaves the connection open until the process ends. */
const exit = (control: Control, socket: Socket, reason: ExitReason): Effect.Effect<void> =>
  Effect.asVoid(Effect.andThen(reply(socket, { _tag: "Exiting" }), Deferred.succeed(control.exit, reason)))

const mustMakeWay = Effect.fnUntraced(function* (control: Control, { build, mayReplace }: Caller) {
  // Running work may be waiting for this very caller, so another build is no reason to refuse it.
  if (build === control.build || !mayReplace) return false
  const working = yield* workingSessions
  return working.length + control.localClients.size + (yield* (yield* Host.Host).clients) === 0
})

const noticeFor = (control: Control, { build }: Caller): string | undefined =>
  build === control.build ? undefined : otherBuild

const noteFor = (control: Control, { logLevel = control.logLevel }: Caller): string | undefined =>
  logLevel === control.logLevel
    ? undefined
    : 'The background host keeps the --log-level that it was started with, until "acp-lifetime shutdown".'

const clientOf = ({ launch, caps, onClose }: Editor, isRemote: boolean): Host.Client => {
  const binary = launch.agent === "opencode" ? (launch.flags["opencode-bin"] ?? "opencode") : undefined
  return { launch, caps, isRemote, options: { ...agentOptions(binary), onClose } }
}

const stdioOf = (socket: Socket): Stdio.Stdio => {
  const evaluate = (): Socket => socket
  const onError = (cause: unknown) => systemError({ _tag: "Unknown", module: "Stdio", method: "socket", cause })
  return Stdio.make({
    args: Effect.succeed([]),
    stdin: NodeStream.fromReadable({ evaluate, onError, closeOnDone: false }),
    stdout: () => NodeSink.fromWritable({ evaluate, onError, endOnDone: false }),
    stderr: () => Sink.drain,
  })
}

/** Returns once the caller has closed its end. */
const hangUp = (socket: Socket): Effect.Effect<void> =>
  Effect.callback((resume) => {
    const done = (): void => resume(Effect.void)
    if (socket.destroyed || socket.readableEnded) done()
    else socket.once("end", done).once("close", done).resume()
  })

/** Answers a request, and serves whatever follows it on the socket. Fails with the reason for a refusal. */
const answer = Effect.fnUntraced(function* (control: Control, socket: Socket, request: Request) {
  const host = yield* Host.Host
  if ("caller" in request) {
    if (yield* mustMakeWay(control, request.caller)) return yield* exit(control, socket, "unused")
    const { idleMillis } = request.caller
    if (idleMillis !== undefined) yield* SubscriptionRef.set(control.idleMillis, idleMillis)
  }
  switch (request._tag) {
    case "Attach": {
      const { caller, editor } = request
      yield* reply(socket, { _tag: "Attached", notice: noticeFor(control, caller), note: noteFor(control, caller) })
      const notifyOfShutdown = Effect.gen(function* () {
        if ((yield* Deferred.await(control.exit)) === "shutdown") socket.end(`${shutdownLine}\n`)
      })
      return yield* Effect.onInterrupt(
        host.serveStdio(stdioOf(socket), clientOf(editor, false)),
        () => notifyOfShutdown,
      )
    }
    case "Sessions":
      control.localClients.add(socket)
      yield* Effect.addFinalizer(() => Effect.sync(() => control.localClients.delete(socket)))
      yield* reply(socket, { _tag: "Attached", notice: noticeFor(control, request.caller) })
      return yield* control.sessionServer.serveSocket(socket, request.place)
    case "Listen": {
      yield* host.hold
      const { listen } = yield* Effect.promise(() => import("./listen.ts"))
      const url = yield* listen(request.listener, clientOf(request.editor, true))
      yield* reply(socket, { _tag: "Listening", url, notice: noticeFor(control, request.caller) })
      return yield* hangUp(socket)
    }
    case "Web":
      return yield* reply(socket, { _tag: "Web", link: yield* control.page(request.order) })
    case "Status": {
      const [clients, sessions] = [yield* host.clients, yield* host.sessions]
      return yield* reply(socket, { _tag: "Status", pid: process.pid, version, clients, sessions })
    }
    case "Stop":
      yield* Effect.mapError(cancelAndForget(request.sessionId), ({ message }) => message)
      if (request.background) yield* Effect.mapError(endBackgroundWork(request.sessionId), ({ message }) => message)
      return yield* reply(socket, { _tag: "Stopped" })
    case "Shutdown": {
      const working = yield* sessionsThatNeedTheHost
      if (working.length > 0 && !request.force) {
        return yield* Effect.fail(
          `Work is running in ${working.join(", ")}. Wait for it, stop it, or add --force to cancel it.`,
        )
      }
      yield* cancelAllWork
      return yield* exit(control, socket, "shutdown")
    }
  }
}, Effect.scoped)

/** Serves one connection to the socket. If the host is exiting, the connection stays open until the process ends. */
export const serveCaller = Effect.fnUntraced(function* (
  control: Control,
  socket: Socket,
): Effect.fn.Return<void, never, Services> {
  const line = yield* Effect.promise(() => readLine(socket))
  if (line === undefined) return void socket.destroy()
  if (yield* Deferred.isDone(control.exit)) return
  yield* decodeRequest(line).pipe(
    Effect.mapError(() => `The host runs acp-lifetime ${version}, which does not know this request.`),
    Effect.flatMap((request) => answer(control, socket, request)),
    Effect.catch((message) => reply(socket, { _tag: "Refused", message })),
  )
  if (!(yield* Deferred.isDone(control.exit))) socket.destroySoon()
})
