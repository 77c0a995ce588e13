import type { Bridge } from "@acp-lifetime/host"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "vitest"
import { choose, type Editor } from "../../e2e/src/editor.ts"
import { Latch } from "../../e2e/src/latch.ts"
import { Dice } from "../../testing/test/schedules/dice.ts"
import { bridged, eventually, startStage } from "./support.ts"

const endTurn = { stopReason: "end_turn" }
const askToRun = ScriptedBackend.tool("shell", { permission: { action: "shell", resources: ["make"] } })
const permissionRequests = ({ frames }: Editor) =>
  frames.filter(({ method }) => method === "session/request_permission")

describe("when the link is cut", () => {
  it.each([1, 2])("at random bytes, every text arrives once and every prompt runs once (seed %i)", async (seed) => {
    await using stage = await startStage()
    const { editor, id } = await stage.session()
    const dice = new Dice(seed)
    stage.wire.cutAfter(() => (dice.chance(20) ? dice.below(700) : 700 + dice.below(30_000)))
    stage.wire.cut()
    editor.onPermission(choose("allow_once"))

    const prompts = ["one", "two", "three", "four"].map((name) => `${name} ${"\u2028é😀".repeat(dice.below(500))}`)
    const words = prompts.map((_, turn) => Array.from({ length: 150 }, (_, word) => `${turn}.${word}\u2028😀 `))
    for (const reply of words) await stage.run(stage.backend.reply(askToRun, reply))
    const answers = await Promise.all(prompts.map((prompt) => editor.prompt(id, prompt)))

    expect(answers).toMatchObject(prompts.map(() => endTurn))
    expect(editor.text(id).replaceAll("\n", "")).toBe(words.flat().join(""))
    expect(await stage.inputs()).toEqual(prompts)
    expect(permissionRequests(editor)).toHaveLength(prompts.length)
    expect(stage.wire.connections.entries.length).toBeGreaterThan(4)
  })

  it("a Cancel that is sent meanwhile arrives", async () => {
    await using stage = await startStage()
    const { editor, id } = await stage.session()
    await stage.run(stage.backend.reply(["Working", ScriptedBackend.gate().wait]))
    const answer = editor.prompt(id, "Work")
    await editor.waitForText(id, "Working")
    stage.wire.unplug()
    editor.cancel(id)
    await stage.wire.connections.waitFor((outcome) => outcome === "refused")
    stage.wire.plugIn()
    expect(await answer).toMatchObject({ stopReason: "cancelled" })
    expect(editor.text(id)).toBe("Working")
  })

  it("for hours, the turn and the queue go on, and the editor then gets more than the host had buffered", async () => {
    await using stage = await startStage()
    const { editor, id } = await stage.session()
    const gate = ScriptedBackend.gate()
    const flood = Array.from({ length: 80 }, (_, index) => `${index}`.padEnd(100_000, "."))
    await stage.run(stage.backend.reply(["Begun", gate.wait, ...flood], "Second"))
    const answers = [editor.prompt(id, "First"), editor.prompt(id, "Queued")]
    await editor.waitForText(id, "Begun")
    await editor.request("session/list", {})
    stage.wire.unplug()
    await stage.run(gate.open)
    await stage.run(stage.backend.requested(2))
    await stage.adjust("23 hours")
    stage.wire.plugIn()
    expect(await Promise.all(answers)).toMatchObject([endTurn, endTurn])
    expect(editor.text(id).replaceAll("\n", "") === `Begun${flood.join("")}Second`).toBe(true)
  })

  it("without a word, the bridge finds that out by its pings", async () => {
    await using stage = await startStage()
    const { editor, id } = await stage.session({ pingMillis: 200 })
    stage.wire.silence()
    expect(await editor.prompt(id, "Hello")).toMatchObject(endTurn)
    expect([editor.text(id), await stage.inputs()]).toEqual(["ok", ["Hello"]])
  })

  it("for longer than the host waits, the open prompt still gets its answer, and the gap is mentioned", async () => {
    await using stage = await startStage({ linkLifetime: "1 hour" })
    const { editor, id } = await stage.session()
    const gate = ScriptedBackend.gate()
    await stage.run(stage.backend.reply(["Begun", gate.wait, "Finished"]))
    const answer = editor.prompt(id, "Work")
    await editor.waitForText(id, "Begun")
    stage.wire.unplug()
    await stage.wire.connections.waitFor((outcome) => outcome === "refused")
    await stage.adjust("1 hour")
    await expect.poll(stage.clients, eventually).toBe(0)
    stage.wire.plugIn()
    await editor.waitForText(id, "is back")
    await stage.run(gate.open)
    expect(await answer).toMatchObject(endTurn)
    expect(editor.text(id)).toMatch(/^Begun\s+The connection .* missing\.\s+Finished$/)
    expect(await stage.inputs()).toEqual(["Work"])
  })

  it("for longer than the bridge waits, the prompt fails with the cause, and the next one connects anew", async () => {
    await using stage = await startStage()
    const { editor, id } = await stage.session({ patienceMillis: 100 })
    stage.wire.unplug()
    await expect(editor.prompt(id, "Lost")).rejects.toThrow(/Cannot reach a host at ws:/)
    stage.wire.plugIn()
    expect(await editor.prompt(id, "Found")).toMatchObject(endTurn)
    expect(await stage.inputs()).toEqual(["Found"])
  })

  it("for good, the host keeps only so many links", async () => {
    await using stage = await startStage({ connections: 2 })
    for (let count = 0; count < 4; count++) {
      const { editor } = await stage.session({ patienceMillis: 0 })
      stage.wire.unplug()
      await expect(editor.newSession()).rejects.toThrow(/Cannot reach/)
      stage.wire.plugIn()
    }
    await expect.poll(stage.clients, eventually).toBe(2)
  })
})

