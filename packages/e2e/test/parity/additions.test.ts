/** What stock drops. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { apiKey, choose, Editor, Latch, type Reply, stockAgent } from "../../src/index.ts"
import { useJoined } from "./joined.ts"
import { differs, reload, turn } from "./pair.ts"
import { screenOf } from "./screen.ts"
import {
  answerNext,
  ask,
  gatedJob,
  nestedSubagents,
  ofType,
  permissions,
  planPlugin,
  question,
  said,
  shell,
  subagent,
  summary,
} from "./scripts.ts"

const joined = useJoined({ config: nestedSubagents, plugins: [planPlugin], permissions: [ask("shell", "touch *")] })

const threadOf = (editor: Editor, sessionId: string) =>
  screenOf(editor.frames).find((thread) => thread.sessionId === sessionId)
const shown = (editor: Editor, sessionId: string) => threadOf(editor, sessionId)?.items ?? []

it("plans are sent live and on replay, and a malformed one is ignored", async () => {
  const { editor } = joined
  const plan = (status: string) => [{ content: "Paint", priority: "high", status }]
  const inputs = [{ entries: plan("pending") }, plan("completed"), { entries: plan("invented") }, "Paint"]
  const { sessionId, answer } = await turn(joined, [
    ...inputs.map((plan) => ({ tool: "plan", input: { plan } })),
    "Done",
  ])
  expect(answer).toMatchObject({ stopReason: "end_turn" })
  expect(editor.updates(sessionId, "plan").map(({ entries }) => entries)).toEqual([plan("pending"), plan("completed")])
  expect(ofType(shown(editor, sessionId), "tool_call")).toMatchObject(inputs.map(() => ({ status: "completed" })))
  expect((await reload(editor, sessionId)).plan).toEqual(plan("completed"))
})

describe("an editor that opts in to subagents and notices", () => {
  const capabilities = { subagents: {}, session: { notices: {} } }

  async function nested(editor: Editor) {
    const { model } = joined
    editor.onPermission(choose("allow_once"))
    const grandchild = subagent(model, "Inner", [shell("touch inner"), "Inner done"])
    await turn({ editor, model }, [{ cut: true }, subagent(model, "Outer", [grandchild, "Outer done"]), "Root done"])
    return screenOf(editor.frames)
  }

  differs("Subagent updates and notices", async () => {
    await using editor = await joined.connect(capabilities)
    const threads = await nested(editor)
    const [root = [], outer = [], inner = []] = threads.map(({ items }) => items)
    expect([root, outer, inner].map(said)).toEqual([["Root done"], ["Outer done"], ["Inner done"]])
    const states = (sessionId: string | undefined, title: string, names: Array<string>) =>
      names.map((state) => ({ sessionId, title, state: { state } }))
    expect(ofType(root, "subagent_update")).toMatchObject(states(threads[1]?.sessionId, "Outer", ["running", "idle"]))
    expect(ofType(outer, "subagent_update")).toMatchObject(
      states(threads[2]?.sessionId, "Inner", ["running", "requires_action", "running", "idle"]),
    )
    expect(permissions(inner)).toMatchObject([{ toolCall: { toolCallId: inner[0]?.id } }])
    expect(ofType(root, "notice")).toMatchObject([{ severity: "warning", title: "Retrying (attempt 2)" }])
    for (const { sessionId } of threads.slice(1)) {
      const first = editor.frames.find(({ params }) => JSON.stringify(params ?? {}).includes(sessionId))
      expect(first?.params).toMatchObject({ update: { sessionUpdate: "subagent_update", sessionId } })
    }

    await using stock = new Editor(stockAgent(joined.sandbox))
    await stock.initialize(capabilities)
    const [flat, ...others] = await nested(stock)
    expect([said(flat?.items ?? []), others]).toEqual([["Inner done", "Outer done", "Root done"], []])
    expect(flat?.items.filter(({ type }) => type === "notice" || type === "subagent_update")).toEqual([])
  })

  it("is told of a compaction, a question that it cannot show, and a wake that fails", async () => {
    const { model, sandbox } = joined
    await using editor = await joined.connect(capabilities)
    const job = await gatedJob(sandbox)
    const failure: Reply = { status: 400, body: { error: { message: `Bad ${apiKey}` } } }
    const { sessionId } = await turn({ editor, model }, [
      question,
      shell(job.command, { background: true }),
      "Started",
      failure,
    ])
    await job.finish()
    await editor.waitForUpdate(sessionId, "notice", ({ severity }) => severity === "error")
    answerNext(model, [summary])
    await editor.prompt(sessionId, "/compact")
    expect(editor.updates(sessionId, "notice")).toMatchObject([
      { title: "A question could not be shown" },
      { title: "Work in the background failed", description: "Bad [redacted]" },
      { title: "The conversation was compacted" },
    ])
  })
})

describe("a session that is still running when it is loaded", () => {
  /** Starts a second turn and quits the editor once `reached` says so, which leaves the work running. */
  async function abandoned(replies: Array<Reply>, reached: (editor: Editor, sessionId: string) => Promise<unknown>) {
    const { model } = joined
    await using editor = await joined.connect()
    const { sessionId } = await turn({ editor, model }, ["Earlier"])
    const script = model.script(replies)
    void editor.prompt(sessionId, script.marker)
    await reached(editor, sessionId)
    return { sessionId, script }
  }
  const replies = (sessionId: string) => said(ofType(shown(joined.editor, sessionId), "agent_message"))

  it("shows its history, then the live rest with nothing repeated, and Cancel stops it", async () => {
    const { editor } = joined
    const hold = new Latch()
    const { sessionId, script } = await abandoned(
      [
        ["One", shell("echo 1")],
        ["Two, ", { hold }, "three", shell("echo 2")],
        ["Four", { hold: new Latch() }],
      ],
      (first, sessionId) => first.waitForText(sessionId, "Two, "),
    )
    await editor.loadSession(sessionId)
    expect(replies(sessionId).slice(0, 2)).toEqual(["Earlier", "One"])
    hold.open()
    await editor.waitForText(sessionId, "Four")
    editor.cancel(sessionId)
    expect(await (await script.request(2)).outcome).toBe("aborted")

    expect((await turn(joined, ["Next"], sessionId)).answer).toMatchObject({ stopReason: "end_turn" })
    expect(replies(sessionId)).toEqual(["Earlier", "One", "Two, three", "Four", "Next"])
    expect(editor.updates(sessionId, "tool_call")).toHaveLength(2)
    expect(ofType(shown(editor, sessionId), "tool_call")).toMatchObject([
      { status: "completed" },
      { status: "completed" },
    ])
  })

  it.each([
    ["its own", "own", (name: string) => [shell(`touch ${name}`), "Done"]],
    [
      "a subagent's",
      "child",
      (name: string) => [subagent(joined.model, "Child", [shell(`touch ${name}`), "Child done"]), "Done"],
    ],
  ])("asks again for %s open permission", async (_, name, script) => {
    const { editor } = joined
    const { sessionId } = await abandoned(script(name), (first) =>
      first.waitFor(({ method }) => method === "session/request_permission"),
    )
    editor.onPermission(choose("allow_once"))
    await editor.loadSession(sessionId)
    await editor.waitForText(sessionId, "Done")
    const items = shown(editor, sessionId)
    const call = ofType(items, "tool_call").at(-1)
    expect(call).toMatchObject({ status: "completed", rawInput: { command: `touch ${name}` } })
    expect(permissions(items)).toMatchObject([{ toolCall: { toolCallId: call?.id, title: `touch ${name}` } }])
    expect(existsSync(join(joined.sandbox.project, name))).toBe(true)
  })
})

