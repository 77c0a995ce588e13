import { AcpTranslation } from "@acp-lifetime/acp"
import { Backend, Lifetime } from "@acp-lifetime/core"
import { InProcessBackend } from "@acp-lifetime/model"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { TestClock } from "effect/testing"
import { cancelled, connect, endTurn, open, scenario, timeline } from "./host.ts"

const { gate, tool } = ScriptedBackend

describe("session/new", () => {
  scenario("sends the commands after its answer, and again only when they differ", function* () {
    const { backend, client, id } = yield* open()
    const lists = () =>
      client.updates(id, "available_commands_update").map((it) => it.availableCommands.map(({ name }) => name).join())
    yield* backend.emit({ _tag: "CatalogChanged" })
    yield* client.settle
    yield* backend.command({ name: "review", execute: () => Effect.void })
    yield* client.settle
    expect(lists()).toEqual(["loop,undo,redo,fork", "review,loop,undo,redo,fork"])
  })

  scenario("leaves no session behind if it fails half way", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.fail("commands", { message: "No plugins" })
    expect((yield* Effect.flip(client.newSession())).message).toContain("No plugins")
    expect(yield* client.request("session/list", {})).toMatchObject({ sessions: [{ sessionId: id }] })
  })

  scenario("fails by the deadline if the backend hangs", function* () {
    const { backend, client } = yield* open()
    yield* backend.hold("create")
    const call = yield* client.start("session/new", { cwd: "/project", mcpServers: [] })
    yield* TestClock.adjust("60 seconds")
    expect((yield* Effect.flip(call.response)).message).toContain("did not answer in time")
  })
})

describe("session/load", () => {
  scenario("sends the history before its answer, and resume sends none", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(["looking", tool("read")], "found")
    yield* client.prompt(id, "Hi")
    yield* client.request("session/close", { sessionId: id })

    const next = yield* connect()
    yield* next.request("session/resume", { sessionId: id, cwd: "/project/" })
    expect(timeline(next)).toEqual([])
    yield* next.loadSession(id)
    expect(timeline(next)).toEqual(["> Hi", "looking", "tool_call", "tool completed", "found"])
  })

  scenario("in mid-reply gives each character once more, and the prompt its answer", function* () {
    const { backend, client, id } = yield* open()
    const [during, after] = [gate(), gate()]
    yield* backend.reply(["one ", during.wait, "two ", after.wait, "three"])
    const call = yield* client.submit(id, "Hi")
    yield* client.waitForText(id, "one ")
    const snapshot = yield* backend.hold("snapshot")
    const load = yield* client.start("session/load", { sessionId: id, cwd: "/project", mcpServers: [] })
    yield* during.open
    yield* client.settle
    yield* Effect.all([snapshot.open, load.response, after.open, call.response])
    expect(client.text(id)).toBe("one one two three")
  })

  scenario("that fails in mid-reply loses none of it", function* () {
    const { backend, client, id } = yield* open()
    const held = gate()
    yield* backend.reply(["one ", "two ", "three", held.wait])
    yield* backend.fail("snapshot", { reason: "invalid" })
    yield* client.settle
    yield* client.pause
    const call = yield* client.submit(id, "Hi")
    yield* client.settle
    const load = yield* client.start("session/load", { sessionId: id, cwd: "/project", mcpServers: [] })
    yield* client.resume
    yield* Effect.all([Effect.flip(load.response), held.open, call.response])
    expect(client.text(id)).toBe("one two three")
  })

  scenario("asks an open request again, and withdraws the first", function* () {
    const { backend, client, id } = yield* open()
    yield* backend.reply(tool("shell", { permission: { action: "shell" } }))
    const call = yield* client.submit(id, "Hi")
    const first = yield* client.asked(1)
    yield* client.loadSession(id)
    yield* (yield* client.asked(2)).choose("allow_once")
    expect([yield* call.response, first.state()]).toEqual([endTurn, "withdrawn"])
  })

  scenario("refuses another directory, and can be tried again", function* () {
    const { client, id } = yield* open()
    yield* client.request("session/close", { sessionId: id })
    expect((yield* Effect.flip(client.loadSession(id, { cwd: "/other" }))).message).toContain("does not belong")
    yield* Effect.all([client.loadSession(id), client.loadSession(id)], { concurrency: 2 })
    expect(yield* client.prompt(id, "Hi")).toEqual(endTurn)
  })
})

