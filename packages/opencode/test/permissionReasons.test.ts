/** The reason that a plugin gives for a permission request, from the real server to each kind of client. */
import { join } from "node:path"
import { opencodeVersion } from "@acp-lifetime/e2e"
import { type TestClient, TestClientV2 } from "@acp-lifetime/testing"
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { startEditor } from "./editor.ts"
import { startWorld, type World } from "./world.ts"

let world: World
beforeAll(async () => {
  world = await startWorld(opencodeVersion, {
    plugins: [join(import.meta.dirname, "fixtures", "guard")],
    permissions: [{ action: "shell", resource: "*", effect: "ask" }],
  })
})
afterAll(() => world[Symbol.asyncDispose]())

const reason = "This touches\nproduction."
const shell = (command: string) => ({ tool: "shell", input: { command } })
const asContent = { type: "content", content: { type: "text", text: reason } }
const inTitle = { title: expect.stringMatching(/^echo danger.* {2}# This touches production\.$/) }

it.live.each<[string, TestClient.Options, object, object]>([
  ["as content", {}, shell("echo danger"), { title: "echo danger", content: [asContent] }],
  [
    "before an edit's diff",
    {},
    { tool: "write", input: { path: "danger.txt", content: "x" } },
    { title: "danger.txt", content: [asContent, { type: "diff" }] },
  ],
  ["in a terminal's title", { capabilities: { _meta: { terminal_output: true } } }, shell("echo danger"), inTitle],
  [
    "in CodeCompanion's title",
    { clientInfo: { name: "CodeCompanion.nvim", version: "1" } },
    shell("echo danger"),
    inTitle,
  ],
])("v1 shows it %s", ([, options, call, toolCall]) =>
  Effect.gen(function* () {
    const { client } = yield* startEditor(world, options)
    const id = yield* client.newSession({ cwd: world.sandbox.project })
    const prompt = yield* client.submit(id, world.model.script([call as never, "Done"]).marker)
    const ask = yield* client.asked()
    expect(ask.params).toMatchObject({ toolCall })
    yield* Effect.andThen(ask.choose("allow_once"), prompt.response)
  }),
)

it.live("v2 shows it as the description, even after the command has been allowed for the session", () =>
  Effect.gen(function* () {
    const client = yield* Effect.provide(TestClientV2.make(), (yield* startEditor(world)).services)
    const id = yield* client.newSession({ cwd: world.sandbox.project })
    const script = world.model.script([shell("echo safe"), shell("echo danger"), "Done"])
    const { messageId } = yield* client.prompt(id, script.marker)
    const plain = yield* client.asked(1)
    expect(plain.params).not.toHaveProperty("description")
    yield* plain.respond({ outcome: { outcome: "selected", optionId: "session" } })
    const guarded = yield* client.asked(2)
    expect(guarded.params).toMatchObject({ title: "echo danger", description: reason })
    yield* Effect.andThen(guarded.choose("allow_once"), client.idleAfter(id, messageId))
  }),
)
