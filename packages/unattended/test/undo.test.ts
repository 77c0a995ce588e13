/** Nothing that the user did not send makes an undo final. */
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { scenario, settle, start } from "./support.ts"

scenario("a loop waits while an undo can be taken back, also after a restart, and goes on after /redo", function* () {
  const first = yield* start()
  yield* first.type("/loop 1m tick")
  expect(yield* first.type("/undo")).toContain("until your next message")
  yield* first.pass("1 minute", 3)
  expect(first.text().match(/The next round waits/g)).toHaveLength(1)
  yield* first.quit

  const { inputs, pass, type } = yield* start({ id: first.id })
  yield* pass("1 minute", 3)
  expect(yield* inputs).toEqual(["tick"])
  expect(yield* type("/redo")).toContain("Put back one turn")
  expect(yield* inputs).toEqual(["tick", "tick"])
})

scenario("a prompt or a new loop after an undo is the user's next message, and the waiting loop goes on", function* () {
  const { inputs, pass, type } = yield* start()
  yield* type("/loop 1m tick")
  for (const message of ["hello", "/loop 1h tock"]) {
    yield* type("/undo")
    yield* pass("1 minute")
    yield* type(message)
    yield* settle
  }
  expect(yield* inputs).toEqual(["tick", "hello", "tick", "tock", "tick"])
})

scenario("a round that becomes due during an undo waits for it", function* () {
  const { backend, client, id, inputs, pass, type } = yield* start()
  yield* type("/loop 5s tick")
  const hold = yield* backend.hold("stage")
  const undo = yield* client.submit(id, "/undo")
  yield* hold.reached
  yield* pass("5 seconds")
  yield* hold.open
  yield* undo.response
  yield* pass("5 seconds")
  expect(yield* inputs).toEqual(["tick"])
})

scenario("a goal's next round waits for an undo that was made during its check, and a new goal does not", function* () {
  const checking = ScriptedBackend.gate()
  const verdicts = [Effect.as(checking.wait, { _tag: "NotMet" } as const)]
  const check = () => verdicts.shift() ?? Effect.succeed({ _tag: "Met" } as const)
  const { inputs, type } = yield* start({ goals: { check } })
  yield* type("/goal win")
  yield* checking.reached
  expect(yield* type("/undo")).toContain("Undid")
  yield* Effect.andThen(checking.open, settle)
  expect(yield* inputs).toHaveLength(1)
  expect(yield* type("/redo")).toContain("Put back one turn")
  expect(yield* inputs).toHaveLength(2)

  yield* type("/undo")
  yield* type("/goal win again")
  expect(yield* inputs).toHaveLength(3)
})
