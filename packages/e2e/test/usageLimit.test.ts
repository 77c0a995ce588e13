/** The pause at a usage limit, through the built command on the real OpenCode. */
import { afterAll, beforeAll, expect, it } from "vitest"
import {
  createSandbox,
  Editor,
  lifetimeAgent,
  messageText,
  type ModelRequest,
  type Sandbox,
  type ScriptedModel,
  startModel,
} from "../src/index.ts"

let model: ScriptedModel
let sandbox: Sandbox
let editor: Editor

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model })
  await sandbox.write("notes.txt", "Notes")
  editor = new Editor(lifetimeAgent(sandbox))
  await editor.initialize()
})

afterAll(async () => {
  await editor.close()
  await Promise.all([model.close(), sandbox.close()])
})

const spentForASecond = { status: 402, headers: { "retry-after": "1" } }
const conversation = ({ messages }: ModelRequest) => messages.map(messageText).join("\n")

it("goes on at the reset, and repeats neither the prompt nor a finished tool call", async () => {
  const { sessionId } = await editor.newSession()
  const script = model.script([{ tool: "read", input: { path: "notes.txt" } }, spentForASecond, "Finished."])
  await editor.prompt(sessionId, `/bg ${script.marker}`)
  await editor.waitForText(sessionId, "Finished.")
  expect(editor.text(sessionId)).toMatch(/Paused until .*Scripted failure 402/)
  const [, refused, continued] = script.requests
  expect(continued!.time - refused!.time).toBeGreaterThan(900)
  expect(conversation(continued!).split(script.marker)).toHaveLength(2)
  expect(continued!.messages.filter(({ role }) => role === "tool")).toHaveLength(1)
})

it("reads the reset of a ChatGPT plan, and leaves one that is days off to the user", async () => {
  const { sessionId } = await editor.newSession()
  const error = {
    type: "usage_limit_reached",
    message: "The usage limit has been reached",
    resets_at: Math.round(Date.now() / 1000) + 3 * 86_400,
  }
  const script = model.script([{ status: 429, body: { error } }])
  await editor.prompt(sessionId, `/loop 1s ${script.marker}`)
  await editor.waitForText(sessionId, "Paused until you resume it")
  await editor.prompt(sessionId, "/stop")
  expect(script.requests).toHaveLength(1)
})

it("does not take another error for a limit", async () => {
  const { sessionId } = await editor.newSession()
  await editor.prompt(sessionId, `/bg ${model.script([{ status: 400 }]).marker}`)
  await editor.waitForText(sessionId, "failed. Scripted failure 400")
})

it("resumes OpenCode's own goal at the reset", async () => {
  const { sessionId } = await editor.newSession()
  const script = model.script(["One.", spentForASecond, "Two."])
  const verdicts = ["continue", "done"].map((verdict) =>
    JSON.stringify({ verdict, reason: "So it is", next_step: "Go on" }),
  )
  model.script(verdicts, {
    when: (request) => request.last.includes('"verdict"') && conversation(request).includes(script.marker),
  })
  await editor.prompt(sessionId, `/goal ${script.marker}`).catch(() => {})
  await editor.waitForText(sessionId, "Goal complete")
  expect(editor.text(sessionId)).toMatch(/One\..*Paused until .*Two\./s)
})
