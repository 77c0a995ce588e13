import { schemaFault } from "@acp-lifetime/testing/AcpClient"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import {
  createSandbox,
  Editor,
  Latch,
  type Sandbox,
  type ScriptedModel,
  startModel,
  startServer,
  stockAgent,
} from "../src/index.ts"

describe("the frame check", () => {
  const update = (update: object) => ({ jsonrpc: "2.0", method: "session/update", params: { sessionId: "s", update } })
  const response = (result: object) => ({ jsonrpc: "2.0", id: 1, result })

  it("checks an update against its kind", () => {
    const chunk = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "hi" } }
    expect(schemaFault(update(chunk))).toBeUndefined()
    expect(schemaFault(update({ ...chunk, content: "hi" }))).toContain("SessionNotification")
    expect(schemaFault(update({ ...chunk, sessionUpdate: "invented" }))).toContain("SessionNotification")
  })

  it("checks a response against the request that it answers", () => {
    expect(schemaFault(response({ stopReason: "end_turn" }), "session/prompt")).toBeUndefined()
    expect(schemaFault(response({ sessionId: "s" }), "session/prompt")).toContain("PromptResponse")
    expect(schemaFault(response({ stopReason: "end_turn" }))).toContain("no open request")
  })

  it.each([
    ["a log line", "starting up", "not JSON"],
    ["an invalid result", JSON.stringify(response({})), "InitializeResponse"],
  ])("fails the editor when the agent prints %s", async (_, line, problem) => {
    const args = ["-e", "console.log(process.argv[1])", line]
    const editor = new Editor({ command: process.execPath, args, cwd: import.meta.dirname, env: {} })
    await expect(editor.initialize()).rejects.toThrow(problem)
    await expect(editor.close()).rejects.toThrow(problem)
  })
})

describe("stock OpenCode", () => {
  let model: ScriptedModel
  let sandbox: Sandbox
  let editor: Editor

  beforeAll(async () => {
    model = await startModel()
    sandbox = await createSandbox({ model })
    editor = new Editor(stockAgent(sandbox))
    await editor.initialize()
  })

  afterAll(async () => {
    await editor.close().finally(() => Promise.all([sandbox.close(), model.close()]))
  })

  it("answers a prompt, and a server on the same data has it", async () => {
    const script = model.script([[{ reasoning: "Thinking" }, "Hello, ", "world"]])
    const { sessionId } = await editor.newSession()
    expect(await editor.prompt(sessionId, script.marker)).toMatchObject({ stopReason: "end_turn" })
    expect(editor.text(sessionId)).toBe("Hello, world")
    expect(editor.text(sessionId, "agent_thought_chunk")).toBe("Thinking")
    expect(await Promise.all(script.requests.map(({ outcome }) => outcome))).toEqual(["completed"])

    await using server = await startServer(sandbox)
    const stored = await server.api("GET", `/api/session/${sessionId}/message?type=user`)
    expect(stored).toMatchObject({ data: [{ text: script.marker }] })
  })

  it("aborts a held model request on Cancel", async () => {
    const script = model.script([["Working", { hold: new Latch() }]])
    const { sessionId } = await editor.newSession()
    const prompt = editor.prompt(sessionId, script.marker)
    await editor.waitForText(sessionId, "Working")
    editor.cancel(sessionId)
    expect(await prompt).toMatchObject({ stopReason: "cancelled" })
    expect(await (await script.request()).outcome).toBe("aborted")
  })
})
