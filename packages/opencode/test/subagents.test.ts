/** Subagents on the real server, as a client that declares them is shown them. */
import { Latch, opencodeVersion, type Replies } from "@acp-lifetime/e2e"
import type { TestClient } from "@acp-lifetime/testing"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { startEditor } from "./editor.ts"
import { guarded, startWorld, type World } from "./world.ts"

let world: World
beforeAll(async () => {
  const general = { permissions: [{ action: "subagent", resource: "*", effect: "allow" }] }
  world = await startWorld(opencodeVersion, { config: { experimental: { subagent_depth: 3 }, agents: { general } } })
})
afterAll(() => world[Symbol.asyncDispose]())

const capabilities = { subagents: {}, session: { notices: {} } }

const start = Effect.fnUntraced(function* () {
  const editor = yield* startEditor(world, { capabilities, background: true })
  return { ...editor, id: yield* editor.client.newSession({ cwd: world.sandbox.project }) }
})

const subagent = (description: string, replies: Replies, options: object = {}) => ({
  tool: "subagent",
  input: { agent: "general", description, prompt: world.model.script(replies).marker, ...options },
})

/** The title and state of each update about a session's children. */
const states = (client: TestClient.TestClient, parentId: string): ReadonlyArray<string> =>
  client
    .updates(parentId, "subagent_update")
    .map(({ title, state }) => `${title}: ${String(state?.state === "idle" ? state.stopReason : state?.state)}`)

describe("a subagent whose request is rejected", () => {
  it.live.each([false, true])("ends as stopped, with its title (in the background: %s)", (background) =>
    Effect.gen(function* () {
      const { client, id, turn } = yield* start()
      const hold = new Latch()
      const script = world.model.script((_, index) =>
        index === 0 ? subagent("Look", [[{ hold }, guarded]], { background }) : "Done.",
      )
      const call = yield* client.submit(id, script.marker)
      if (background) yield* call.response
      hold.open()
      const events = yield* Effect.promise(() => world.server.events())
      yield* (yield* client.asked()).choose("reject_once")
      const child = client.updates(id, "subagent_update")[0]?.sessionId
      // The backend closes a declined cycle with an empty one.
      yield* Effect.promise(() =>
        events.waitFor(({ type, data }) => type === "session.execution.succeeded" && data.sessionID === child),
      )
      yield* call.response
      yield* turn(id, ["Later."])
      expect(states(client, id)).toEqual(["Look: running", "Look: requires_action", "Look: running", "Look: cancelled"])
    }),
  )
})

it.live("a provider's words on rejected credentials reach the client through neither a subagent nor a wake", () =>
  Effect.gen(function* () {
    const { client, id, turn } = yield* start()
    const rejected = { status: 401, body: { error: { message: "Incorrect API key provided: hunter**22" } } }
    const hold = new Latch()
    yield* turn(id, [
      subagent("Fails", [rejected]),
      subagent("Wakes", [[{ hold }, "Found."]], { background: true }),
      "Done.",
      rejected,
    ])
    hold.open()
    expect(yield* client.waitForUpdate(id, "notice")).toMatchObject({ description: "provider authentication required" })
    expect(states(client, id)).toContain("Fails: error")
    yield* client.loadSession(id, { cwd: world.sandbox.project })
    expect(JSON.stringify(client.frames)).not.toContain("hunter")
  }),
)

describe("a load", () => {
  const shell = (word: string) => ({ tool: "shell", input: { command: `echo ${word}` } })

  /** The commands of the finished shell calls among all frames, whichever session they were sent for. */
  const commands = ({ frames }: TestClient.TestClient): ReadonlyArray<string> =>
    Array.from(JSON.stringify(frames).matchAll(/"status":"completed".*?"text":"(\w+)\\n"/g), (match) => match[1]!)

  it.live("shows a subagent's calls inside the call that asked for them, and a fork only those that it inherits", () =>
    Effect.gen(function* () {
      const { client, id, turn } = yield* start()
      const cwd = world.sandbox.project
      yield* turn(id, [
        subagent("Outer", [shell("one"), subagent("Inner", [shell("two"), "Done."]), "Done."]),
        shell("three"),
        "Done.",
      ])
      const fork = yield* client.request<{ sessionId: string }>("session/fork", { sessionId: id, cwd, mcpServers: [] })
      const sessionID = client.updates(id, "subagent_update")[0]!.sessionId
      yield* turn(id, [subagent("Outer", [shell("four"), "Done."], { sessionID }), "Done."])

      const later = (yield* startEditor(world, { capabilities })).client
      yield* later.loadSession(id, { cwd })
      expect(commands(later)).toEqual(["one", "two", "three", "four"])
      expect(states(later, sessionID)).toEqual(["Inner: running", "Inner: end_turn"])
      expect(states(later, id).at(-1)).toBe("Outer: end_turn")

      const plain = (yield* startEditor(world)).client
      yield* plain.loadSession(fork.sessionId, { cwd })
      expect(commands(plain)).toEqual(["one", "two", "three"])
    }),
  )

  it.live("puts a grandchild that works in the background under its own parent, as does a resume", () =>
    Effect.gen(function* () {
      const { client, id, turn } = yield* start()
      const hold = new Latch()
      yield* turn(id, [subagent("Outer", [subagent("Inner", [{ hold }], { background: true }), "Done."]), "Done."])
      yield* Effect.promise(() => hold.reached)
      const outer = client.updates(id, "subagent_update")[0]!.sessionId
      for (const [method, { client: each }] of [
        ["session/load", yield* startEditor(world, { capabilities, background: true })],
        ["session/resume", yield* startEditor(world, { capabilities, background: true })],
        ["session/load", { client }],
      ] as const) {
        const from = [states(each, id).length, states(each, outer).length]
        yield* each.request(method, { sessionId: id, cwd: world.sandbox.project, mcpServers: [] })
        expect(states(each, id).slice(from[0])).toEqual(["Outer: running", "Outer: end_turn"])
        expect(states(each, outer).slice(from[1])).toEqual(["Inner: running"])
      }
      yield* client.request("session/close", { sessionId: id })
    }),
  )
})

it.live("a subagent's session is not listed and takes no request, unless the client knows of no subagents", () =>
  Effect.gen(function* () {
    const { client, id, turn } = yield* start()
    const cwd = world.sandbox.project
    yield* turn(id, [subagent("Look", ["Found."]), "Done."])
    const sessionId = client.updates(id, "subagent_update")[0]!.sessionId
    const params = {
      sessionId,
      cwd,
      mcpServers: [],
      prompt: [{ type: "text", text: "Hello" }],
      modeId: "plan",
      configId: "mode",
      value: "plan",
    }
    for (const method of ["load", "resume", "prompt", "fork", "set_mode", "set_config_option", "close", "delete"]) {
      expect([method, (yield* Effect.flip(client.request(`session/${method}`, params))).code]).toEqual([method, -32602])
    }
    const plain = (yield* startEditor(world)).client
    const lists = [yield* client.request("session/list", { cwd }), yield* plain.request("session/list", { cwd })]
    expect(lists.map((list) => [id, sessionId].map((each) => JSON.stringify(list).includes(each)))).toEqual([
      [true, false],
      [true, true],
    ])
  }),
)
