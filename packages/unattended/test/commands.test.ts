import { Sessions, Turns } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { cancelled, endTurn } from "../../acp/test/host.ts"
import { scenario, settle, start } from "./support.ts"

scenario("/bg is answered while its turn runs, /steer joins that turn, and /stop cancels it", function* () {
  const { backend, busy, type, inputs, hooks, text } = yield* start()
  const first = yield* busy("started", "/bg  build it")
  expect(yield* first.response).toEqual(endTurn)
  expect(yield* type("/steer use pnpm")).toContain("Added to the running turn")
  yield* backend.reply(["steered", Effect.never])
  yield* first.finish
  expect(text()).toContain("steered")

  expect(yield* type("/bg next")).toContain("Queued")
  expect(yield* type("/STOP")).toBe("Stopped.")
  expect(hooks).toEqual(["cancel"])
  expect(yield* inputs).toEqual(["build it", "use pnpm"])
  expect(yield* type("/status")).toContain("No turn is running")
})

scenario("/stop answers the open prompts as cancelled, and itself as done", function* () {
  const { client, id, busy } = yield* start()
  const running = yield* busy()
  const queued = yield* client.submit(id, "later")
  expect(yield* client.prompt(id, "/stop")).toEqual(endTurn)
  expect([yield* running.response, yield* queued.response]).toEqual([cancelled, cancelled])
})

scenario("no answer waits for a backend that is silent", function* () {
  const { backend, client, id, busy, pass, text } = yield* start()
  yield* busy()
  const holds = yield* Effect.forEach(["admit", "usage", "interrupt"] as const, (method) => backend.hold(method))
  for (const line of ["/steer more", "/status", "/stop"]) {
    const call = yield* client.submit(id, line)
    yield* settle
    yield* pass("500 millis")
    expect(call.answered()).toBe(true)
  }
  expect(text()).toMatch(/Adding it.*Running: "working".*Stopping\./s)
  for (const hold of holds) yield* hold.open
  yield* settle
})

scenario("a Cancel straight after /bg stops its turn", function* () {
  const { backend, client, id, type } = yield* start()
  yield* backend.reply(Effect.never)
  yield* client.submit(id, "/bg work")
  yield* client.cancel(id)
  yield* settle
  expect(yield* type("/status")).toContain("No turn is running")
})

scenario(
  "/bg runs a command of the host or the backend, and tells of a failure",
  function* () {
    const { backend, commands, inHost, type, inputs } = yield* start()
    const turns = yield* inHost(Turns.Turns)
    yield* commands.register({ name: "greet", execute: (call) => turns.cycle(call, `hello ${call.text}`) })
    yield* type("/bg /greet you")
    yield* type("/bg /remote me")
    yield* type("/bg /usr/bin is missing")
    expect(yield* type("/bg /status")).toContain("send it by itself")
    expect(yield* type("/bg /undo")).toContain("send it by itself")
    expect(yield* type("/bg")).toContain("Nothing was started")
    expect(yield* inputs).toEqual(["hello you", "remote me", "/usr/bin is missing"])

    yield* backend.reply(ScriptedBackend.failure("quota", "Out of credit"), ScriptedBackend.failure("auth", "key sk-1"))
    expect((yield* type("/bg one")).match(/Out of credit/g)).toHaveLength(1)
    expect(yield* type("/bg two")).not.toContain("sk-1")
  },
  { commands: [{ name: "remote", execute: ({ cycle, text }) => cycle(`remote ${text}`) }] },
)

scenario(
  "a command is found in any letter case, unless two differ only in that",
  function* () {
    const { type, inputs } = yield* start()
    for (const line of ["/RÉSUMÉ a", "/bg /Re\u0301sume\u0301 b", "/Build", "/build", "/BUILD"]) yield* type(line)
    expect(yield* inputs).toEqual(["ran résumé a", "ran résumé b", "ran Build ", "ran build ", "/BUILD"])
  },
  {
    commands: ["résumé", "Build", "build"].map((name) => ({
      name,
      execute: ({ cycle, text }) => cycle(`ran ${name} ${text}`),
    })),
  },
)

