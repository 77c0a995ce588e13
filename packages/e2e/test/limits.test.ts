/** The limits of the built command on the real server, with the agent's heap capped and measured. */
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import {
  expectMalformedLines,
  expectOversizedPrompts,
  expectUnknownSessions,
  expectWrongParameters,
} from "../../acp/test/badInput.ts"
import { type AgentProcess, spawnAgent, type Wire } from "../../acp/test/wire.ts"
import {
  createSandbox,
  ephemeralAgent,
  type OpenCodeServer,
  type Sandbox,
  type ScriptedModel,
  startModel,
  startServer,
} from "../src/index.ts"

const MiB = 1024 * 1024
const endTurn = { result: { stopReason: "end_turn" } }

let model: ScriptedModel
let sandbox: Sandbox
let server: OpenCodeServer
let agent: AgentProcess
let wire: Wire

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model, permissions: [{ action: "*", resource: "*", effect: "allow" }] })
  server = await startServer(sandbox)
  agent = await spawnAgent(ephemeralAgent(sandbox, { server }), 256)
  wire = agent.wire
})

afterAll(async () => {
  await agent[Symbol.asyncDispose]()
  await server.close()
  await Promise.all([sandbox.close(), model.close()])
})

describe("the agent answers with the proper error, and the session works on, after", () => {
  it.each([
    ["malformed lines and odd request ids", expectMalformedLines],
    ["wrong parameters", expectWrongParameters],
    ["unknown and odd session ids", expectUnknownSessions],
    ["oversized prompts", expectOversizedPrompts],
  ])("%s", async (_name, check) => {
    const sessionId = await wire.newSession()
    const before = model.requests.length
    await check(wire, sessionId)
    expect(await wire.prompt(sessionId, model.script(["alive"]).marker)).toMatchObject(endTurn)
    expect([wire.text(sessionId), model.requests.length]).toEqual(["alive", before + 1])
  })
})

it("a client that stops reading during 35,000 lines of output loses no text, and is sent them once", async () => {
  const sessionId = await wire.newSession()
  const events = await server.events()
  const chunks = Array.from({ length: 8000 }, (_, index) => `chunk ${index} ${"x".repeat(100)}\n`)
  const shell = { tool: "shell", input: { command: "seq 1 35000", description: "Count" } }
  const script = model.script([[...chunks, shell], "done"])
  const before = { ...(await agent.measure()), frames: wire.sizes.length }

  wire.output.pause()
  const answer = wire.prompt(sessionId, script.marker)
  await events.waitFor(({ type, data }) => type === "session.execution.succeeded" && data.sessionID === sessionId)
  const stalled = await agent.measure()
  expect(wire.sizes).toHaveLength(before.frames)
  wire.output.resume()

  expect(await answer).toMatchObject(endTurn)
  const text = `${chunks.join("")}done`
  expect(wire.text(sessionId) === text).toBe(true)
  const result = wire.editor.updates(sessionId).findLast(({ sessionUpdate }) => sessionUpdate === "tool_call_update")
  expect(result).toMatchObject({ status: "completed" })
  const sizes = wire.sizes.slice(before.frames)
  expect(JSON.stringify(result)).toContain("35000")
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(4 * text.length)
  expect(stalled.heap - before.heap).toBeLessThan(8 * MiB)
})

it("200 sessions that were used and closed leave no socket or heap behind", { timeout: 300_000 }, async () => {
  const { marker } = model.script(() => "ok")
  const use = async (count: number) => {
    for (let index = 0; index < count; index++) {
      const sessionId = await wire.newSession()
      expect(await wire.prompt(sessionId, marker)).toMatchObject(endTurn)
      await wire.call("session/close", { sessionId })
    }
  }
  await use(20)
  const baseline = await agent.measure()
  await use(200)
  const after = await agent.measure()
  // The pool of idle connections varies by a few, and compiled code grows by a megabyte or so.
  expect(after.sockets).toBeLessThanOrEqual(baseline.sockets + 5)
  expect(after.heap - baseline.heap).toBeLessThan(3 * MiB)
})
