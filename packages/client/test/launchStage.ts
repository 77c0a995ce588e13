/** A host on `Launches.layer` that can be restarted, with editors and local clients that bring their own variables. */
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { duplexPair } from "node:stream"
import { AcpTranslation } from "@acp-lifetime/acp"
import { type Backend, Journal, Lifetime, Sessions, type Transcript } from "@acp-lifetime/core"
import { Host, Launches, SessionRpc, SessionServer } from "@acp-lifetime/host"
import { TestClient, TestClientV2 } from "@acp-lifetime/testing"
import { Unattended } from "@acp-lifetime/unattended"
import { Context, type Duration, Effect, Exit, Layer, Scope } from "effect"
import { KeyValueStore } from "effect/persistence"
import { RpcClient, RpcSerialization, RpcTest } from "effect/rpc"
import { Socket } from "effect/socket"
import { makeClient } from "../src/internal/client.ts"
import { makeLink } from "../src/internal/link.ts"
import type { Session } from "../src/internal/types.ts"
import * as Inbox from "../../host/src/Inbox.ts"
import { duplexSocket } from "@acp-lifetime/shared/duplexSocket"

export const run = Effect.runPromise

export interface Options {
  readonly backendFor: (launch: Launches.Launch) => Layer.Layer<Backend.Backend, unknown, KeyValueStore.KeyValueStore>
  readonly idleTime?: Duration.Input
}

export async function startStage(options: Options) {
  const stack = new AsyncDisposableStack()
  const root = realpathSync(mkdtempSync(join(tmpdir(), "launches-")))
  stack.defer(() => rmSync(root, { recursive: true, force: true }))
  const stored = new Map<string, string>()

  const scoped = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>, scope = Scope.makeUnsafe()): Promise<A> => {
    stack.defer(() => run(Scope.close(scope, Exit.void)))
    return run(Scope.provide(effect, scope))
  }

  async function startHost() {
    let isDead = false
    const store = KeyValueStore.makeStringOnly({
      get: (key) => Effect.sync(() => stored.get(key)),
      set: (key, value) => Effect.sync(() => isDead || stored.set(key, value)),
      remove: (key) => Effect.sync(() => isDead || stored.delete(key)),
      clear: Effect.sync(() => stored.clear()),
      size: Effect.sync(() => stored.size),
    })
    const layer = Host.layer().pipe(
      Layer.provideMerge(Inbox.layer({ file: join(root, "inbox.json") })),
      Layer.provideMerge([Unattended.layer(), AcpTranslation.layer]),
      Layer.provideMerge(Lifetime.layer),
      Layer.provideMerge(Launches.layer(options)),
      Layer.provide(Journal.layer),
      Layer.provide(Layer.succeed(KeyValueStore.KeyValueStore, store)),
      Layer.provide(Layer.succeed(Sessions.WhenUnattended, "continue")),
    )
    const scope = Scope.makeUnsafe()
    const services = await scoped(Layer.build(Layer.fresh(layer)), scope)
    const server = await scoped(Effect.provideContext(SessionServer.make, services), scope)
    const kill = () => ((isDead = true), run(Scope.close(scope, Exit.void)))
    return { services, server, scope, kill, host: Context.get(services, Host.Host) }
  }

  let current = await startHost()
  const clientOn = async (dial: Parameters<typeof makeLink>[0]["dial"]) =>
    stack.use(await makeClient(makeLink({ dial, address: "the test", reconnectFor: 0 })))
  /** The test clients check for unanswered requests as their scope closes, so each leaves first. */
  const leavingAtEnd = <A extends TestClient.Connection>(editor: A): A => {
    stack.defer(() => run(editor.disconnect))
    return editor
  }

  return {
    root,
    scoped,
    stored,
    host: () => current.host,
    service: <I extends Inbox.Inbox | Launches.Launches | Lifetime.Services, S>(key: Context.Key<I, S>): S =>
      Context.getUnsafe(current.services, key),
    folder(name: string): string {
      mkdirSync(join(root, name), { recursive: true })
      return join(root, name)
    },
    async editor(client: Host.Client, editorOptions?: TestClient.Options) {
      const serve = (stream: Parameters<typeof current.host.serve>[0]) => current.host.serve(stream, client)
      return leavingAtEnd(await scoped(TestClient.connect(serve, { background: true, ...editorOptions })))
    },
    async editorV2(client: Host.Client) {
      const serve = (stream: Parameters<typeof current.host.serve>[0]) => current.host.serve(stream, client)
      return leavingAtEnd(await scoped(TestClientV2.connect(serve, { shared: true })))
    },
    /** A client on a socket, as a terminal is. */
    async local(place: Launches.Place) {
      const [near, far] = duplexPair()
      await run(Effect.forkIn(current.server.serveSocket(far, place), current.scope))
      const protocol = RpcClient.layerProtocolSocket().pipe(
        Layer.provide([Layer.effect(Socket.Socket, duplexSocket(near)), RpcSerialization.layerNdjson]),
      )
      return clientOn(
        Effect.flatMap(Layer.build(protocol), (context) =>
          Effect.provideContext(RpcClient.make(SessionRpc.group, { flatten: true }), context),
        ),
      )
    },
    /** A client with no place, as the page is. */
    async page() {
      const handlers = await scoped(Effect.provideContext(Layer.build(SessionServer.layerHandlers()), current.services))
      return clientOn(Effect.provideContext(RpcTest.makeClient(SessionRpc.group, { flatten: true }), handlers))
    },
    /** Ends the host without a word to its store, and starts another. */
    async restart() {
      await current.kill()
      current = await startHost()
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  }
}

/** Follows a session in the background, and gives its latest transcript. */
export function watching(session: Session): () => Transcript.Transcript | undefined {
  let latest: Transcript.Transcript | undefined
  void (async () => {
    for await (const transcript of session.watch()) latest = transcript
  })().catch(() => {})
  return () => latest
}