describe("session/close and session/delete", () => {
  for (const method of ["session/close", "session/delete"]) {
    scenario(`${method} is answered after the session's prompts, and succeeds again`, function* () {
      const { busy, client, id } = yield* open()
      const prompts = [yield* busy(), yield* client.submit(id, "queued")]
      expect(yield* client.request(method, { sessionId: id })).toEqual({})
      expect(prompts.map((call) => call.answered())).toEqual([true, true])
      expect((yield* Effect.flip(client.prompt(id, "Hi"))).code).toBe(-32002)
      expect(yield* client.request(method, { sessionId: id })).toEqual({})
      const listed = method === "session/close" ? [{ sessionId: id }] : []
      expect(yield* client.request("session/list", {})).toMatchObject({ sessions: listed })
    })
  }

  scenario("deleting a session that is not open stops it and fires the hook", function* () {
    const { busy, calls, client, hooks, id } = yield* open()
    yield* busy()
    yield* client.disconnect
    yield* (yield* connect()).request("session/delete", { sessionId: id })
    expect([hooks, yield* calls("interrupt", "remove")]).toEqual([["delete"], ["interrupt", "remove"]])
  })

  scenario("a session that is deleted elsewhere has its prompt answered, and is then unknown", function* () {
    const { busy, client, id } = yield* open({ background: true })
    const call = yield* busy()
    yield* (yield* Backend.Backend).remove(id)
    expect(yield* call.response).toEqual(cancelled)
    yield* client.settle
    expect((yield* Effect.flip(client.prompt(id, "Hi"))).message).toContain("session not found")
  })
})

const choices = ["build", "plan"].map((value) => ({ value, name: value }))

scenario(
  "an option is set by its id or as the mode, and a change made elsewhere is sent",
  function* () {
    const { client, id: sessionId } = yield* open()
    const set = (configId: string, value: string) =>
      client.request("session/set_config_option", { sessionId, configId, value })
    expect(yield* set("agent", "plan")).toMatchObject({ configOptions: [{ id: "agent", currentValue: "plan" }] })
    expect(yield* client.request("session/set_mode", { sessionId, modeId: "build" })).toEqual({})
    for (const wrong of [set("agent", "nap"), set("colour", "plan")]) {
      expect((yield* Effect.flip(wrong)).code).toBe(-32602)
    }
    yield* client.settle
    expect(client.updates(sessionId, "config_option_update")).toEqual([])
    yield* (yield* Backend.BackendOptions).set({ id: sessionId, directory: "/project" }, "agent", "plan")
    const { configOptions } = yield* client.waitForUpdate(sessionId, "config_option_update")
    expect(configOptions).toMatchObject([{ currentValue: "plan" }])
  },
  { options: [{ id: "agent", name: "Agent", category: "mode", value: "build", choices }] },
)

const minimal = Layer.effect(Backend.Backend, Backend.Backend).pipe(
  Layer.provide(InProcessBackend.layer({ step: ({ text }) => text("ok") })),
)

it.effect("a backend with no optional service is served, and nothing more is advertised", () =>
  Effect.gen(function* () {
    const client = yield* connect()
    const sessionId = yield* client.newSession()
    expect(client.initialized.agentCapabilities?.sessionCapabilities).toEqual({ close: {}, delete: {}, resume: {} })
    expect(client.initialized._meta).toEqual({ steering: { supported: true } })
    for (const method of ["session/fork", "session/list", "_session/rewind"]) {
      expect((yield* Effect.flip(client.request(method, { sessionId, cwd: "/project" }))).code).toBe(-32601)
    }
    yield* client.prompt(sessionId, "/undo")
    expect(client.text(sessionId)).toBe("ok")
  }).pipe(
    Effect.scoped,
    Effect.provide(Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(Layer.provideMerge(minimal))),
  ),
)
