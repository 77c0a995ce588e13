import { InProcessBackend } from "@acp-lifetime/model"
import { describe, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as KeyValueStore from "effect/persistence/KeyValueStore"
import { BackendContract, ScriptedBackend } from "../src/index.ts"
import { scriptedReply } from "../src/internal/contract/driver.ts"
import { makeModel, type Model } from "../src/internal/scripted/model.ts"

class TestModel extends Context.Service<TestModel, Model>()("TestModel") {}

const model = Layer.sync(TestModel, () => makeModel(() => "unscripted"))
const step = (context: InProcessBackend.StepContext) => TestModel.use(({ step }) => step(context))
const driver = TestModel.useSync(({ reply, requests }): BackendContract.Driver => ({
  directory: "/project",
  script: (replies) =>
    Effect.as(reply(...replies.map(scriptedReply)), {
      marker: "",
      requests: Effect.map(requests.all, (all) => all.map(({ history }) => JSON.stringify(history))),
    }),
}))
const abilities = ["permissions", "questions", "failures", "history", "sessions"] as const

/** A store that takes its time, so that calls interleave with writes. */
const slowStore = Layer.effect(
  KeyValueStore.KeyValueStore,
  KeyValueStore.KeyValueStore.useSync((store) => ({
    ...store,
    set: (key, value) => Effect.andThen(Effect.yieldNow, store.set(key, value)),
  })),
).pipe(Layer.provide(KeyValueStore.layerMemory))

describe("the in-process backend, in memory", () => {
  BackendContract.run(it, { layer: Layer.provideMerge(InProcessBackend.layer({ step }), model), driver, abilities })
})

describe("the in-process backend, durable", () => {
  const layer = InProcessBackend.layerDurable({ step }).pipe(Layer.provide(slowStore), Layer.provideMerge(model))
  BackendContract.run(it, { layer, driver, abilities })
})

describe("the scripted backend", () => {
  const choices = ["build", "plan"].map((value) => ({ value, name: value }))
  BackendContract.run(it, {
    layer: ScriptedBackend.layer({
      options: [{ id: "mode", name: "Mode", value: "build", choices }],
      usage: { contextSize: 1000, cost: 1 },
    }),
    driver: BackendContract.scriptedDriver,
    abilities: [...abilities, "commands", "options", "usage"],
  })
})
