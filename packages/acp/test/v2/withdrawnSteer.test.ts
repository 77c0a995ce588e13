import { Backend } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { turnIdOf } from "../../src/internal/v2/inserted.ts"
import { open, scenario, settle } from "./support.ts"

scenario("a steer that leaves the intake unread while its command goes on is sent again", function* () {
  const { backend, client, id, inputs } = yield* open()
  const { inputId, withdraw } = yield* Backend.Backend
  const held = ScriptedBackend.gate()
  yield* backend.reply(["working", held.wait])
  yield* Effect.all([client.prompt(id, "/rounds 2"), held.reached])
  const steer = yield* client.submit(id, "Also this", "key")
  yield* Effect.all([client.settle, settle])
  yield* withdraw(id, inputId(id, turnIdOf(id, "key")))
  yield* Effect.all([settle, held.open, settle])
  expect(yield* inputs).toEqual(["round 1", "Also this"])
  yield* Effect.all([steer.response, client.cancel(id), settle])
})
