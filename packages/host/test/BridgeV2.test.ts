import { ScriptedBackend } from "@acp-lifetime/testing"
import { Effect } from "effect"
import { expect, it } from "vitest"
import type { Frame } from "../../e2e/src/connection.ts"
import { startStage } from "./support.ts"

const updateOf = ({ params }: Frame) => Object(Object(params).update)

it("tells a v2 editor that the host is lost, and then has the next host run a held command once", async () => {
  await using stage = await startStage()
  const { backend, run } = stage
  const editor = stage.editor()
  await editor.request("initialize", { protocolVersion: 2, info: { name: "editor", version: "1" } })
  const { sessionId } = await editor.request<{ sessionId: string }>("session/new", { cwd: "/project" })
  const prompt = (text: string) => editor.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })
  const held = ScriptedBackend.gate()
  await run(backend.command({ name: "later", execute: (command) => Effect.asVoid(command.cycle("later")) }))
  await run(backend.reply(["Working", held.wait]))
  await editor.request("session/resume", { sessionId, cwd: "/project", replayFrom: { type: "start" } })
  await prompt("first")
  await run(
    backend.emit(
      { _tag: "ChildStarted", sessionId, childId: "child" },
      { _tag: "CycleStarted", sessionId: "child", at: 1 },
    ),
  )
  await editor.waitFor((frame) => Object(frame.params).sessionId === "child")
  const command = prompt("/later")
  await editor.request("session/list", {})

  await stage.kill()
  await stage.restart()
  const notice = await editor.waitFor((frame) => updateOf(frame).sessionUpdate === "notice")
  const lost = editor.frames.filter((frame) => updateOf(frame).state === "unknown")
  expect(lost.map(({ params }) => String(Object(params).sessionId)).toSorted()).toEqual(["child", sessionId].toSorted())
  await run(held.open)
  const { messageId } = (await command) as { messageId: string }
  const echo = await editor.waitFor((frame) => updateOf(frame).messageId === messageId, notice.index)
  await editor.waitFor((frame) => updateOf(frame).state === "idle", echo.index)
  expect(await stage.inputs()).toEqual(["first", "later"])
  expect(editor.frames.filter((frame) => updateOf(frame).sessionUpdate === "replay_complete")).toHaveLength(1)
})
