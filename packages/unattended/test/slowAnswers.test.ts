/** What a client does while the host is still waiting for its store or its backend. */
import { Backend } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { KeyValueStore } from "effect/persistence"
import { cancelled } from "../../acp/test/host.ts"
import { scenario, settle, start } from "./support.ts"

scenario("a prompt that is withdrawn while it is being stored never runs", function* () {
  const store = yield* KeyValueStore.KeyValueStore
  const disk = ScriptedBackend.gate()
  const slow = KeyValueStore.make({
    ...store,
    set: (key, value) =>
      Effect.andThen(String(value).includes("withdrawn") ? disk.wait : Effect.void, store.set(key, value)),
  })
  const { busy, client, id, inputs } = yield* Effect.provideService(start(), KeyValueStore.KeyValueStore, slow)
  const first = yield* busy()
  const second = yield* client.submit(id, "withdrawn")
  yield* disk.reached
  yield* Effect.andThen(second.cancel, settle)
  yield* Effect.andThen(disk.open, settle)
  yield* first.finish
  expect([yield* second.response, yield* inputs]).toEqual([cancelled, ["working"]])
})

const choices = ["paid", "free"].map((value) => ({ value, name: value }))

scenario(
  "a turn that starts while a new model's price is being looked up is stopped if there is none",
  function* () {
    const lookUp = ScriptedBackend.gate()
    let priced = true
    const read = () => Effect.suspend(() => Effect.as(priced ? Effect.void : lookUp.wait, { priced }))
    const { busy, client, id, type, text } = yield* Effect.provideService(start(), Backend.BackendUsage, { read })
    yield* type("/budget $2")
    priced = false
    yield* client.request("session/set_config_option", { sessionId: id, configId: "model", value: "free" })
    yield* lookUp.reached
    const turn = yield* busy()
    yield* Effect.andThen(lookUp.open, settle)
    yield* turn.finish
    expect([yield* turn.response, text()]).toMatchObject([cancelled, expect.stringContaining("has no price")])
  },
  { options: [{ id: "model", name: "Model", category: "model", value: "paid", choices }] },
)
