/** Steering, the queue, fork and rollback through the built command, on each supported release of OpenCode. */
import { existsSync } from "node:fs"
import { dirname, join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { conversation, shellUntil, startWorld, versions, type World } from "../../opencode/test/world.ts"
import { Editor, Latch, lifetimeAgent, type Replies } from "../src/index.ts"

const ended = { stopReason: "end_turn" }
const cancelled = { stopReason: "cancelled" }
const injected = { outcome: "injected" }
const numbered: Replies = (_, index) => `reply ${index + 1}`
const exchange = (text: string, reply: number) => [`user: ${text}`, `assistant: reply ${reply}`]

describe.each(versions)("on OpenCode %s", (version) => {
  let world: World
  let shared: Editor

  async function connect(): Promise<Editor> {
    const editor = new Editor(lifetimeAgent(world.sandbox, { server: world.server }))
    await editor.initialize({ session: { cursors: {} } })
    return editor
  }

  beforeAll(async () => {
    world = await startWorld(version)
    shared = await connect()
  })

  afterAll(async () => {
    await using _world = world
    await shared.close()
  })

  /** A session as an editor drives it. Each message carries `marker`. */
  function drive(editor: Editor, sessionId: string, marker: string) {
    const say = (text: string) => editor.prompt(sessionId, `${text} ${marker}`)
    return {
      id: sessionId,
      say,
      async sayEach(...texts: Array<string>) {
        for (const text of texts) await say(text)
      },
      steer: (text: string) =>
        editor.request("_session/steering", { sessionId, prompt: [{ type: "text", text: `${text} ${marker}` }] }),
      /** Sends a line as it is, and returns the text of the reply. */
      async type(line: string) {
        const from = editor.text(sessionId).length
        expect(await editor.prompt(sessionId, line)).toMatchObject(ended)
        return editor.text(sessionId).slice(from)
      },
      cursors: () => editor.updates(sessionId, "cursor_update").map(({ cursorId }) => cursorId),
      rewind: (cursorId: string | undefined) => editor.request("_session/rewind", { sessionId, cursorId }),
      async fork(cursorId: string | undefined) {
        const params = { sessionId, cursorId, cwd: editor.cwd, mcpServers: [] }
        return drive(editor, (await editor.request<{ sessionId: string }>("session/fork", params)).sessionId, marker)
      },
    }
  }

  async function start(replies: Replies, editor = shared, cwd = editor.cwd) {
    const script = world.model.script(replies)
    const session = drive(editor, (await editor.newSession({ cwd })).sessionId, script.marker)
    return { ...session, script, sent: (index: number) => conversation(script.requests.at(index)) }
  }

  /** The messages that a load has shown. */
  const shown = (editor: Editor, sessionId: string): Array<string> =>
    editor.updates(sessionId).flatMap((update) => {
      if (update.sessionUpdate !== "user_message_chunk" && update.sessionUpdate !== "agent_message_chunk") return []
      const role = update.sessionUpdate === "user_message_chunk" ? "user" : "assistant"
      return update.content.type === "text" ? [`${role}: ${update.content.text.replace(/ script-\w+/, "")}`] : []
    })

  it("steers a shell turn, queues two and cancels one, forks from the first turn and rolls back", async () => {
    const source = await start([shellUntil("tour"), "one", "two", "in the fork", "in the source"])
    const first = source.say("apple")
    await shared.waitForUpdate(source.id, "tool_call_update")
    const [dropped, second] = [source.say("cherry"), source.say("damson")]
    shared.cancelRequest(dropped)
    expect(await source.steer("banana")).toEqual(injected)
    expect(await dropped).toMatchObject(cancelled)
    await world.sandbox.write("tour", "")
    expect(await Promise.all([first, second])).toMatchObject([ended, ended])
    const firstTurn = ["user: apple", "assistant:", "tool: finished", "user: banana", "assistant: one"]
    expect(source.sent(1)).toEqual(firstTurn.slice(0, -1))
    expect(source.sent(2)).toEqual([...firstTurn, "user: damson"])

    const afterFirst = source.cursors().at(-1)
    await (await source.fork(afterFirst)).say("elder")
    expect(source.sent(3)).toEqual([...firstTurn, "user: elder"])

    expect(await source.rewind(afterFirst)).toEqual({ rewound: true })
    await source.say("fig")
    expect(source.sent(4)).toEqual([...firstTurn, "user: fig"])
    await expect(source.fork(afterFirst)).rejects.toMatchObject({ code: -32602 })
  })

  // https://github.com/agentclientprotocol/claude-agent-acp/issues/1039
  it("answers a steered prompt in a session that has had a queued turn (report 10)", async () => {
    const [overlap, third] = [new Latch(), new Latch()]
    const s = await start([["one", { hold: overlap }], "two", ["three", { hold: third }], "four"])
    const prompts = [s.say("apple"), s.say("banana")]
    await overlap.reached
    overlap.open()
    await Promise.all(prompts)
    prompts.push(s.say("cherry"))
    await third.reached
    expect(await s.steer("damson")).toEqual(injected)
    third.open()
    expect(await Promise.all(prompts)).toMatchObject([ended, ended, ended])
    expect(shared.text(s.id)).toBe("onetwothreefour")
    await shared.request("session/close", { sessionId: s.id })
    const answers = ({ id }: { id: unknown }) =>
      shared.frames.filter((frame) => frame.from === "agent" && frame.method === undefined && frame.id === id).length
    expect(prompts.map(answers)).toEqual([1, 1, 1])
  })

  // https://github.com/pingdotgg/t3code/issues/2886
  it("delivers two steers of one tool call in order, and none after a Cancel (report 11)", async () => {
    const s = await start([shellUntil("slow"), "one", shellUntil("never"), "two"])
    const steerTwice = async (prompt: string, steers: Array<string>) => {
      const earlier = shared.updates(s.id, "tool_call").map(({ toolCallId }) => toolCallId)
      const answer = s.say(prompt)
      await shared.waitForUpdate(s.id, "tool_call_update", ({ toolCallId }) => !earlier.includes(toolCallId))
      expect(await Promise.all(steers.map(s.steer))).toEqual([injected, injected])
      return { answer }
    }

    const first = await steerTwice("apple", ["banana", "cherry"])
    await world.sandbox.write("slow", "")
    expect(await first.answer).toMatchObject(ended)
    expect(s.sent(1).slice(-3)).toEqual(["tool: finished", "user: banana", "user: cherry"])

    const second = await steerTwice("damson", ["elder", "fig"])
    shared.cancel(s.id)
    expect(await second.answer).toMatchObject(cancelled)
    expect(await s.say("grape")).toMatchObject(ended)
    const said = s.sent(3).filter((line) => line.startsWith("user:"))
    expect(said).toEqual(["apple", "banana", "cherry", "damson", "grape"].map((text) => `user: ${text}`))
  })

  // https://github.com/anomalyco/opencode/issues/8931
  it("forks before B and rewinds to before C, and leaves the files (report 12)", async () => {
    const write = { tool: "write", input: { path: "made-in-c.txt", content: "kept" } }
    const source = await start(["reply 1", "reply 2", write, "reply 3", "reply 4", "reply 5"])
    await source.sayEach("A", "B", "C")
    const [beforeB, beforeC] = source.cursors()
    const fork = await source.fork(beforeB)
    expect(await source.rewind(beforeC)).toEqual({ rewound: true })
    await fork.say("D")
    await source.say("E")
    expect(source.sent(4)).toEqual([...exchange("A", 1), "user: D"])
    expect(source.sent(5)).toEqual([...exchange("A", 1), ...exchange("B", 2), "user: E"])
    expect(existsSync(join(world.sandbox.project, write.input.path))).toBe(true)

    await using other = await connect()
    await Promise.all([other.loadSession(fork.id), other.loadSession(source.id)])
    expect(shown(other, fork.id)).toEqual([...exchange("A", 1), ...exchange("D", 4)])
    expect(shown(other, source.id)).toEqual([...exchange("A", 1), ...exchange("B", 2), ...exchange("E", 5)])
  })

  // https://github.com/pingdotgg/t3code/issues/10470
  it("keeps cursors through a restart, a steered command's too, and rewinds before any prompt (report 13)", async () => {
    await using earlier = await connect()
    const gap = new Latch()
    const s = await start(numbered, earlier)
    await s.say("apple")
    const command = s.say(`/rounds ${world.model.script([{ hold: gap }]).marker}`)
    await gap.reached
    expect(await s.steer("banana")).toEqual(injected)
    await earlier.waitForText(s.id, "reply 3")
    expect(await s.rewind(s.cursors()[0])).toEqual({ rewound: false, reason: "busy" })
    gap.open()
    expect(await command).toMatchObject(ended)
    expect(earlier.text(s.id)).toBe("reply 1reply 2reply 3reply 4")
    await s.say("cherry")
    const noted = s.cursors()
    expect(noted).toHaveLength(2)
    await earlier.close()

    await using editor = await connect()
    await editor.loadSession(s.id)
    const again = drive(editor, s.id, s.script.marker)
    // Live, the first turn has no cursor, since the editor holds nothing yet that could anchor it.
    expect(again.cursors().slice(1)).toEqual(noted)
    expect(await again.rewind(noted[0])).toEqual({ rewound: true })
    await again.say("damson")
    expect(s.sent(-1)).toEqual([...exchange("apple", 1), "user: damson"])
  })

  it("/undo takes back turns and names them, or says why not", async () => {
    const s = await start(numbered)
    expect(await s.type("/undo")).toMatch(/^Could not undo\. The session has 0 turns/)
    await s.sayEach("apple", "banana", "cherry", "damson")
    expect(await s.type("/undo")).toMatch(/^Undid the last turn:\s+- damson/)
    expect(await s.type("/undo two")).toMatch(/^Nothing was undone/)
    expect(await s.type("/undo 4")).toMatch(/^Could not undo\. The session has 3 turns/)
    expect(await s.type(" /undo  2 \r\n")).toMatch(/^Undid the last 2 turns:\s+- banana.*\s+- cherry/)
    await s.say("elder")
    expect(s.sent(4)).toEqual([...exchange("apple", 1), "user: elder"])
  })

  it("/fork names a session that goes on by itself", async () => {
    const s = await start(numbered)
    await s.say("apple")
    const id = /`(ses_\w+)`/.exec(await s.type("/fork"))?.[1] ?? "none"
    await s.say("banana")
    await shared.loadSession(id)
    await drive(shared, id, s.script.marker).say("cherry")
    expect(s.sent(2)).toEqual([...exchange("apple", 1), "user: cherry"])
  })

  it("runs the user's own /undo in place of the built-in one", async () => {
    const file = await world.sandbox.write("../own/.opencode/commands/undo.md", "my own $ARGUMENTS")
    const s = await start(numbered, shared, dirname(dirname(dirname(file))))
    await s.sayEach("apple", "/undo")
    expect(s.sent(1)).toEqual([...exchange("apple", 1), "user: my own"])
  })
})
