/** The command's layers with the limit on sessions raised, which the command has no flag for. Its argument is the URL. */
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as NodeStdio from "@effect/platform-node/NodeStdio"
import { Lifetime, Limits, Unattended } from "acp-lifetime"
import { AcpAgent, AcpTranslation } from "acp-lifetime/acp"
import { OpenCodeBackend } from "acp-lifetime/opencode"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"

const server = { url: process.argv[2] ?? "", password: Redacted.make(process.env.OPENCODE_PASSWORD ?? "") }

const services = Layer.mergeAll(Unattended.layer(), AcpTranslation.layer, NodeStdio.layer).pipe(
  Layer.provideMerge(Lifetime.layer),
  Layer.provideMerge(OpenCodeBackend.layer({ server })),
  Layer.provide(NodeHttpClient.layerNodeHttpOptions({ keepAlive: true, timeout: 2000 })),
  Layer.provideMerge(Limits.layer({ sessions: 100_000 })),
)

NodeRuntime.runMain(Effect.provide(AcpAgent.serveStdio(), services))
