/** One real OpenCode server for a test file, and the backend that talks to it. */
import {
  createSandbox,
  installOpenCode,
  type OpenCodeServer,
  opencodeVersion,
  type Sandbox,
  type SandboxOptions,
  type ScriptedModel,
  startModel,
  startServer,
} from "@acp-lifetime/e2e"
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { OpenCodeBackend } from "../src/index.ts"

/** The oldest release that the backend supports. */
export const oldestVersion = "2.1.2"

/** The releases that the suite's core runs on. */
export const versions = [...new Set([opencodeVersion, oldestVersion])]

export interface World extends AsyncDisposable {
  readonly model: ScriptedModel
  readonly sandbox: Sandbox
  readonly server: OpenCodeServer
}

export async function startWorld({
  version = opencodeVersion,
  ...options
}: Omit<SandboxOptions, "model"> & { readonly version?: string } = {}): Promise<World> {
  await using stack = new AsyncDisposableStack()
  const model = stack.use(await startModel())
  const sandbox = { ...stack.use(await createSandbox({ model, ...options })), binary: await installOpenCode(version) }
  const server = stack.use(await startServer(sandbox))
  const owned = stack.move()
  return { model, sandbox, server, [Symbol.asyncDispose]: () => owned.disposeAsync() }
}

/** `world` is read at each call, so the layer can be made before the server has started. */
export const backendOn = (world: () => World) =>
  OpenCodeBackend.layer({
    server: Effect.sync(() => ({ url: world().server.url, password: Redacted.make(world().sandbox.password) })),
  }).pipe(Layer.provide(NodeHttpClient.layerNodeHttp))
