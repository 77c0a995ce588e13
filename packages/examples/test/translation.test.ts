import { writeFile } from "node:fs/promises"
import { join } from "node:path"
import { Editor } from "@acp-lifetime/e2e"
import { expect, it } from "@effect/vitest"
import { Lifetime } from "acp-lifetime"
import { ScriptedBackend, TestClient } from "acp-lifetime/testing"
import { Effect, Layer } from "effect"
import * as WholeMessages from "../src/translation/WholeMessages.ts"
import { emptyDirectory, example } from "./support.ts"

it.effect("posts one message for a turn, answers its requests, and posts nothing again on a load", () =>
  Effect.gen(function* () {
    const backend = yield* ScriptedBackend.ScriptedBackend
    const client = yield* TestClient.make()
    const edit = ScriptedBackend.tool("edit", { permission: { action: "edit" } })
    yield* backend.reply([ScriptedBackend.thought("Hm"), "Let me ", "try.", edit], "I may not.", "Bye")
    const sessionId = yield* client.newSession()
    yield* client.prompt(sessionId, "Edit it")
    yield* client.request("session/load", { sessionId, cwd: "/project", mcpServers: [] })
    yield* client.prompt(sessionId, "Fine")

    expect((yield* backend.emitted("ToolEnded")).error).toContain("cannot ask the user")
    expect(client.updates(sessionId, "agent_message_chunk")).toMatchObject([
      { content: { text: "Let me try.\n\nI may not.\n\n(tool calls: 1)" } },
      { content: { text: "Bye" } },
    ])
    expect(client.updates(sessionId, "agent_thought_chunk")).toEqual([])
  }).pipe(
    Effect.scoped,
    Effect.provide(Layer.merge(Lifetime.layer, WholeMessages.layer).pipe(Layer.provideMerge(ScriptedBackend.layer()))),
  ),
)

it("runs as an agent", async () => {
  const directory = await emptyDirectory()
  for (const name of ["a.txt", "b.txt"]) await writeFile(join(directory, name), "")
  await using editor = new Editor(example("translation", directory))
  await editor.initialize()
  const { sessionId } = await editor.newSession()
  await editor.prompt(sessionId, "What is here?")
  expect(editor.updates(sessionId, "agent_message_chunk")).toMatchObject([{ content: { text: "- a.txt\n- b.txt" } }])
})
