/** Delegated children as an editor sees them, and under a budget. */
import { Turns } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { scenario, settle, type Setup, start } from "./support.ts"

const { tool, usage } = ScriptedBackend
const withSubagents = { capabilities: { subagents: {} } }

/** Starts a host whose command `/review` delegates its text. */
const startWithReview = Effect.fnUntraced(function* (setup?: Setup) {
  const host = yield* start(setup)
  const turns = yield* host.inHost(Turns.Turns)
  yield* host.commands.register({
    name: "review",
    execute: (invocation) => turns.delegate(invocation, invocation.text, { title: "Reviewer" }),
  })
  yield* settle
  return host
})

scenario("a child's spending counts against its parent's cap, which stops the child", function* () {
  const { backend, type, inputs } = yield* startWithReview()
  yield* type("/budget 100 tokens")
  yield* backend.reply(...Array.from({ length: 5 }, () => [usage({ input: 60 }), tool("read")]))
  expect(yield* type("/review it")).toContain("The budget is used up: 120 tokens of 100 tokens.")
  expect(yield* inputs).toHaveLength(2)
})

scenario("an editor sees a child as a subagent, live and after a restart, and never as a thread", function* () {
  const live = yield* startWithReview(withSubagents)
  yield* live.backend.reply("Looks good.")
  yield* live.client.prompt(live.id, "/review it")
  yield* live.quit
  const loaded = yield* start({ ...withSubagents, id: live.id })

  for (const { client, id } of [live, loaded]) {
    const subagent = client.updates(id, "subagent_update").at(-1)!
    expect(subagent).toMatchObject({ title: "Reviewer", state: { state: "idle", stopReason: "end_turn" } })
    expect(client.text(subagent.sessionId)).toBe("Looks good.")
  }
  const plain = yield* start({ id: live.id })
  for (const { client } of [loaded, plain]) {
    expect(yield* client.request("session/list", {})).toMatchObject({ sessions: [{ sessionId: live.id }] })
  }
})

scenario("an editor with no view for subagents is asked a child's request in the parent's session", function* () {
  const { backend, client, id, inputs } = yield* startWithReview()
  yield* backend.reply(tool("shell", { permission: { action: "shell", resources: ["ls"] } }), "Done.")
  const call = yield* client.submit(id, "/review it")
  const ask = yield* client.asked()
  expect(ask.params).toMatchObject({ sessionId: id })
  yield* ask.choose("allow_once")
  expect(yield* call.response).toMatchObject({ stopReason: "end_turn" })
  expect(yield* inputs).toHaveLength(2)
})
