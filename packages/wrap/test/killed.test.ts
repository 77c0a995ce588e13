/** What the store holds at the moment when the agent gets a prompt, which is all that a killed host leaves. */
import { Backend, Content } from "@acp-lifetime/core"
import { chunkOf } from "@acp-lifetime/e2e"
import { expect } from "@effect/vitest"
import { Deferred, Effect } from "effect"
import { KeyValueStore } from "effect/persistence"
import { vi } from "vitest"
import { connect } from "../../acp/test/host.ts"
import { scenario, wait } from "./support.ts"

scenario(
  "the agent gets no prompt that the history lacks, since a restart would run that one again",
  function* (world) {
    const store = yield* KeyValueStore.KeyValueStore
    const client = yield* connect()
    const id = yield* client.newSession()
    const diskFull = new KeyValueStore.KeyValueStoreError({ method: "set", message: "The disk is full." })
    const set = vi.spyOn(store, "set").mockReturnValue(Effect.fail(diskFull))
    const unstored = yield* client.submit(id, "Unstored")
    const refused = Effect.map(Effect.flip(unstored.response), ({ message }) => message)
    const next = world.agent.nextPrompt().then((open) => (open.end(), open.text))
    expect(yield* refused).toContain("The disk is full.")

    set.mockRestore()
    const stored = yield* client.submit(id, "Stored")
    expect(yield* wait(next)).toBe("Stored")
    expect(yield* stored.response).toEqual({ stopReason: "end_turn" })
  },
)

scenario("a prompt that joins a cycle which the agent has begun is stored before the agent gets it", function* (world) {
  const store = yield* KeyValueStore.KeyValueStore
  const client = yield* connect({ background: true })
  const id = yield* client.newSession()
  world.agent.runs.entries[0]!.update(id, chunkOf("The build is done."))
  yield* client.waitForText(id, "The build is done.")
  // The runtime admits a prompt like this if it has not yet heard that the cycle has begun.
  const backend = yield* Backend.Backend
  const input = { inputId: backend.inputId(id, "joining"), turnId: "joining", content: Content.from("Joining") }
  yield* backend.admit({ sessionId: id, ...input })
  const hasFailed = yield* Deferred.make<void>()
  const diskFull = new KeyValueStore.KeyValueStoreError({ method: "set", message: "The disk is full." })
  const fail = Effect.andThen(Deferred.succeed(hasFailed, undefined), Effect.fail(diskFull))
  const set = vi.spyOn(store, "set").mockReturnValue(fail)
  const next = world.agent.nextPrompt().then((open) => (open.end(), open.text))
  yield* world.pass("300 millis")
  yield* Deferred.await(hasFailed)

  set.mockRestore()
  const stored = yield* client.submit(id, "Stored")
  expect(yield* wait(next)).toBe("Stored")
  expect(yield* stored.response).toEqual({ stopReason: "end_turn" })
})
