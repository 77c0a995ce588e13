import { History } from "@acp-lifetime/core"
import { Budgets } from "@acp-lifetime/unattended"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { KeyValueStore } from "effect/persistence"
import { cancelled } from "../../acp/test/host.ts"
import { scenario, start } from "./support.ts"

const spend = ScriptedBackend.usage({ input: 10, output: 5, reasoning: 0, cacheRead: 0, cacheWrite: 0 })
/** Each model call spends 15 tokens, which cost 25 cents. */
const spending = { otherwise: () => ["ok", spend] }
const price = () => 0.25
const [tokens, dollars] = [{ unit: "tokens", value: 40 } as const, { unit: "dollars", value: 1 } as const]

const keyOf = (id: string) => `acp-lifetime.journal.budget.${id}`

scenario(
  "caps of different units hold together, and each is replaced and lifted by itself",
  function* () {
    const { type, busy, pass, text } = yield* start({ budgets: { price } })
    yield* type("/budget $1")
    expect(yield* type("/budget 10m")).toBe(
      "The budget is 10m from now on. The cap ends with the editor. The cap of $1.00 still holds.",
    )
    yield* type("work")
    expect(yield* type("/budget")).toBe("Budget: $0.25 of $1.00 spent, and 0s of 10m spent.")
    expect(yield* type("/status")).toMatch(/Budget: \$0.25 of \$1.00 spent.\n- Budget: 0s of 10m spent./)

    const running = yield* busy()
    yield* pass("10 minutes")
    expect(yield* running.response).toEqual(cancelled)
    expect(text()).toMatch(/10m of 10m.*`\/budget off time`/)
    expect(yield* type("/budget 1k tokens")).toContain("The budget is used up: 10m of 10m")
    expect(yield* type("/budget off minutes")).toMatch(/not changed.*names no cap/)
    expect(yield* type("/budget  OFF  Time ")).toContain("The cap of 10m is lifted.")
    expect(yield* type("/budget off time")).toContain("There is no cap on time.")

    for (const line of ["two", "three", "four"]) yield* type(line)
    expect(yield* type("five")).toContain("$1.00 of $1.00")
    yield* type("/budget off")
    expect(yield* type("/budget")).toContain("No budget is set")
  },
  spending,
)

scenario(
  "one call that reaches two caps stops the work once",
  function* () {
    const { type, text } = yield* start({ budgets: { price: () => 1, default: [{ ...tokens, value: 15 }, dollars] } })
    yield* type("work")
    expect(text().match(/The work was stopped/g)).toHaveLength(1)
  },
  spending,
)

scenario(
  "set replaces every cap, add and lift change one, and get gives the one that is nearest its end",
  function* () {
    const { id, inHost, type } = yield* start({ budgets: { price } })
    const budgets = yield* inHost(Budgets.Budgets)
    yield* budgets.set(id, tokens)
    yield* budgets.set(id, dollars)
    expect(yield* budgets.list(id)).toEqual([{ cap: dollars, spent: 0, reached: false }])
    yield* budgets.add(id, tokens)
    yield* type("work")
    expect(yield* budgets.get(id)).toEqual({ cap: tokens, spent: 15, reached: false })
    yield* budgets.lift(id, "tokens")
    expect(yield* budgets.get(id)).toEqual({ cap: dollars, spent: 0.25, reached: false })
    yield* budgets.set(id, undefined)
    expect(yield* budgets.get(id)).toBeUndefined()
  },
  spending,
)

scenario("a record of version 1 keeps its cap or its lifting, and is written back as version 2", function* () {
  const store = yield* KeyValueStore.KeyValueStore
  const { id, quit } = yield* start()
  yield* quit
  const budgets = { price, default: tokens }
  yield* store.set(keyOf(id), '{"version":1,"cap":null,"spent":0}')
  const lifted = yield* start({ id, budgets })
  expect(yield* lifted.type("/budget")).toContain("No budget is set")
  yield* lifted.quit

  yield* store.set(keyOf(id), '{"version":1,"cap":{"unit":"dollars","value":2},"spent":0.75}')
  const migrated = yield* start({ id, budgets })
  yield* migrated.type("/budget 10m")
  yield* migrated.quit
  const { default: fixture } = yield* Effect.promise(
    () => import("./budget-version-2.json", { with: { type: "json" } }),
  )
  expect(JSON.parse((yield* store.get(keyOf(id)))!)).toEqual(fixture)
  const reopened = yield* start({ id, budgets })
  expect(yield* reopened.type("/budget")).toBe("Budget: $0.75 of $2.00 spent, and 0s of 10m spent.")
})

scenario(
  "a fork starts with what is left of its source's caps, and then counts for itself",
  function* () {
    const { client, id, type } = yield* start({ budgets: { price } })
    yield* type("/budget 40 tokens")
    yield* type("/budget $1")
    yield* type("work")
    const { sessionId: fork } = yield* client.request("session/fork", { sessionId: id, cwd: "/" })
    yield* client.prompt(fork, "two")
    expect(yield* client.prompt(fork, "three")).toMatchObject(cancelled)
    yield* client.prompt(fork, "/budget")
    expect(client.text(fork)).toContain("Budget: 45 tokens of 40 tokens spent, and $0.75 of $1.00 spent.")
    expect(yield* type("/budget")).toContain("15 tokens of 40 tokens")
  },
  spending,
)

scenario(
  "a fork of a session that is not open gets no fresh default",
  function* () {
    const budgets = { default: tokens }
    const { id, type, quit } = yield* start({ budgets })
    yield* type("work")
    yield* quit
    const next = yield* start({ budgets })
    const fork = yield* (yield* next.inHost(History.History)).fork(id)
    yield* next.quit
    expect(yield* (yield* start({ budgets, id: fork.id })).type("/budget")).toContain("15 tokens of 40 tokens")
  },
  spending,
)

scenario("a fork whose caps cannot be stored fails, and leaves no uncapped copy", function* () {
  const store = yield* KeyValueStore.KeyValueStore
  let isFull = false
  const set: typeof store.set = (key, value) =>
    isFull && key.includes(".budget.")
      ? Effect.fail(new KeyValueStore.KeyValueStoreError({ method: "set", message: "Disk full" }))
      : store.set(key, value)
  const { backend, id, type, inHost } = yield* Effect.provideService(start(), KeyValueStore.KeyValueStore, {
    ...store,
    set,
  })
  yield* type("work")
  yield* type("/budget 40 tokens")
  isFull = true
  const { message } = yield* Effect.flip((yield* inHost(History.History)).fork(id))
  expect(message).toContain("could not be given its source's budget")
  expect((yield* backend.called("remove")).args).not.toContain(id)
})
