/** Puts together the Layers of `acp-lifetime opencode`, which are the ACP agent, core and the OpenCode backend. */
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

/**
 * `--budget` imports this from here, because a dynamic import of the whole library would keep all of the library in the
 * bundle.
 */
export const parseAmount: typeof Budgets.parse = Budgets.parse

/** The one login method of stock `opencode acp`, in both of the forms that clients understand. */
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
  // Starting the server at once would slow the answer to `initialize`. So it starts after a delay, unless a request
  // needs it sooner.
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