scenario(
  "/steer sends the model no command as text",
  function* () {
    const { type, inputs } = yield* start()
    expect(yield* type("/steer /remote me")).toContain("`/bg /remote` queues it")
    expect(yield* type("/steer /stop")).toContain("send it by itself")
    yield* type("/steer /usr/bin is missing")
    expect(yield* inputs).toEqual(["/usr/bin is missing"])
  },
  { commands: [{ name: "remote", execute: ({ cycle }) => cycle("remote") }] },
)

scenario("/steer joins a wake, and with no turn it starts one", function* () {
  const { backend, id, type, inputs } = yield* start()
  expect(yield* type("/steer first")).toContain("No turn was running")
  const held = ScriptedBackend.gate()
  yield* backend.reply(["woken", held.wait])
  yield* backend.wake(id, "report")
  yield* settle
  expect(yield* type("/steer second")).toContain("Added to the running turn")
  yield* Effect.andThen(held.open, settle)
  expect(yield* inputs).toEqual(["first", "report", "second"])
})

scenario(
  "/status shows what runs, waits and is scheduled, and what it has cost",
  function* () {
    const { backend, client, id, type, pass } = yield* start()
    yield* type("/budget 1k tokens")
    yield* backend.reply(ScriptedBackend.usage({ input: 100, output: 20 }))
    yield* type("/loop 10m --times 3 check CI")
    yield* pass("4 minutes")
    yield* backend.reply(ScriptedBackend.tool("shell", { permission: { action: "shell", resources: ["rm -r out"] } }))
    yield* client.submit(id, "clean up")
    yield* client.asked()
    yield* client.submit(id, "then build")
    expect((yield* type("/status")).split("\n")).toEqual([
      '- Running: "clean up".',
      "- Waiting for your answer: shell rm -r out",
      '- Queued: "then build".',
      '- Loop 1: "check CI" every 10m. Round 2 of 3 is due in 6m.',
      "- Budget: 120 tokens of 1,000 tokens spent.",
      "- Used: 120 tokens since the session was opened.",
      "- Cost: $0.25.",
    ])
    yield* type("/stop")
  },
  { usage: { cost: 0.25 } },
)

const names = ["bg", "steer", "stop", "status", "loop", "budget", "goal"]

scenario(
  "the backend's command of the same name wins, typed or submitted",
  function* () {
    const { client, id, type, inputs, inHost } = yield* start()
    for (const name of names) yield* type(`/${name} 10m x`)
    const session = yield* (yield* inHost(Sessions.Sessions)).attach(id)
    yield* session.prompt({ content: [], command: { name: "status", text: "" } })
    expect(yield* inputs).toEqual([...names, "status"].map((name) => `own ${name}`))
    const { availableCommands } = yield* client.waitForUpdate(id, "available_commands_update")
    expect(availableCommands.filter(({ name }) => names.includes(name))).toEqual(
      names.map((name) => ({ name, description: "" })),
    )
  },
  { commands: names.map((name) => ({ name, execute: ({ cycle }) => cycle(`own ${name}`) })) },
)

scenario("a host that submits one as a turn gets the answer as a remark", function* () {
  const { id, inHost, text } = yield* start()
  const session = yield* (yield* inHost(Sessions.Sessions)).attach(id)
  yield* session.prompt({ content: [], command: { name: "budget", text: "5 tokens" } })
  yield* settle
  expect(text()).toContain("The budget is 5 tokens")
})

for (const whenUnattended of [undefined, "continue"] as const) {
  scenario(
    `/bg, /loop and /budget say ${whenUnattended ? "nothing of" : "that they end with"} the editor`,
    function* () {
      const { type } = yield* start(whenUnattended && { whenUnattended })
      for (const line of ["/bg work", "/loop 1m tick", "/budget 30m"]) {
        expect((yield* type(line)).includes("ends with the editor."), line).toBe(!whenUnattended)
      }
    },
  )
}
