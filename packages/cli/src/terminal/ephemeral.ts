/** Serves `run --ephemeral` from this process, with the parts of the user's host that a job needs. */
import { duplexPair } from "node:stream"
import { currentPlace } from "@acp-lifetime/bridge/local/place"
import type { Client } from "@acp-lifetime/client"
import { connectOver } from "@acp-lifetime/client/connectOver"
import { Journal, Lifetime } from "@acp-lifetime/core"
import { Launches, SessionServer, ShellCheck } from "@acp-lifetime/host"
import { safeText } from "@acp-lifetime/shared/terminalText"
import { Unattended } from "@acp-lifetime/unattended"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as LogLevel from "effect/LogLevel"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as References from "effect/References"
import { backendFor } from "../host/backendFor.ts"
import { platform } from "../process/program.ts"
import { userStore } from "../store/userStore.ts"
import { beforeExit } from "./leaving.ts"

/** The result says what has failed, so by default only errors are logged, and the agent's stderr is left out. */
export async function embedHost(flags: Readonly<Record<string, string>>, logLevel = "error"): Promise<Client> {
  const level = LogLevel.values.find((each) => logLevel.startsWith(each.toLowerCase())) ?? "Error"
  const onStderr = (text: string): unknown => LogLevel.isLessThan(level, "Warn") && process.stderr.write(safeText(text))
  const runtime = Unattended.layer({ jobs: { shell: ShellCheck.inLaunch } }).pipe(
    Layer.provideMerge(Lifetime.layer),
    Layer.provideMerge(Launches.layer({ backendFor: (launch) => backendFor(launch, onStderr) })),
    Layer.provide(Journal.layerEphemeral),
    Layer.provide(userStore("ephemeral")),
    Layer.provideMerge([platform, Layer.succeed(References.MinimumLogLevel, level)]),
    ManagedRuntime.make,
  )
  beforeExit(() => runtime.dispose())
  const [clientEnd, hostEnd] = duplexPair()
  await runtime.context()
  runtime.runFork(
    Effect.scoped(Effect.flatMap(SessionServer.make, (server) => server.serveSocket(hostEnd, currentPlace(flags)))),
  )
  const client = await connectOver(clientEnd)
  beforeExit(client.close)
  return client
}
