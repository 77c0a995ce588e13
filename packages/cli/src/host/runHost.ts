/** Runs this process as a host, in the background for `--persist` or in the foreground for `--listen`. */
import { readFileSync } from "node:fs"
import type { Socket } from "node:net"
import { homedir } from "node:os"
import { join } from "node:path"
import type { AcpAgent } from "@acp-lifetime/acp"
import { Journal, Sessions } from "@acp-lifetime/core"
import { FileStore, Host, type WebSocketServer } from "@acp-lifetime/host"
import { resolvePath } from "@acp-lifetime/shared/paths"
import * as Console from "effect/Console"
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Queue from "effect/Queue"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { logLine } from "../process/output.ts"
import { type Problem, problem } from "../process/problem.ts"
import { parseListenAddress } from "@acp-lifetime/bridge/command/address"
import { type ExitReason, serveCaller } from "./controlSocket.ts"
import { profileOf } from "./differences.ts"
import { becomeHost } from "@acp-lifetime/bridge/local/election"
import { type Kind, prepareDirectory, rotateLog, tokenFile } from "@acp-lifetime/bridge/local/files"
import type { Listen, Role } from "../commandLine/hostFlags.ts"
import { currentLaunch } from "@acp-lifetime/bridge/local/controlProtocol"
import { ensureTokenFile, takeTokenVariable } from "@acp-lifetime/bridge/local/token"

/** The agent that a host serves. This is all that the host knows of the backend. */
export interface Agent<R> {
  readonly options: AcpAgent.Options
  /** `Lifetime.layer`, a translation and a backend. The host provides the journal beneath it. */
  readonly layer: Layer.Layer<AcpAgent.Requirements | Sessions.Sessions, never, R>
}

/** How this process was started. It is read as the module loads, before the host changes its directory or environment. */
const launch = currentLaunch()
const profile = profileOf(launch)

const logLineLength = 8 * 1024

const attempt = <A>(work: () => A | Promise<A>): Effect.Effect<A, Problem> =>
  Effect.tryPromise({ try: async () => work(), catch: (error) => problem((error as Error).message) })

/** A background host's standard error is its log file. */
const backgroundLogger: Layer.Layer<never> = Logger.layer([
  Logger.make((entry) => {
    rotateLog()
    console.error(`${entry.date.toISOString()} ${logLine.log(entry).slice(0, logLineLength)}`)
  }),
])

/** The Unix socket on which this host listens. `callers` are the connections that have not been served yet. */
interface ControlSocket {
  readonly directory: string
  readonly callers: Queue.Dequeue<Socket>
}

/** Returns `undefined` if another process is already the host of this kind. */
const tryToBecomeHost = Effect.fnUntraced(function* (kind: Kind): Effect.fn.Return<ControlSocket | undefined, Problem> {
  const directory = yield* attempt(() => prepareDirectory(kind))
  const callers = yield* Queue.unbounded<Socket>()
  const won = yield* attempt(() => becomeHost(directory, (socket) => Queue.offerUnsafe(callers, socket)))
  return won ? { directory, callers } : undefined
})

/** Serves the socket until `task` returns or a caller ends the host. */
const serveWhile = Effect.fnUntraced(function* <R>(
  { directory, callers }: ControlSocket,
  agent: Agent<R>,
  task: Effect.Effect<void, Problem, Host.Host | Scope.Scope>,
): Effect.fn.Return<void, Problem, R> {
  const control = { version: launch.version, profile, exit: yield* Deferred.make<ExitReason>() }
  const services = Host.layer(agent.options).pipe(
    Layer.provideMerge(agent.layer),
    Layer.provide(Journal.layer.pipe(Layer.provide(FileStore.layer(join(directory, "journal"))))),
    Layer.provide(Layer.succeed(Sessions.WhenUnattended, "continue")),
  )
  const takeCaller = Effect.flatMap(Queue.take(callers), (socket) =>
    serveCaller(control, socket).pipe(
      Effect.catchDefect((defect) => Effect.map(Effect.logError("A caller failed", defect), () => socket.destroy())),
      Effect.forkScoped,
    ),
  )
  yield* Effect.gen(function* () {
    yield* Effect.forkScoped(Effect.forever(takeCaller))
    yield* Effect.raceFirst(
      Deferred.await(control.exit),
      Effect.andThen(task, Deferred.succeed(control.exit, "unused")),
    )
  }).pipe(
    // A signal counts as a shutdown by the user.
    Effect.ensuring(Deferred.succeed(control.exit, "shutdown")),
    Effect.scoped,
    Effect.provide(services),
  )
})

