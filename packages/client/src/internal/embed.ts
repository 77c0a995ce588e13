/** A client of a host that runs in this process. */
import { resolve } from "node:path"
import { Agents, Backend, Journal, Lifetime, Sessions } from "@acp-lifetime/core"
import { FileStore, Inbox, SessionRpc, SessionServer, ShellCheck } from "@acp-lifetime/host"
import { OpenCodeServer } from "@acp-lifetime/opencode"
import { Unattended } from "@acp-lifetime/unattended"
import { AcpBackend } from "@acp-lifetime/wrap"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as KeyValueStore from "effect/persistence/KeyValueStore"
import * as RpcTest from "effect/rpc/RpcTest"
import { makeClient } from "./client.ts"
import { makeLink } from "./link.ts"
import type { Client } from "./types.ts"

/** The options of `embed`. */
export interface EmbedOptions {
  /** A directory in which sessions outlive this process. One process at a time may use it. */
  readonly store?: string | undefined
  /** Variables that the agents get on top of this process's. `undefined` removes one. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined
  /** The path of the OpenCode binary. By default `opencode` is looked up in `PATH`. */
  readonly opencodeBinary?: string | undefined
  /** Lets other clients `connect` to these sessions, through an HTTP server of yours. */
  readonly serve?: SessionServer.Options | undefined
}

function backendFor(
  agent: Agents.Agent,
  { store, env, opencodeBinary }: EmbedOptions,
): Layer.Layer<Backend.Backend, Backend.BackendError, KeyValueStore.KeyValueStore> {
  if (agent === "opencode") return OpenCodeServer.layer({ binary: opencodeBinary, env })
  const [command, ...args] = typeof agent === "string" ? [] : agent
  if (command === undefined) {
    const message = 'An agent is "opencode", or the command of an ACP agent as an array, such as ["gemini", "--acp"].'
    return Layer.effect(Backend.Backend, Effect.fail(new Backend.BackendError({ reason: "invalid", message })))
  }
  const launch = { command, args, env: { ...process.env, ...env } }
  return store === undefined ? AcpBackend.layer(launch) : AcpBackend.layerDurable(launch)
}

const hostLayer = (options: EmbedOptions): Layer.Layer<SessionServer.Requirements> =>
  Inbox.layer({ file: options.store === undefined ? undefined : resolve(options.store, "inbox.jsonl") }).pipe(
    Layer.provideMerge(
      Unattended.layer({
        jobs: {
          shell: (command, { directory }) =>
            ShellCheck.run(command, { cwd: directory, env: { ...process.env, ...options.env } }),
        },
      }),
    ),
    Layer.provideMerge(Lifetime.layer),
    Layer.provide([Agents.layer((agent) => backendFor(agent, options), { default: "opencode" }), Journal.layer]),
    Layer.provide([
      options.store === undefined ? KeyValueStore.layerMemory : FileStore.layer(resolve(options.store)),
      Layer.succeed(Sessions.WhenUnattended, "continue"),
    ]),
  )

/** Builds the services, and gives a client of them. */
export const embedServices = (
  services: Layer.Layer<SessionServer.Requirements>,
  serve?: SessionServer.Options,
): Promise<Client> =>
  Effect.gen(function* () {
    const host = yield* Layer.build(Layer.provideMerge(SessionServer.layerHandlers(), services))
    if (serve) yield* Effect.provideContext(SessionServer.mount(serve), host)
    // Despite its module's name, this is the ordinary RPC client and server, joined in memory.
    const dial = Effect.provideContext(RpcTest.makeClient(SessionRpc.group, { flatten: true }), host)
    return yield* makeLink({ dial, address: "this process", reconnectFor: 0 })
  }).pipe(
    // Standard output is the caller's.
    Effect.provideService(Logger.LogToStderr, true),
    makeClient,
  )

/** Runs a host in this process until the client is closed. Each agent starts when a session first needs it. */
export const embed = (options: EmbedOptions = {}): Promise<Client> => embedServices(hostLayer(options), options.serve)