it("the prompt that follows a rejection at once gets a turn of its own", async () => {
  const { editor } = joined
  editor.onPermission(choose("reject_once"))
  const { sessionId } = await editor.newSession()
  for (const reply of ["One", "Two", "Three"]) {
    expect((await turn(joined, [shell("touch no")], sessionId)).answer).toMatchObject({ stopReason: "cancelled" })
    expect((await turn(joined, [reply], sessionId)).answer).toMatchObject({ stopReason: "end_turn" })
  }
  expect(said(shown(editor, sessionId))).toEqual(["One", "Two", "Three"])
})

it("a mode that another client sets reaches the editor", async () => {
  const { editor, server } = joined
  const { sessionId } = await editor.newSession()
  await server.api("POST", `/api/session/${sessionId}/agent`, { agent: "plan" })
  const { configOptions } = await editor.waitForUpdate(sessionId, "config_option_update")
  expect(configOptions.at(-1)).toMatchObject({ id: "mode", currentValue: "plan" })
})

it("a key that a provider quotes reaches no editor, through a subagent or a later agent's replay", async () => {
  const { editor, model } = joined
  const failure: Reply = { status: 400, body: { error: { message: `Bad ${apiKey}` } } }
  const { sessionId } = await turn(joined, [subagent(model, "Child", [failure]), "Done"])
  await using later = await joined.connect()
  await later.loadSession(sessionId)
  for (const each of [editor, later]) {
    expect(JSON.stringify(shown(each, sessionId))).toContain("Bad [redacted]")
    expect(JSON.stringify(each.frames) + each.process.stderr()).not.toContain(apiKey)
  }
})
