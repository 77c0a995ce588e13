/** A host on a scripted backend and a test clock, on a real port, and editors that reach it through a real bridge. */
import { once } from "node:events"
import { PassThrough } from "node:stream"
import { AcpTranslation } from "@acp-lifetime/acp"
import { Journal, Lifetime, Sessions } from "@acp-lifetime/core"
import { Bridge, Host, WebSocketClient, WebSocketServer } from "@acp-lifetime/host"
import { readLines } from "@acp-lifetime/shared/lineSplitter"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Context, type Duration, Effect, Exit, Layer, ManagedRuntime, Redacted, Scope } from "effect"
import { KeyValueStore } from "effect/persistence"
import { TestClock } from "effect/testing"
import { type ClientOptions, WebSocket } from "ws"
import { Editor } from "../../e2e/src/editor.ts"
import { startWire } from "../../e2e/src/wire.ts"

export const token = "the-token"
export const eventually = { timeout: 20_000, interval: 5 }

export const hostLayer = Host.layer().pipe(
  Layer.provideMerge([Lifetime.layer, AcpTranslation.layer]),
  Layer.provide(Layer.succeed(Sessions.WhenUnattended, "continue")),
)

/** An editor on a bridge that runs inside the test. `output` is the pipe that it reads. */
export function bridged(connect: Bridge.Connect) {
  const [input, output] = [new PassThrough(), new PassThrough()]
  const exited = Bridge.run({ input, output, connect }).then((ok) => ({ code: ok ? 0 : 1, signal: null }))
  const editor = new Editor({
    cwd: "/project",
    start(onLine) {
      readLines(output, onLine)
      const writeLine = (line: string) => input.writable && input.write(`${line}\n`)
      const closeStdin = () => void input.end()
      return { pid: undefined, exited, stderr: () => "", writeLine, closeStdin, signal() {}, reap: () => exited }
    },
  })
  return Object.assign(editor, { output })
}

export async function startStage(options: Partial<WebSocketServer.Options> = {}) {
  const runtime = ManagedRuntime.make(
    Layer.mergeAll(ScriptedBackend.layer(), KeyValueStore.layerMemory).pipe(Layer.provideMerge(TestClock.layer())),
  )
  const run = runtime.runPromise
  const backend = await run(ScriptedBackend.ScriptedBackend)
  const stack = new AsyncDisposableStack()
  stack.defer(() => runtime.dispose())
  const editors = new AsyncDisposableStack()

  /** A host with the journal that the last one left. */
  async function startHost() {
    const scope = Scope.makeUnsafe()
    const store = await run(KeyValueStore.KeyValueStore)
    let isDead = false
    const mortal = {
      ...store,
      set: (key: string, value: string | Uint8Array) => (isDead ? Effect.void : store.set(key, value)),
      remove: (key: string) => (isDead ? Effect.void : store.remove(key)),
    }
    const journal = Journal.layer.pipe(Layer.provide(Layer.succeed(KeyValueStore.KeyValueStore, mortal)))
    const services = await run(Layer.buildWithScope(Layer.fresh(Layer.provide(hostLayer, journal)), scope))
    const { url } = await WebSocketServer.listen({
      host: "127.0.0.1",
      port: 0,
      token: Redacted.make(token),
      ...options,
    }).pipe(Effect.provideContext(services), Scope.provide(scope), run)
    const kill = () => ((isDead = true), run(Scope.close(scope, Exit.void)))
    stack.defer(kill)
    return { url, kill, service: Context.get(services, Host.Host), sessions: Context.get(services, Sessions.Sessions) }
  }

  let host = await startHost()
  const wire = stack.use(await startWire(host.url))

  /** An editor, not yet initialized, on a bridge that goes through the wire. */
  function editor(client: Partial<WebSocketClient.Options> = {}) {
    return editors.use(bridged(WebSocketClient.connect({ url: wire.url, token, ...client })))
  }

  return {
    run,
    backend,
    wire,
    editor,
    url: () => host.url,
    sessions: () => host.sessions,
    clients: () => run(host.service.clients),
    adjust: (duration: Duration.Input) => run(TestClock.adjust(duration)),
    inputs: async () => (await run(backend.requests)).flatMap(({ inputs }) => inputs),
    async session(client?: Partial<WebSocketClient.Options>) {
      const opened = editor(client)
      await opened.initialize()
      return { editor: opened, id: (await opened.newSession()).sessionId }
    },
    /** Ends the host without a word to its journal or its clients. */
    async kill() {
      wire.unplug()
      await host.kill()
    },
    async restart() {
      host = await startHost()
      wire.plugIn(host.url)
    },
    /** Opens a WebSocket straight to the host. A refusal gives its HTTP status. */
    open: (client: ClientOptions = bearer(token), protocols: Array<string> = [], url = host.url) =>
      new Promise<WebSocket | number | undefined>((resolve, reject) => {
        const socket = new WebSocket(url, protocols, client)
        stack.defer(() => socket.terminate())
        socket.on("open", () => resolve(socket)).on("error", reject)
        socket.on("unexpected-response", (_, response) => resolve(response.statusCode))
      }),
    [Symbol.asyncDispose]: () => editors.disposeAsync().finally(() => stack.disposeAsync()),
  }
}

export const bearer = (text: string): ClientOptions => ({ headers: { authorization: `Bearer ${text}` } })

/** The protocol version with which the host answers `initialize` on this socket. */
export async function initializeOn(socket: unknown): Promise<unknown> {
  if (!(socket instanceof WebSocket)) return socket
  socket.send(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: { protocolVersion: 1 } }))
  return JSON.parse(String(await once(socket, "message").then(([data]) => data))).result.protocolVersion
}
