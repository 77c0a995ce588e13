import { ScriptedBackend, TestClientV2 } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { air, scenario, settle, start } from "./support.ts"

type Host = Effect.Success<ReturnType<typeof start>>

const typed = ({ client, id }: Host) =>
  client.updates(id, "user_message_chunk").map(({ content }) => (content.type === "text" ? content.text : ""))

const joinInV2 = Effect.fnUntraced(function* ({ inHost, id }: Host) {
  const client = yield* inHost(TestClientV2.make())
  yield* client.resumeSession(id, { replayFrom: { type: "start" } })
  return client
})

scenario(
  "a loop's rounds are shown as rounds, with the line that ends the loop, live and on load, in v1 and v2",
  function* () {
    const first = yield* start()
    const { id } = first
    const watcher = yield* joinInV2(first)
    yield* first.type("/loop 1m --times 2 tick")
    yield* first.pass("1 minute", 2)
    yield* first.type("/loop 1m --times 1 /remote")
    yield* first.quit

    const next = yield* start({ id })
    const story =
      /Round 1 of the loop:\*\* tick.*ok.*Round 2 of the loop:\*\* tick.*ok.*has ended after 2 rounds.*Round 1 of the loop:\*\* \/remote.*ok.*has ended after 1 round/s
    const loader = yield* joinInV2(next)
    for (const text of [first.text(), next.text(), watcher.text(id), loader.text(id)]) expect(text).toMatch(story)
    expect([...typed(first), ...typed(next)]).toEqual([])
    expect([watcher, loader].flatMap((client) => client.updates(id, "user_message"))).toEqual([])
  },
  { commands: [{ name: "remote", execute: ({ cycle }) => cycle("b") }] },
)

scenario("a load shows a goal's rounds and how it ended, and Air is sent only the present goal", function* () {
  const first = yield* start()
  const { id } = first
  yield* first.backend.reply("Done.", "MET: it ships")
  yield* first.type("/goal Ship it")
  yield* first.quit

  const next = yield* start({ id })
  expect(next.text()).toMatch(/Round 1 of the goal:\*\* Work on this goal: Ship it.*Done\..*Goal complete: it ships/s)
  expect(typed(next)).toEqual([])
  yield* next.quit
  const { client } = yield* start({ id, capabilities: air })
  expect(client.updates(id, "session_info_update")).toMatchObject([
    { _meta: { jetbrains: { air: { goal: { status: "complete" } } } } },
  ])
})

scenario("a load shows why a prompt and a command failed, and hides what a provider said of a key", function* () {
  const first = yield* start()
  const { id, backend, client, commands } = first
  yield* commands.register({ name: "lint", execute: () => Effect.fail(new Error("No linter")) })
  yield* backend.reply(ScriptedBackend.failure("quota", "No credit"), ScriptedBackend.failure("auth", "Bad key sk-1"))
  for (const text of ["one", "/lint src", "two"]) yield* Effect.flip(client.prompt(id, text))
  yield* Effect.andThen(settle, first.quit)

  const next = yield* start({ id })
  const lines = ["No credit", "No linter", "provider authentication required"].map((it) => `The turn failed. ${it}\n\n`)
  expect(typed(next)).toEqual(["one", "/lint src", "two"])
  expect([next.text(), (yield* joinInV2(next)).text(id)]).toEqual([lines.join(""), lines.join("")])
})

scenario("a load shows that a turn was stopped or declined, so that it does not look finished", function* () {
  const first = yield* start()
  const { id, backend, client } = first
  const cancelled = yield* first.busy("Half")
  yield* Effect.andThen(client.cancel(id), cancelled.response)
  yield* backend.reply(ScriptedBackend.tool("shell", { permission: { action: "shell" } }))
  const declined = yield* client.submit(id, "two")
  yield* Effect.andThen((yield* client.asked()).choose("reject_once"), declined.response)
  yield* first.type("three")
  yield* first.quit

  const next = yield* start({ id })
  const story = "HalfThe turn was stopped.\n\nThe turn ended, because a request was declined.\n\nok"
  expect([next.text(), (yield* joinInV2(next)).text(id)]).toEqual([story, story])
})
