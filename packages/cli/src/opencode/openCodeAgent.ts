/** The layers of `acp-lifetime opencode`: ACP over core, over OpenCode. */
import { AcpAgent } from "@acp-lifetime/acp"
import { Lifetime } from "@acp-lifetime/core"
import { Budgets, Unattended } from "@acp-lifetime/unattended"
import { OpenCodeBackend } from "@acp-lifetime/opencode"
import * as Effect from "effect/Effect"
import { HttpClient } from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import type { Stdio } from "effect/Stdio"
import type { Agent } from "../host/runHost.ts"
import type { Server } from "./server.ts"
import { endStartUp } from "../process/startUp.ts"
import * as StockExtensions from "./stockExtensions.ts"
import { telemetryIfWanted } from "../telemetry/loadIfEnabled.ts"

export interface Options {
  readonly server: Server
  readonly binary: string
  readonly version: string
  /** The caps with which each session starts. */
  readonly budget: Budgets.Caps
}

/** The command line takes this from here, since a dynamic import of the library would keep all of it in the bundle. */
export const parseAmount: typeof Budgets.parse = Budgets.parse

/** Stock's one method, in both of the forms in which a client can run it. */
const authMethods =
  (binary: string): AcpAgent.Options["authMethods"] =>
  (client) => [
    {
      id: "opencode-login",
      name: "Login with opencode",
      description: "Run `opencode auth login` in the terminal",
      ...(client.auth?.terminal === true && { type: "terminal", args: ["--login"] }),
      ...(client._meta?.["terminal-auth"] === true && {
        _meta: { "terminal-auth": { command: binary, args: ["auth", "login"], label: "OpenCode Login" } },
      }),
    },
  ]

export const makeAgent = ({ server, binary, version, budget }: Options): Agent<HttpClient> => {
  const backend = OpenCodeBackend.layer({ server: Effect.tap(server.endpoint, endStartUp) }).pipe(
    Layer.provide(Layer.succeed(HttpClient, server.client)),
  )
  const services = Layer.merge(Unattended.layer({ budgets: { default: budget } }), StockExtensions.layer).pipe(
    Layer.provideMerge(Lifetime.layer),
    Layer.provideMerge(backend),
    Layer.provideMerge(telemetryIfWanted(version)),
  )
  // A booting server would slow the answer to `initialize`. The first request that needs it starts it, or else this does.
  const warmUp = server.endpoint.pipe(Effect.ignore, Effect.delay("200 millis"), Effect.forkScoped)
  return {
    layer: Layer.provideMerge(Layer.effectDiscard(warmUp), services),
    options: {
      info: { name: "acp-lifetime", title: "OpenCode (acp-lifetime)", version },
      authMethods: authMethods(binary),
      capabilitiesMeta: StockExtensions.capabilitiesMeta,
    },
  }
}

/** Serves one client until it goes away. */
export const serveStdio = <R>({ layer, options }: Agent<R>): Effect.Effect<void, never, R | Stdio> =>
  Effect.provide(AcpAgent.serveStdio(options), layer)