describe("when the host is restarted", () => {
  it("a queued prompt runs once and is answered, and a request is asked anew under an id of its own", async () => {
    await using stage = await startStage()
    const { editor, id } = await stage.session()
    const late = new Latch()
    editor.onPermission(async (...request) => (await late.wait(), choose("reject_once")(...request)))
    await stage.run(stage.backend.reply(askToRun, "Made.", "Second."))
    const answers = [editor.prompt(id, "First"), editor.prompt(id, "Queued")]
    await late.reached
    await editor.request("session/list", {})
    await stage.kill()

    const again = new Latch()
    editor.onPermission(async (...request) => (await again.wait(), choose("allow_once")(...request)))
    await stage.restart()
    await again.reached
    // The answer to the dead host's request must not be taken for one to the new host's.
    late.open()
    await editor.request("session/list", {})
    again.open()
    expect(await Promise.all(answers)).toMatchObject([endTurn, endTurn])
    expect(await stage.inputs()).toEqual(["First", "Queued"])
    const [first, second] = permissionRequests(editor)
    expect(second?.id).not.toBe(first?.id)
    await editor.waitFor(
      ({ method, params }) => method === "$/cancel_request" && Object(params).requestId === first?.id,
    )
  })

  it("a prompt that no host has had runs, one that was cancelled meanwhile is stopped, and a cut is not repeated", async () => {
    await using stage = await startStage()
    const { editor, id } = await stage.session()
    const [other, third] = [(await editor.newSession()).sessionId, (await editor.newSession()).sessionId]
    await editor.prompt(third, "Kept")
    await stage.kill()
    const [sent, cancelled] = [editor.prompt(id, "Hello"), editor.prompt(other, "Never mind")]
    editor.cancel(other)
    const undo = editor.prompt(third, "/undo")
    const fork = editor.request("session/fork", { sessionId: third, cwd: "/project" })
    await stage.restart()
    expect(await Promise.all([sent, cancelled])).toMatchObject([endTurn, { stopReason: "cancelled" }])
    await expect(undo).rejects.toThrow(/not known whether/)
    await expect(fork).rejects.toThrow(/not known whether/)
    expect((await stage.inputs()).filter((input) => input === "Hello")).toHaveLength(1)
    expect((await stage.run(stage.backend.calls)).filter(({ method }) => /stage|fork/.test(method))).toEqual([])
  })

  it("a Cancel that has done its work is not sent again, and a closed session is not resumed", async () => {
    await using stage = await startStage()
    const { editor, id } = await stage.session()
    const closed = (await editor.newSession()).sessionId
    await editor.request("session/close", { sessionId: closed })
    await stage.run(stage.backend.reply(["Working", ScriptedBackend.gate().wait]))
    const first = editor.prompt(id, "First")
    await editor.waitForText(id, "Working")
    editor.cancel(id)
    await first
    await stage.kill()
    const interrupts = async () => (await stage.run(stage.backend.calls)).filter(({ method }) => method === "interrupt")
    const before = await interrupts()
    await stage.restart()
    expect(await editor.prompt(id, "Second")).toMatchObject(endTurn)
    expect(await interrupts()).toEqual(before)
    expect(editor.text(closed)).toBe("")
  })
})

