/** The names under which the engine stores sessions, on a store that ignores letter case as some file systems do. */
import { CycleEngine } from "@acp-lifetime/model"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { KeyValueStore } from "effect/persistence"

const record = (data: unknown) => JSON.stringify({ version: 1, data })

it.effect("keeps ids apart that differ in letter case, beside a session that the first release has stored", () =>
  Effect.gen(function* () {
    const inner = yield* KeyValueStore.KeyValueStore
    const store = Object.assign(Object.create(inner), {
      get: (key: string) => inner.get(key.toLowerCase()),
      set: (key: string, value: string) => inner.set(key.toLowerCase(), value),
    }) as KeyValueStore.KeyValueStore
    const session = { id: "Abc", directory: "/Abc", updatedAt: 1, started: 0, ended: 0, permissions: [] }
    yield* store.set("acp-lifetime.Abc.0", record({ session, keep: 0, cycles: [] }))
    yield* store.set("acp-lifetime.Abc.head", record({ length: 1 }))
    const start = CycleEngine.make(() => Effect.succeed({ _tag: "Completed" }), store)

    const first = yield* start
    const added = ["abc", "ABC", "Xyz", "xyz"]
    for (const id of added) yield* first.add({ id, directory: `/${id}` })
    const second = yield* start
    for (const id of ["Abc", ...added]) expect((yield* second.get(id)).info).toMatchObject({ id, directory: `/${id}` })
  }).pipe(Effect.provide(KeyValueStore.layerMemory)),
)
