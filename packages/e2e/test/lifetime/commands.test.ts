/** How long a command's prompt lasts, and what it streams. */
import { basename } from "node:path"
import { pathToFileURL } from "node:url"
import { afterAll, beforeAll, expect, it } from "vitest"
import { choose, Latch, messageText } from "../../src/index.ts"
import { type Stage, startStage } from "./support.ts"

let stage: Stage

beforeAll(async () => {
  stage = await startStage(["promise", "effect"], {
    commands: { greet: { template: "Greet $ARGUMENTS" } },
    permissions: [{ action: "shell", resource: "*", effect: "ask" }],
  })
  stage.editor.onPermission(choose("allow_once"))
})
afterAll(() => stage.close())

const shell = (command: string) => ({ tool: "shell", input: { command } })
const refusal = { status: 400, body: { error: { message: "The model is out" } } }

it.each(["promise", "effect"])("streams the text, tools and permissions of both cycles of /%s", async (name) => {
  const { editor, model } = stage
  const session = await stage.session()
  const script = model.script([shell("echo one"), "One. ", shell("echo two"), "Two."])
  const answer = session.prompt(`/${name} ${script.marker}`)
  await session.until("gap")
  await editor.waitForText(session.id, "One. ")
  const gap = editor.frames.length
  await session.endGap()

  expect(await answer).toMatchObject({ stopReason: "end_turn", usage: { inputTokens: 40, outputTokens: 20 } })
  expect(session.text()).toBe("One. Two.")
  const asked = editor.frames.filter(
    ({ method, params }) => method === "session/request_permission" && JSON.stringify(params).includes(session.id),
  )
  expect(asked.map(({ index }) => index >= gap)).toEqual([false, true])
  const done = editor.updates(session.id, "tool_call_update").filter(({ status }) => status === "completed")
  expect(done.map(({ content }) => JSON.stringify(content))).toEqual([
    expect.stringContaining("one"),
    expect.stringContaining("two"),
  ])
})

it.each([
  ["return-early", { result: { stopReason: "end_turn" } }],
  ["throw-early", { error: { message: expect.stringContaining("The executor gave up") } }],
])("drains the cycle that /%s leaves running", async (name, response) => {
  const { editor, model } = stage
  const session = await stage.session()
  const held = new Latch()
  const script = model.script([["Before. ", { hold: held }, shell("echo late")], "After."])
  const answer = session.prompt(`/${name} ${script.marker}`)
  await editor.waitForText(session.id, "Before. ")
  await session.endGap()
  held.open()

  const frame = await editor.responseTo(answer)
  expect(frame).toMatchObject(response)
  const before = JSON.stringify(editor.frames.slice(0, frame.index).filter(({ from }) => from === "agent"))
  expect(before).toContain("After.")
  expect(session.text()).toBe("Before. After.")
  expect(editor.updates(session.id, "tool_call_update").at(-1)).toMatchObject({ status: "completed" })
})

it("streams a template command, which returns before its cycle starts", async () => {
  const session = await stage.session()
  const script = stage.model.script(["Hello."])
  expect(await session.prompt(` /greet  ${script.marker}\r\n`)).toMatchObject({ stopReason: "end_turn" })
  expect(session.text()).toBe("Hello.")
  expect(script.requests[0]?.last).toBe(`Greet ${script.marker}`)
})

it("streams all three rounds of the built-in /goal (report 1)", async () => {
  const session = await stage.session()
  const rounds = stage.model.script(["One. ", "Two. ", "Three."])
  const review = (verdict: string) => JSON.stringify({ verdict, reason: "Scripted", next_step: "Go on" })
  stage.model.script(["continue", "continue", "done"].map(review), {
    when: ({ messages, last }) =>
      last.includes('"verdict"') && messages.some((message) => messageText(message).includes(rounds.marker)),
  })
  expect(await session.prompt(`/goal ${rounds.marker}`)).toMatchObject({ stopReason: "end_turn" })
  expect(session.text()).toBe("One. Two. Three.Goal complete: Scripted.\n\n")
})

it("ends a command that starts no cycle, with no usage", async () => {
  const session = await stage.session()
  const answer = await session.prompt("/nothing")
  expect(answer.stopReason).toBe("end_turn")
  expect(answer.usage).toBeUndefined()
})

it("answers with the latest cycle's outcome", async () => {
  const [recovers, fails] = [await stage.session(), await stage.session()]
  await Promise.all([recovers.endGap(), fails.endGap()])
  const recovered = recovers.prompt(`/promise ${stage.model.script([refusal, "Back."]).marker}`)
  expect(await recovered).toMatchObject({ stopReason: "end_turn" })
  await expect(fails.prompt(`/promise ${stage.model.script(["Fine.", refusal]).marker}`)).rejects.toThrow(
    "The model is out",
  )
  expect(fails.text()).toBe("Fine.")
})

it.each(["promise-fail", "effect-fail"])("answers /%s with its executor's message", async (name) => {
  const session = await stage.session()
  await expect(session.prompt(`/${name}`)).rejects.toMatchObject({
    code: -32603,
    message: expect.stringContaining("No luck"),
  })
})

it("runs every later cycle of an executor that goes on after a rejection", async () => {
  await using editor = await stage.connect()
  editor.onPermission(choose("reject_once"))
  const session = await stage.session(editor)
  await session.endGap()
  const script = stage.model.script([shell("true"), shell("true"), shell("true"), "Last."])
  expect(await session.prompt(`/stubborn ${script.marker}`)).toMatchObject({ stopReason: "end_turn" })
  expect([script.requests.length, session.text()]).toEqual([4, "Last."])
})

it("gives a command the files that were mentioned, inside and outside the project, and survives a missing one", async () => {
  const { editor, model, sandbox } = stage
  const session = await stage.session()
  const files = [await sandbox.write("é t/.in side.txt", "Inside"), await sandbox.write("../out side.txt", "Outside")]
  const links = [...files, `${sandbox.project}/gone/missing.txt`].map((file) => ({
    type: "resource_link" as const,
    name: basename(file),
    uri: pathToFileURL(file).href,
  }))
  const script = model.script(["Read."])
  await editor.prompt(session.id, [{ type: "text", text: `/greet ${script.marker}` }, ...links])
  expect(JSON.stringify(script.requests[0]?.messages)).toMatch(/Inside.*Outside/)
})