describe("on a transport of the host's own", () => {
  /** Each connection answers what opens a session, and hands a prompt to `onPrompt`. */
  function transport(onPrompt: (receiver: Bridge.Receiver) => void) {
    const methods: Array<string> = []
    const connect: Bridge.Connect = async (receiver) => {
      methods.push("connect")
      const send = (line: string) => {
        const { id, method } = JSON.parse(line)
        methods.push(method)
        const result = { initialize: { protocolVersion: 1 }, "session/new": { sessionId: "ses_1" } }[String(method)]
        if (method === "session/prompt") onPrompt(receiver)
        else receiver.onMessage(JSON.stringify({ jsonrpc: "2.0", id, result: result ?? {} }))
      }
      return { send: (line) => queueMicrotask(() => send(line)), pause() {}, resume() {}, close: async () => {} }
    }
    return { methods, editor: bridged(connect) }
  }

  it("gives up on a prompt that brings down every host", async () => {
    const { methods, editor } = transport(({ onEnd }) => onEnd({ reason: "It crashed.", reconnect: true }))
    await editor.initialize()
    await expect(editor.prompt((await editor.newSession()).sessionId, "Poison")).rejects.toThrow("It crashed.")
    expect(methods.filter((method) => method === "session/prompt")).toHaveLength(6)
  })

  it("starts no host after a shutdown until the editor needs one, and then resumes without a remark", async () => {
    const { methods, editor } = transport(({ onMessage, onEnd }) => {
      const params = { sessionId: "ses_1", toolCall: { toolCallId: "call" }, options: [] }
      onMessage(JSON.stringify({ jsonrpc: "2.0", id: 0, method: "session/request_permission", params }))
      onEnd({ reason: "Shut down.", reconnect: false, isOrderly: true })
    })
    await editor.initialize()
    const { sessionId } = await editor.newSession()
    await expect(editor.prompt(sessionId, "Work")).rejects.toThrow("Shut down.")
    await expect.poll(() => editor.frames.filter(({ from, error }) => from === "client" && error)).toHaveLength(1)
    await new Promise(setImmediate)
    expect(methods.splice(0)).toEqual(["connect", "initialize", "session/new", "session/prompt"])
    await editor.newSession()
    expect(methods).toEqual(["connect", "initialize", "session/resume", "session/new"])
    expect(editor.text(sessionId)).toBe("")
  })
})

it("answers each request with the cause while the token is wrong, and never shows the token", async () => {
  await using stage = await startStage()
  const editor = stage.editor({ token: "a-wrong-token" })
  await expect(editor.initialize()).rejects.toThrow(`The host at ${stage.wire.url} refused the token.`)
  await expect(editor.initialize()).rejects.toThrow(/refused the token/)
  expect(JSON.stringify(editor.frames)).not.toContain("a-wrong-token")
  expect(await editor.close()).toMatchObject({ code: 1 })
})

it("hands over a Cancel that the editor sends just before it quits, and leaves no link behind", async () => {
  await using stage = await startStage()
  const { editor, id } = await stage.session()
  await stage.run(stage.backend.reply(["Working", ScriptedBackend.gate().wait]))
  void editor.prompt(id, "Work")
  await editor.waitForText(id, "Working")
  editor.cancel(id)
  await editor.close()
  expect(await stage.run(stage.backend.emitted("CycleEnded"))).toMatchObject({ outcome: { _tag: "Interrupted" } })
  await expect.poll(stage.clients, eventually).toBe(0)
})

it("survives a line that is no message, and refuses one that is too large", async () => {
  await using stage = await startStage()
  const { editor, id } = await stage.session()
  for (const line of ["", "\r", "{broken", "null", "[]"]) editor.process.writeLine(line)
  await expect(editor.prompt(id, "x".repeat(32 * 1024 * 1024))).rejects.toThrow(/limit is 33554432/)
  expect(await editor.prompt(id, "Hello")).toMatchObject(endTurn)
  expect(editor.frames.filter((frame) => frame.id === null && frame.error)).toHaveLength(3)
  expect(stage.wire.connections.entries).toHaveLength(1)
})

it("holds little for an editor that does not read, and costs the session's other clients nothing", async () => {
  await using stage = await startStage()
  const { editor, id } = await stage.session()
  const stalled = stage.editor()
  await stalled.initialize()
  await stalled.loadSession(id)
  stalled.output.pause()
  const flood = Array.from({ length: 80 }, (_, index) => `${index}`.padEnd(100_000, "."))
  await stage.run(stage.backend.reply([...flood, "The end"]))
  expect(await editor.prompt(id, "Flood")).toMatchObject(endTurn)
  expect(stalled.output.writableLength).toBeLessThan(5 * 1024 * 1024)
  stalled.output.resume()
  await stalled.waitForText(id, "The end")
  expect([editor, stalled].map((each) => each.text(id) === `${flood.join("")}The end`)).toEqual([true, true])
})
