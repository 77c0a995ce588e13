import { CommandExecutor, InterruptionIntent, Turns } from "@acp-lifetime/core"
import { Host } from "@acp-lifetime/host"
import { ScriptedBackend, TestClient } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, type Scope } from "effect"
import { TestClock } from "effect/testing"
import { hostLayer } from "./support.ts"

const layer = Layer.provideMerge(hostLayer, ScriptedBackend.layer({ usage: { contextSize: 1000, cost: 0.25 } }))
type Services = Layer.Success<typeof layer> | Scope.Scope

const scenario = <Yielded extends Effect.Effect<unknown, unknown, Services>>(
  name: string,
  body: () => Generator<Yielded, void, never>,
) =>
  it.effect(name, () =>
    (Effect.gen(body) as Effect.Effect<void, unknown, Services>).pipe(Effect.scoped, Effect.provide(layer)),
  )

const connect = (options?: TestClient.Options) =>
  Host.Host.use(({ serve }) => TestClient.connect(serve, { background: true, ...options }))

const askToRun = ScriptedBackend.tool("shell", { permission: { action: "shell", resources: ["make"] } })
const endTurn = { stopReason: "end_turn" }

/** One client on a session. `/rounds` runs three cycles, an hour apart, and `heard` has what its executor and hook hear. */
const setUp = Effect.gen(function* () {
  const turns = yield* Turns.Turns
  const heard: Array<string> = []
  yield* (yield* InterruptionIntent.InterruptionIntent).onInterrupt(({ intent }) => void heard.push(`hook ${intent}`))
  yield* (yield* CommandExecutor.CommandExecutor).register({
    name: "rounds",
    execute: Effect.fnUntraced(function* (invocation, { signal }) {
      signal.addEventListener("abort", () => heard.push(`signal ${signal.reason?.intent}`))
      for (const round of [1, 2, 3]) {
        if (round > 1) yield* Effect.sleep("1 hour")
        yield* turns.cycle(invocation, `round ${round}`)
      }
    }),
  })
  const client = yield* connect()
  const [host, backend] = [yield* Host.Host, yield* ScriptedBackend.ScriptedBackend]
  return { host, backend, client, heard, id: yield* client.newSession() }
})

scenario("session/close only detaches: the command and the queue go on, and a load shows them once", function* () {
  const { backend, client, heard, id } = yield* setUp
  yield* backend.reply("One.", "Two.", "Three.", "Queued.")
  const calls = [yield* client.submit(id, "/rounds"), yield* client.submit(id, "Afterwards")]
  yield* client.waitForText(id, "One.")
  yield* client.request("session/close", { sessionId: id })
  for (const call of calls) expect(yield* call.response).toMatchObject({ stopReason: "cancelled" })

  yield* TestClock.adjust("2 hours")
  yield* backend.emitted("CycleEnded", 4)
  expect(heard).toEqual([])
  const next = yield* connect()
  yield* next.loadSession(id)
  expect(next.text(id).replaceAll("\n", "")).toBe("One.Two.Three.Queued.")
})

scenario(
  "session/close leaves a permission request for the next client, whose Cancel reaches the executor",
  function* () {
    const { backend, client, heard, id } = yield* setUp
    yield* backend.reply(askToRun, "Made.")
    yield* client.submit(id, "/rounds")
    const first = yield* client.asked()
    yield* client.request("session/close", { sessionId: id })
    expect(first.state()).toBe("withdrawn")
    yield* client.disconnect

    const next = yield* connect()
    yield* next.loadSession(id)
    yield* (yield* next.asked()).choose("allow_once")
    yield* next.waitForText(id, "Made.")
    yield* next.cancel(id)
    yield* next.settle
    expect(heard.toSorted()).toEqual(["hook cancel", "signal cancel"])
  },
)

scenario("session/delete still stops the work", function* () {
  const { client, heard, host, id } = yield* setUp
  yield* client.submit(id, "/rounds")
  yield* client.waitForText(id, "ok")
  yield* client.request("session/delete", { sessionId: id })
  yield* client.settle
  expect(heard.toSorted()).toEqual(["hook delete", "signal delete"])
  expect(yield* host.sessions).toEqual([])
})

