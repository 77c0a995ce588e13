import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { chat, open, pass, replay, scenario, settle, states } from "./support.ts"

scenario("a pause is told live and after a load, and its turn ends only after the reset", function* () {
  const { backend, client, connect, id } = yield* open()
  yield* backend.reply(ScriptedBackend.usageLimit(3_600_000), "Done.")
  yield* Effect.andThen(client.prompt(id, "/bg work"), settle)
  const late = yield* connect()
  yield* Effect.andThen(late.resumeSession(id, replay), settle)
  for (const each of [client, late]) {
    expect(each.text(id)).toMatch(/Paused until .*The quota is spent\./)
    expect(states(each, id).at(-1)).toBe("running")
  }
  yield* pass("1 hour")
  for (const each of [client, late])
    expect([chat(each, id).at(-1), states(each, id).at(-1)]).toEqual(["Done.", "end_turn"])
})
