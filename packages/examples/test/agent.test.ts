import { join } from "node:path"
import { Editor, Latch, messageText, type ScriptedModel, startModel } from "@acp-lifetime/e2e"
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { emptyDirectory, example, run } from "./support.ts"

let model: ScriptedModel
beforeAll(async () => void (model = await startModel()))
afterAll(() => model.close())

async function start(directory: string): Promise<Editor> {
  const env = { MODEL_URL: `${model.url}/`, MODEL_KEY: "key", MODEL: "m", HISTORY_DIR: join(directory, "history") }
  const editor = new Editor(example("agent", directory, env))
  await editor.initialize()
  return editor
}

it("holds one prompt open for a command's cycles, and steers, cancels and recovers", async () => {
  await using editor = await start(await emptyDirectory())
  const { sessionId } = await editor.newSession()
  const { availableCommands } = await editor.waitForUpdate(sessionId, "available_commands_update")
  expect(availableCommands.map(({ name }) => name)).toContain("refine")

  const hold = new Latch()
  const steered = model.script(["Draft. ", ["Faults. ", { hold }], "Noted. ", "Final."])
  const prompt = editor.prompt(sessionId, `/refine ${steered.marker}`)
  await editor.waitForText(sessionId, "Faults.")
  const steer = { sessionId, prompt: [{ type: "text", text: "In French" }] }
  expect(await editor.request("_session/steering", steer)).toEqual({ outcome: "injected" })
  hold.open()
  expect(await prompt).toMatchObject({ stopReason: "end_turn", usage: { inputTokens: 40 } })
  expect(editor.text(sessionId)).toBe("Draft. Faults. Noted. Final.")
  expect(steered.requests[2]?.last).toBe("In French")

  const cancelled = model.script(["One", ["Two", { hold: new Latch() }]])
  const stopped = editor.prompt(sessionId, `/refine ${cancelled.marker}`)
  await editor.waitForText(sessionId, "Two")
  editor.cancel(sessionId)
  expect((await stopped).stopReason).toBe("cancelled")
  expect(await cancelled.requests[1]?.outcome).toBe("aborted")

  const failing = model.script([{ status: 400, body: { error: { message: "No such model" } } }])
  await expect(editor.prompt(sessionId, `/refine ${failing.marker}`)).rejects.toThrow("No such model")
  expect((await editor.prompt(sessionId, model.script(["Back"]).marker)).stopReason).toBe("end_turn")
  expect([cancelled.requests.length, failing.requests.length]).toEqual([2, 1])
  expect(await editor.close()).toEqual({ code: 0, signal: null })
})

it("after a kill, loads the finished turns, and forks and rolls them back", async () => {
  const directory = await emptyDirectory()
  const script = model.script(["A", "B1", "B2", "B3", ["Lost", { hold: new Latch() }], "In the fork", "In the source"])
  await using killed = await start(directory)
  const { sessionId } = await killed.newSession()
  await killed.prompt(sessionId, script.marker)
  await killed.prompt(sessionId, "/refine b")
  void killed.prompt(sessionId, "c")
  await killed.waitForText(sessionId, "Lost")
  killed.process.signal("SIGKILL")
  await killed.process.exited

  await using editor = await start(directory)
  expect(await editor.request("session/list", {})).toMatchObject({ sessions: [{ sessionId }] })
  await editor.loadSession(sessionId)
  expect(editor.text(sessionId)).toBe("AB1B2B3The turn failed. The host stopped before this turn had finished.\n\n")

  const fork = await editor.request<{ sessionId: string }>("session/fork", { sessionId, cwd: directory })
  // The prompt that was cut off had reached the model, so it is a turn too.
  await editor.prompt(sessionId, "/undo 2")
  await editor.prompt(fork.sessionId, "d")
  await editor.prompt(sessionId, "e")
  const replies = (index: number) => script.requests[index]?.messages.filter(({ role }) => role === "assistant")
  expect(replies(5)?.map(messageText)).toEqual(["A", "B1", "B2", "B3"])
  expect(replies(6)?.map(messageText)).toEqual(["A"])
})

it("names a missing setting on standard error", async () => {
  const stdout: Array<string> = []
  const agent = run(example("agent", await emptyDirectory(), { MODEL_KEY: "key" }), (line) => stdout.push(line))
  expect((await agent.exited).code).toBe(1)
  await expect.poll(() => agent.stderr()).toContain("MODEL_URL")
  expect(stdout).toEqual([])
})
