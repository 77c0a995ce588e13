/** The host's side of its Unix socket. It accepts bridges, and answers `ps`, `stop` and `shutdown`. */
import type { Socket } from "node:net"
import { Sessions } from "@acp-lifetime/core"
import { Host } from "@acp-lifetime/host"
import * as NodeSink from "@effect/platform-node-shared/NodeSink"
import * as NodeStream from "@effect/platform-node-shared/NodeStream"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { systemError } from "effect/PlatformError"
import * as Schema from "effect/Schema"
import * as Sink from "effect/Sink"
import * as Stdio from "effect/Stdio"
import { compare, type Profile, profileOf } from "./differences.ts"
import { shutdownLine, readLine, type Reply, type Request } from "@acp-lifetime/bridge/local/controlProtocol"

/** Why a host exits. After `unused`, a bridge that connected at the last moment starts a new host. */
export type ExitReason = "shutdown" | "unused"

/** What the host needs to know in order to answer on its socket. */
export interface Control {
  readonly version: string
  /** How this host was started. */
  readonly profile: Profile
  /** The host exits when this is completed. */
  readonly exit: Deferred.Deferred<ExitReason>
}

const decodeRequest: (line: unknown) => Effect.Effect<Request, Schema.SchemaError> = Schema.decodeUnknownEffect(
  Schema.fromJsonString(
    Schema.Union([
      Schema.TaggedStruct("Attach", {
        launch: Schema.Struct({
          version: Schema.String,
          build: Schema.String,
          args: Schema.Array(Schema.String),
          cwd: Schema.String,
          env: Schema.Record(Schema.String, Schema.String),
        }),
        mayReplace: Schema.Boolean,
      }),
      Schema.TaggedStruct("Status", {}),
      Schema.TaggedStruct("Stop", { sessionId: Schema.String }),
      Schema.TaggedStruct("Shutdown", { force: Schema.Boolean }),
    ]),
  ),
)

const refused = (message: string): Reply => ({ _tag: "Refused", message })

const workingSessions: Effect.Effect<ReadonlyArray<string>, never, Sessions.Sessions> = Sessions.Sessions.use(
  ({ list }) => Effect.map(list, (all) => all.filter(({ working }) => working).map(({ info }) => info.id)),
)

const answerAttach = Effect.fnUntraced(function* (
  { version, profile }: Control,
  { launch, mayReplace }: Extract<Request, { _tag: "Attach" }>,
): Effect.fn.Return<Reply, never, Host.Host | Sessions.Sessions> {
  const { code, settings, hostOnlyFlags } = compare(profile, profileOf(launch))
  const isWorking = (yield* workingSessions).length > 0
  const isInUse = isWorking || (yield* (yield* Host.Host).clients) > 0
  if ((code || settings.length > 0) && mayReplace && !isInUse) return { _tag: "Exiting" }
  if (settings.length > 0) {
    const use = isWorking ? 'has work running (see "acp-lifetime ps")' : "has another editor connected"
    return refused(
      `The background host ${use}, and was started with other settings: ${settings.join(", ")}. ` +
        "It would run this editor's commands with those. To get a second host, set ACP_LIFETIME_STATE_DIR to another " +
        'folder for this editor. Or make the settings the same, leave out --persist, or run "acp-lifetime shutdown".',
    )
  }
  // The host's running work may be waiting for this very editor, so another version is no reason to refuse.
  const other = launch.version === version ? "another build of it or of its agent" : launch.version
  const notice =
    `The background host runs acp-lifetime ${version}, and this editor has started ${other}. ` +
    'The host is replaced once it has no work and no editor, or after "acp-lifetime shutdown".'
  const note = `The background host keeps what it was started with, which differs in: ${hostOnlyFlags.join(", ")}.`
  return { _tag: "Attached", notice: code ? notice : undefined, note: hostOnlyFlags.length > 0 ? note : undefined }
})

/**
 * Cancels a session's work, and waits until its editors have been sent its last updates. Each connection sends the
 * responses to the cancelled prompts before it closes.
 */
const cancelForExit = Effect.fnUntraced(
  function* (sessionId: string) {
    const session = yield* (yield* Sessions.Sessions).attach(sessionId)
    yield* session.stop("cancel")
    yield* Effect.timeoutOption(session.allCaughtUp, "5 seconds")
  },
  (effect) => Effect.ignore(Effect.scoped(effect)),
)

const shutDown = Effect.fnUntraced(function* (force: boolean): Effect.fn.Return<Reply, never, Sessions.Sessions> {
  const working = yield* workingSessions
  if (working.length > 0 && !force) {
    return refused(`Work is running in ${working.join(", ")}. Wait for it, stop it, or add --force to cancel it.`)
  }
  yield* Effect.forEach(working, cancelForExit, { concurrency: "unbounded" })
  return { _tag: "Exiting" }
})

const answer = Effect.fnUntraced(function* (
  control: Control,
  request: Request,
): Effect.fn.Return<Reply, never, Host.Host | Sessions.Sessions> {
  const host = yield* Host.Host
  switch (request._tag) {
    case "Attach":
      return yield* answerAttach(control, request)
    case "Status": {
      const [clients, sessions] = [yield* host.clients, yield* host.sessions]
      return { _tag: "Status", pid: process.pid, version: control.version, clients, sessions }
    }
    case "Stop":
      return yield* Effect.match(host.cancel(request.sessionId), {
        onSuccess: (): Reply => ({ _tag: "Stopped" }),
        onFailure: ({ message }) => refused(message),
      })
    case "Shutdown":
      return yield* shutDown(request.force)
  }
})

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

/** Serves one connection to the socket. If the host is exiting, the connection stays open until the process ends. */
export const serveCaller = Effect.fnUntraced(function* (
  control: Control,
  socket: Socket,
): Effect.fn.Return<void, never, Host.Host | Sessions.Sessions> {
  const line = yield* Effect.promise(() => readLine(socket))
  if (line === undefined) return void socket.destroy()
  if (yield* Deferred.isDone(control.exit)) return
  const request = yield* Effect.orElseSucceed(decodeRequest(line), () => undefined)
  const reply = request
    ? yield* answer(control, request)
    : refused(`The host runs acp-lifetime ${control.version}, which does not know this request.`)
  socket.write(`${JSON.stringify(reply)}\n`)

  if (reply._tag === "Exiting") {
    yield* Deferred.succeed(control.exit, request?._tag === "Shutdown" ? "shutdown" : "unused")
    return
  }
  if (reply._tag === "Attached") {
    const notifyOfShutdown = Effect.gen(function* () {
      if ((yield* Deferred.await(control.exit)) === "shutdown") socket.end(`${shutdownLine}\n`)
    })
    yield* Effect.onInterrupt((yield* Host.Host).serveStdio(stdioOf(socket)), () => notifyOfShutdown)
  }
  socket.destroySoon()
})
