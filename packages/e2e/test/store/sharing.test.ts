/** What the built command's store costs, and how its processes share it. */
import { spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import * as fs from "node:fs"
import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { builtCommand, type Editor, Latch } from "../../src/index.ts"
import { eventually, expectTurn } from "../cliSupport.ts"
import * as OnOpenCode from "../host/support.ts"
import { startWorld } from "../wrap/support.ts"

/** Starts the host that the editors will find. It is ended with its sandbox. */
async function startCountingHost(root: string, env: Readonly<Record<string, string>>): Promise<void> {
  const args = ["--require", join(import.meta.dirname, "countFlushes.cjs"), builtCommand, "background-host"]
  const options = { env: { ...env, FLUSHES: join(root, "flushes") }, cwd: root }
  await once(spawn(process.execPath, args, { ...options, stdio: ["ignore", "pipe", "ignore"] }).stdout, "data")
}

/** The flushes of five turns, after a first one. */
async function flushesOf(root: string, turn: () => Promise<unknown>): Promise<number> {
  await turn()
  const before = fs.statSync(join(root, "flushes")).size
  for (let count = 0; count < 5; count++) await turn()
  return fs.statSync(join(root, "flushes")).size - before
}

const loadWhenFree = (editor: Editor, id: string) => expect.poll(() => editor.loadSession(id), eventually).toBeDefined()

describe("on OpenCode", () => {
  let world: OnOpenCode.World
  beforeAll(async () => {
    world = await OnOpenCode.startWorld()
  })
  afterAll(() => world.close())

  async function open(...flags: Array<string>): Promise<Editor> {
    const editor = world.editor(flags)
    await editor.initialize()
    return editor
  }

  it("a turn under a budget has one flush, and the host and an --ephemeral editor each name the other's work", async () => {
    await startCountingHost(world.sandbox.root, world.sandbox.env)
    const hosted = await open()
    const { sessionId: id } = await hosted.newSession()
    await hosted.prompt(id, "/budget 100h")
    expect(await flushesOf(world.sandbox.root, () => expectTurn(hosted, world.model, id))).toBe(5)

    const ephemeral = await open("--ephemeral")
    const work = async (editor: Editor, meanwhile: () => Promise<unknown>) => {
      const latch = new Latch()
      const answer = editor.prompt(id, world.model.script([["Working", { hold: latch }, " no more."]]).marker)
      await latch.reached
      await meanwhile().finally(() => latch.open())
      expect(await answer).toMatchObject(OnOpenCode.endTurn)
    }
    await work(hosted, async () => {
      await expect(ephemeral.loadSession(id)).rejects.toThrow(/at work in the background host \(process \d+\)/)
      await expect(ephemeral.request("session/delete", { sessionId: id })).rejects.toThrow(/background host/)
    })
    await loadWhenFree(ephemeral, id)
    const named = `an --ephemeral process (process ${ephemeral.process.pid})`
    await work(ephemeral, async () => {
      await expect(hosted.prompt(id, "Too")).rejects.toThrow(named)
      await expect(hosted.request("session/delete", { sessionId: id })).rejects.toThrow(named)
    })
    await ephemeral.close()

    await expect(hosted.prompt(id, "Stale")).rejects.toThrow(/Close the session and open it again/)
    await hosted.request("session/close", { sessionId: id })
    await hosted.loadSession(id)
    await expectTurn(hosted, world.model, id)
  })
})

describe("behind wrap", () => {
  it("a turn under a budget has two flushes, and a tool's output is stored once", async () => {
    const world = await startWorld()
    await startCountingHost(world.root, world.launchOf(world.agent.command()).env)
    const { editor, id } = await world.open([])
    await editor.prompt(id, "/budget 100h")
    expect(await flushesOf(world.root, () => world.turn(editor, id, "Hello"))).toBe(10)

    const answer = editor.prompt(id, "Run it")
    const prompt = await world.agent.nextPrompt()
    const pieces = Array.from({ length: 20 }, () => randomBytes(25_000).toString("hex"))
    const output = pieces.join("")
    const update = { sessionUpdate: "tool_call_update", toolCallId: "c" }
    prompt.update({ sessionUpdate: "tool_call", toolCallId: "c", title: "Run", status: "in_progress" })
    for (const data of pieces) prompt.update({ ...update, _meta: { terminal_output_delta: { data } } })
    const content = [{ type: "content", content: { type: "text", text: `\`\`\`\n${output}\n\`\`\`` } }]
    prompt.update({ ...update, status: "completed", content, rawOutput: { output } })
    prompt.end()
    await answer
    const directory = join(world.root, "state", "store", "sessions")
    const sizes = fs
      .readdirSync(directory)
      .flatMap((name) => (name.startsWith(id) ? fs.statSync(join(directory, name)).size : []))
    expect(sizes).toHaveLength(2)
    expect(sizes[0]! + sizes[1]!).toBeLessThan(1.1 * output.length)
  })

  it("a cap that the host has stored holds under --ephemeral, and a cap that is set there ends with the editor", async () => {
    const world = await startWorld()
    const budgetIn = async (flags: ReadonlyArray<string>, id: string, ...lines: Array<string>) => {
      const editor = world.editor(flags)
      await editor.initialize()
      await loadWhenFree(editor, id)
      const { length } = editor.text(id)
      for (const line of [...lines, "/budget"]) await editor.prompt(id, line)
      await editor.close()
      return editor.text(id).slice(length)
    }
    const [capped, free] = [await world.open([]), await world.open([])]
    await capped.editor.prompt(capped.id, "/budget 7h")
    await Promise.all([capped.editor.close(), free.editor.close()])

    expect(await budgetIn(["--ephemeral"], capped.id)).toContain("7h")
    await budgetIn(["--ephemeral"], capped.id, "/budget 5h")
    expect(await budgetIn([], capped.id)).toContain("5h")
    expect(await budgetIn(["--ephemeral"], free.id, "/budget 3h")).toContain("3h")
    expect(await budgetIn([], free.id)).not.toContain("3h")

    const early = world.editor()
    await early.initialize()
    await loadWhenFree(early, free.id)
    await budgetIn([], free.id, "/budget 2h")
    await expect(early.prompt(free.id, "With no cap")).rejects.toThrow(/Close the session and open it again/)
  })

  it("a session at work is refused to another process, which sees all of it once its owner has been killed", async () => {
    const world = await startWorld()
    const { editor: owner, id } = await world.open(["--ephemeral"])
    await world.turn(owner, id, "One", "First reply.")
    owner.prompt(id, "Two").catch(() => {})
    await world.agent.nextPrompt()
    const hosted = world.editor([])
    await hosted.initialize()
    await expect(hosted.loadSession(id)).rejects.toThrow(`an --ephemeral process (process ${owner.process.pid})`)
    expect(world.agent.all("session/load")).toEqual([])

    await OnOpenCode.kill(owner)
    await hosted.loadSession(id)
    expect(hosted.text(id)).toContain("First reply.")
    await world.turn(hosted, id, "Three")

    const visitor = world.editor(["--ephemeral"])
    await visitor.initialize()
    await loadWhenFree(visitor, id)
    await world.turn(visitor, id, "Four", "The visitor's reply.")
    await visitor.close()
    await expect(hosted.prompt(id, "Stale")).rejects.toThrow(/Close the session and open it again/)
    await hosted.request("session/close", { sessionId: id })
    await hosted.loadSession(id)
    expect(hosted.text(id)).toContain("The visitor's reply.")
    await world.turn(hosted, id, "Five")
  })
})
