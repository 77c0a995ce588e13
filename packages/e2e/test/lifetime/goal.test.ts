/** The example goal plugin, through the built command and a server that it starts itself. */
import { dirname, join } from "node:path"
import { afterAll, beforeAll, expect, it } from "vitest"
import {
  choose,
  createSandbox,
  Editor,
  ephemeralAgent,
  Latch,
  lifetimeAgent,
  type Sandbox,
  type ScriptedModel,
  startModel,
  type Reply,
} from "../../src/index.ts"

const plugin = join(import.meta.dirname, "..", "..", "..", "examples", "src", "goal")
const finish = { tool: "finish_goal", input: {} }

let model: ScriptedModel
let sandbox: Sandbox
let editor: Editor
/** Two projects that list the plugin in their own config, with different timers. */
let quick: string
let slow: string

async function start(agent = lifetimeAgent): Promise<void> {
  editor = new Editor(agent(sandbox))
  await editor.initialize()
}

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model, permissions: [{ action: "shell", resource: "*", effect: "ask" }] })
  const project = async (name: string, interval: string) => {
    const config = JSON.stringify({ plugins: [{ package: plugin, options: { interval } }] })
    return dirname(await sandbox.write(join(name, "opencode.json"), config))
  }
  quick = await project("quick", "20 millis")
  slow = await project("slow", "1 hour")
  await start()
})

afterAll(async () => {
  await editor.close()
  await Promise.all([sandbox.close(), model.close()])
})

/** The stored goal, as `/pursue status` tells it to the model. */
async function status(sessionId: string): Promise<string> {
  let asked = false
  const script = model.script(["Noted."], { when: ({ last }) => !asked && (asked = last.includes("Tell the user")) })
  await editor.prompt(sessionId, "/pursue status")
  return (await script.request()).last
}

/** Starts a goal in the slow project, and returns once its first cycle has run its last step. */
async function firstCycle(later: ReadonlyArray<Reply> = []) {
  const { sessionId } = await editor.newSession({ cwd: slow })
  const script = model.script(["First cycle.", ...later])
  const answer = editor.prompt(sessionId, `/pursue ${script.marker}`)
  await editor.waitForText(sessionId, "First cycle.")
  await (
    await script.request()
  ).outcome
  return { sessionId, script, answer }
}

it("streams several cycles to completion under one prompt", async () => {
  const { sessionId } = await editor.newSession({ cwd: quick })
  const last = new Latch()
  const script = model.script(["One. ", [{ reasoning: "Hmm" }, "Two. "], finish, ["Three", { hold: last }, "."]])
  await editor.waitForUpdate(sessionId, "available_commands_update", ({ availableCommands }) =>
    availableCommands.some(({ name }) => name === "pursue"),
  )
  const answer = editor.prompt(sessionId, `/pursue ${script.marker}`)
  await editor.waitForText(sessionId, "One. Two. Three")
  expect(editor.frames.filter(({ id, from }) => from === "agent" && id === answer.id)).toEqual([])
  last.open()

  expect(await answer).toMatchObject({ stopReason: "end_turn", usage: { inputTokens: 40, outputTokens: 20 } })
  expect(editor.text(sessionId)).toBe("One. Two. Three.")
  expect(editor.text(sessionId, "agent_thought_chunk")).toBe("Hmm")
  expect(editor.updates(sessionId, "tool_call_update").at(-1)).toMatchObject({ status: "completed" })
  expect(editor.updates(sessionId, "plan")).toMatchObject([{ entries: [{ status: "completed" }] }])
  expect(await status(sessionId)).toContain("Goal completed after 3 cycles")
})

it("stops on Cancel during its timer, and a correction gets a normal turn (report 2)", async () => {
  const { sessionId, script, answer } = await firstCycle()
  editor.cancel(sessionId)
  expect(await answer).toMatchObject({ stopReason: "cancelled" })

  const correction = model.script(["Corrected."])
  expect(await editor.prompt(sessionId, correction.marker)).toMatchObject({ stopReason: "end_turn" })
  expect(await status(sessionId)).toContain("Goal cancelled after 1 cycles")
  expect(script.requests).toHaveLength(1)

  // The plugin refuses a second goal for as long as the first one's executor lives.
  const next = model.script([finish, "Done."])
  expect(await editor.prompt(sessionId, `/pursue ${next.marker}`)).toMatchObject({ stopReason: "end_turn" })
})

it("pauses when the user rejects a tool in a later cycle", async () => {
  const { sessionId } = await editor.newSession({ cwd: quick })
  const script = model.script(["One.", { tool: "shell", input: { command: "true" } }, finish, "Done."])
  editor.onPermission(choose("reject_once"))
  expect(await editor.prompt(sessionId, `/pursue ${script.marker}`)).toMatchObject({ stopReason: "cancelled" })
  expect(await status(sessionId)).toContain("Goal active after 2 cycles")
})

it("stays active through a quit with --ephemeral, and resumes under the next agent", async () => {
  await editor.close()
  await start(ephemeralAgent)
  const { sessionId, script } = await firstCycle([finish, " Second cycle."])
  expect(await editor.close()).toMatchObject({ code: 0 })

  await start()
  await editor.loadSession(sessionId, { cwd: slow })
  expect(await status(sessionId)).toContain("Goal active after 1 cycles")
  expect(script.requests).toHaveLength(1)
  expect(await editor.prompt(sessionId, "/pursue resume")).toMatchObject({ stopReason: "end_turn" })
  expect(editor.text(sessionId)).toBe("First cycle.Noted. Second cycle.")
  expect(await status(sessionId)).toContain("Goal completed after 2 cycles")
})
