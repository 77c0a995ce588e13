/** An agent that lists the session's directory, shown through `WholeMessages` in place of `AcpTranslation.layer`. */
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as NodeServices from "@effect/platform-node/NodeServices"
import { InProcessBackend, Lifetime } from "acp-lifetime"
import { AcpAgent } from "acp-lifetime/acp"
import { Effect, FileSystem, Layer } from "effect"
import * as WholeMessages from "./WholeMessages.ts"

const step = Effect.fnUntraced(function* ({ session, text }: InProcessBackend.StepContext) {
  const fs = yield* FileSystem.FileSystem
  for (const name of (yield* fs.readDirectory(session.directory)).toSorted()) yield* text(`- ${name}\n`)
})

const services = Layer.merge(Lifetime.layer, WholeMessages.layer).pipe(
  Layer.provideMerge(InProcessBackend.layer({ step })),
  Layer.provideMerge(NodeServices.layer),
)

NodeRuntime.runMain(AcpAgent.serveStdio().pipe(Effect.provide(services)))
