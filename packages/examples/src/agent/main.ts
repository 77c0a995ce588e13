/** A complete ACP agent for an OpenAI-compatible model. Set MODEL_URL, MODEL_KEY, MODEL and HISTORY_DIR. */
import { OpenAiClient, OpenAiLanguageModel } from "@effect/ai-openai-compat"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as NodeServices from "@effect/platform-node/NodeServices"
import { CommandExecutor, InProcessBackend, LanguageModelStep, Lifetime, Turns } from "acp-lifetime"
import { AcpAgent, AcpTranslation } from "acp-lifetime/acp"
import { Config, Effect, Layer } from "effect"
import { FetchHttpClient } from "effect/http"
import { KeyValueStore } from "effect/persistence"

// A missing setting is reported before the agent serves, and an editor shows only what goes to standard error.
console.log = console.error

const backend = InProcessBackend.layerDurable({ step: LanguageModelStep.make({ system: "Be brief." }) }).pipe(
  Layer.provide(Layer.unwrap(Effect.map(Config.String("HISTORY_DIR"), KeyValueStore.layerFileSystem))),
  Layer.provide(Layer.unwrap(Effect.map(Config.String("MODEL"), (model) => OpenAiLanguageModel.layer({ model })))),
  Layer.provide(OpenAiClient.layerConfig({ apiUrl: Config.String("MODEL_URL"), apiKey: Config.Redacted("MODEL_KEY") })),
  Layer.provide(FetchHttpClient.layer),
)

const main = Effect.gen(function* () {
  const commands = yield* CommandExecutor.CommandExecutor
  const turns = yield* Turns.Turns
  yield* commands.register({
    name: "refine",
    description: "Answer, review the answer, then improve it",
    execute: Effect.fnUntraced(function* (invocation) {
      for (const prompt of [invocation.text, "List the faults of your answer.", "Answer again, without them."]) {
        const outcome = yield* turns.cycle(invocation, prompt)
        if (outcome._tag !== "Completed") return
      }
    }),
  })
  yield* AcpAgent.serveStdio({ info: { name: "example-agent", version: "1.0.0" } })
})

const services = Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(
  Layer.provideMerge(backend),
  Layer.provideMerge(NodeServices.layer),
)

NodeRuntime.runMain(main.pipe(Effect.scoped, Effect.provide(services)))