scenario("is idle only after the whole time with no client and no work", function* () {
  const { client, host, id } = yield* setUp
  const idle = yield* Effect.forkScoped(host.awaitIdle("10 minutes"))
  const isIdleAfter = (minutes: number) =>
    Effect.map(Effect.andThen(TestClock.adjust(minutes * 60_000), client.settle), () => idle.pollUnsafe() !== undefined)
  expect(yield* isIdleAfter(30)).toBe(false)
  yield* client.submit(id, "/rounds")
  yield* client.waitForText(id, "ok")
  yield* client.disconnect
  expect(yield* isIdleAfter(120)).toBe(false)
  expect(yield* isIdleAfter(9)).toBe(false)
  yield* (yield* connect()).disconnect
  expect(yield* isIdleAfter(9)).toBe(false)
  expect(yield* isIdleAfter(1)).toBe(true)
  yield* Fiber.join(idle)
})

scenario("lists what a session waits for, cancels it, and keeps it in the list afterwards", function* () {
  const { backend, client, heard, host, id } = yield* setUp
  yield* backend.reply(askToRun)
  yield* client.newSession()
  yield* client.submit(id, "/rounds")
  yield* client.submit(id, "Afterwards")
  yield* client.asked()
  yield* client.disconnect
  const common = { sessionId: id, directory: "/project", clients: 0, cost: 0.25 }
  expect(yield* host.sessions).toMatchObject([
    { ...common, state: "waiting", waitingFor: ["permission: shell make"], queue: ["Afterwards"] },
  ])
  yield* host.cancel(id)
  yield* client.settle
  expect(heard.toSorted()).toEqual(["hook cancel", "signal cancel"])
  expect(yield* host.sessions).toMatchObject([{ ...common, state: "idle", waitingFor: [], queue: [] }])
})

scenario("clients see each other's prompts, and share one queue", function* () {
  const { backend, client, id } = yield* setUp
  const other = yield* connect()
  yield* other.loadSession(id)
  const gate = ScriptedBackend.gate()
  yield* backend.reply(["One.", gate.wait], "Two.", "Three.")
  const calls = [yield* client.submit(id, "a"), yield* other.submit(id, "b"), yield* client.submit(id, "c")]
  yield* gate.open
  for (const call of calls) expect(yield* call.response).toMatchObject(endTurn)
  yield* other.waitForText(id, "Three.")
  const seen = (each: TestClient.TestClient) =>
    each.updates(id).flatMap((update) => ("content" in update ? Object(update.content).text.trim() || [] : []))
  expect(seen(client)).toEqual(["One.", "b", "Two.", "Three."])
  expect(seen(other)).toEqual(["a", "One.", "Two.", "c", "Three."])
})

scenario("a request goes to all who can answer, the first answer wins, and the rest are withdrawn", function* () {
  const { backend, client: formless, id } = yield* setUp
  const capabilities = { elicitation: { form: {} } }
  const [first, second] = [yield* connect({ capabilities }), yield* connect({ capabilities })]
  for (const each of [first, second]) yield* each.loadSession(id)
  const question = { title: "Which?", fields: [{ key: "name", type: "string" }] } as const
  yield* backend.reply(askToRun, ScriptedBackend.tool("question", { question }), "Done.")
  const call = yield* formless.submit(id, "Work")

  const permissions = [yield* formless.asked(), yield* first.asked(), yield* second.asked()]
  yield* permissions[1]!.choose("allow_once")
  const questions = [yield* first.asked(2), yield* second.asked(2)]
  yield* questions[1]!.respond({ action: "accept", content: { name: "mine" } })
  expect(yield* call.response).toMatchObject(endTurn)
  yield* first.settle
  expect(permissions.map((ask) => ask.state())).toEqual(["withdrawn", "answered", "withdrawn"])
  expect(questions.map((ask) => ask.state())).toEqual(["withdrawn", "answered"])
  expect(formless.frames.filter(({ method }) => method === "elicitation/create")).toEqual([])
})

scenario("a hundred clients, who join and leave in mid-reply, each get the exact text", function* () {
  const { backend, client, id } = yield* setUp
  const gates = Array.from({ length: 100 }, ScriptedBackend.gate)
  yield* backend.reply(gates.flatMap((gate, index) => [`${index} `, gate.wait]))
  const call = yield* client.submit(id, "Count")
  const stayers = [client]
  for (const [index, gate] of gates.entries()) {
    const joiner = yield* connect()
    yield* joiner.loadSession(id)
    stayers.push(joiner)
    if (index % 25 === 0)
      yield* Effect.tap(connect(), (leaver) => Effect.andThen(leaver.loadSession(id), leaver.disconnect))
    yield* gate.open
  }
  expect(yield* call.response).toMatchObject(endTurn)
  yield* client.settle
  expect(new Set(stayers.map((each) => each.text(id)))).toEqual(
    new Set([gates.map((_, index) => `${index} `).join("")]),
  )
})
