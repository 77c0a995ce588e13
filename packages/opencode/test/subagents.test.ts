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
