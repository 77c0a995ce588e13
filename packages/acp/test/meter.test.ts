import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { connect, endTurn, open, scenario, timeline } from "./host.ts"

const { gate, tool, usage } = ScriptedBackend

scenario("the meter is sent after each step, while the turn still runs", function* () {
  const { backend, client, id } = yield* open()
  const held = gate()
  yield* backend.reply([usage({ input: 100 }), tool("read")], [held.wait, "done", usage({ input: 150 })])
  const { response } = yield* client.submit(id, "go")
  expect(yield* client.waitForUpdate(id, "usage_update")).toMatchObject({ used: 100, size: 1000 })
  yield* held.open
  yield* response
  expect(client.updates(id, "usage_update")).toMatchObject([{ used: 100 }, { used: 150 }])
  expect(timeline(client).slice(-2)).toEqual(["usage_update", "end_turn"])
})

scenario("text does not wait for a backend that is slow to tell the usage", function* () {
  const { backend, client, id } = yield* open()
  const reading = yield* backend.hold("usage")
  yield* backend.reply([usage({ input: 100 }), tool("read")], "next step")
  const { response } = yield* client.submit(id, "go")
  yield* client.waitForText(id, "next step")
  yield* reading.open
  expect(yield* response).toMatchObject(endTurn)
  expect(client.updates(id, "usage_update")).toMatchObject([{ used: 100 }])
})

scenario("the meter follows a failed turn, a compaction, an undo and a load", function* () {
  const { backend, client, id } = yield* open()
  const compact: ScriptedBackend.Action = (step) =>
    Effect.andThen(
      step.report({ _tag: "CompactionStarted", compactionId: "c", reason: "auto" }),
      step.report({
        _tag: "CompactionEnded",
        summary: "short",
        usage: { input: 900, output: 30, reasoning: 0, cacheRead: 0, cacheWrite: 0 },
      }),
    )
  yield* backend.reply(
    ["one", usage({ input: 100 })],
    [usage({ input: 900 }), tool("read")],
    ScriptedBackend.failure("broken", "The model failed."),
    compact,
  )
  const latest = () => client.updates(id, "usage_update").at(-1)?.used
  yield* client.prompt(id, "first")
  yield* Effect.flip(client.prompt(id, "second"))
  expect(latest()).toBe(900)
  yield* client.prompt(id, "third")
  expect(latest()).toBe(30)

  const before = client.updates(id, "usage_update").length
  yield* client.prompt(id, "/undo 2")
  expect(client.updates(id, "usage_update").slice(before)).toMatchObject([{ used: 100 }])

  yield* client.request("session/close", { sessionId: id })
  const other = yield* connect()
  yield* other.loadSession(id)
  expect(other.updates(id, "usage_update")).toMatchObject([{ used: 100, size: 1000 }])
})