/**
 * The host outlives the project in which it was started, so it must not keep that folder's disk from being unmounted.
 */
function changeToHomeDirectory(): void {
  for (const name of ["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"]) {
    const path = process.env[name]
    if (path) process.env[name] = resolvePath(path)
  }
  process.chdir(homedir())
}

/** Returns at once if another process is the background host. */
const runInBackground = Effect.fnUntraced(function* <R>(
  agent: Agent<R>,
  idleTimeout: Duration.Input,
): Effect.fn.Return<void, Problem, R> {
  const controlSocket = yield* tryToBecomeHost("background")
  if (controlSocket) yield* attempt(changeToHomeDirectory)
  takeTokenVariable()
  // Write errors are ignored, because the bridge closes the pipe once it has read "ready", and the log's disk may be
  // full.
  for (const output of [process.stdout, process.stderr]) output.on("error", () => {})
  process.stdout.write("ready\n")
  if (!controlSocket) return
  const untilIdle = Host.Host.use(({ awaitIdle }) => awaitIdle(idleTimeout))
  yield* Effect.logInfo(`The host has started: acp-lifetime ${launch.version}, process ${process.pid}.`).pipe(
    Effect.andThen(serveWhile(controlSocket, agent, untilIdle)),
    Effect.ensuring(Effect.logInfo("The host has ended.")),
    Effect.provide(backgroundLogger),
  )
})

const readTls = ({ tlsCert, tlsKey }: Listen): WebSocketServer.Options["tls"] => {
  if (tlsCert === undefined && tlsKey === undefined) return undefined
  if (tlsCert === undefined || tlsKey === undefined) throw new Error("Give both --tls-cert and --tls-key, or neither.")
  const read = (path: string): string => readFileSync(resolvePath(path), "utf8")
  return { cert: read(tlsCert), key: Redacted.make(read(tlsKey)) }
}

/** Serves WebSocket until the process is told to end. */
const runListening = Effect.fnUntraced(function* <R>(
  agent: Agent<R>,
  flags: Listen,
): Effect.fn.Return<void, Problem, R> {
  const { hostname, port } = yield* attempt(() => parseListenAddress(flags.address))
  const tls = yield* attempt(() => readTls(flags))
  const controlSocket = yield* tryToBecomeHost("listening")
  if (!controlSocket) {
    return yield* problem(
      "Another host of yours is listening, and two cannot share a journal. End it, or give this one its own ACP_LIFETIME_STATE_DIR.",
    )
  }
  const given = takeTokenVariable()
  const token = Redacted.make(given ?? (yield* attempt(ensureTokenFile)))
  const { listen } = yield* Effect.promise(() => import("./listen.ts"))
  const serveWebSocket = Effect.gen(function* () {
    yield* Console.log(
      yield* listen({ host: hostname, port, token, tls, origins: flags.origins, insecure: flags.insecure }),
    )
    if (given === undefined) yield* Effect.logInfo(`The token is in ${tokenFile()}.`)
    return yield* Effect.never
  })
  yield* serveWhile(controlSocket, agent, serveWebSocket)
})

export const runHost = <R>(
  agent: Agent<R>,
  role: Extract<Role, { _tag: "Background" | "Listening" }>,
): Effect.Effect<void, Problem, R> =>
  role._tag === "Background" ? runInBackground(agent, role.idleMillis) : runListening(agent, role)
