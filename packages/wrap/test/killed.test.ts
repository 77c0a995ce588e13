/** What the store holds at the moment when the agent gets a prompt, which is all that a killed host leaves. */
import { chunkOf } from "@acp-lifetime/e2e"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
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
    yield* client.submit(id, "Stored")
    expect(yield* wait(next)).toBe("Stored")
  },
)

scenario("a prompt that joins a cycle which the agent has begun is stored before the agent gets it", function* (world) {
  const store = yield* KeyValueStore.KeyValueStore
  const client = yield* connect({ background: true })
  const id = yield* client.newSession()
  world.agent.runs.entries[0]!.update(id, chunkOf("The build is done."))
  yield* client.waitForText(id, "The build is done.")
  const call = yield* client.submit(id, "Joining")
  const diskFull = new KeyValueStore.KeyValueStoreError({ method: "set", message: "The disk is full." })
  const set = vi.spyOn(store, "set").mockReturnValue(Effect.fail(diskFull))
  const next = world.agent.nextPrompt().then((open) => (open.end(), open.text))
  yield* world.pass("300 millis")
  expect((yield* Effect.flip(call.response)).message).toContain("The disk is full.")

  set.mockRestore()
  yield* client.submit(id, "Stored")
  expect(yield* wait(next)).toBe("Stored")
})
