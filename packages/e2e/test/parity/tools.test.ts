import { readFile } from "node:fs/promises"
import { join } from "node:path"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { describe, expect, it } from "vitest"
import { choose, type Replies } from "../../src/index.ts"
import { differs, reload, type Side, turn, usePair, withoutEnding } from "./pair.ts"
import type { Item } from "./screen.ts"
import { ask, calling, gatedJob, ofType, permissions, planPlugin, png, question, said, shell, text } from "./scripts.ts"

const pair = usePair({
  plugins: [planPlugin],
  permissions: [
    ask("shell", "touch *"),
    ask("shell", "mkdir *"),
    ask("edit"),
    ask("glob"),
    ask("grep"),
    ask("read", "*secret*"),
  ],
  models: {
    m: {
      limit: { context: 200_000, output: 8000 },
      capabilities: { tools: true, input: ["text", "image"], output: ["text"] },
    },
    // OpenCode offers `patch` to this family only.
    "gpt-5": { limit: { context: 200_000, output: 8000 } },
  },
})

interface Setting {
  readonly files?: Readonly<Record<string, string | Uint8Array>>
  readonly choice?: Acp.PermissionOptionKind
  readonly model?: string
}

/** One turn, live and then replayed. */
const scenario =
  (replies: Replies, { files = {}, choice = "allow_once", model = "fake/m" }: Setting = {}) =>
  async (side: Side) => {
    const { editor, sandbox } = side
    for (const [path, content] of Object.entries(files)) await sandbox.write(path, content)
    editor.onPermission(choose(choice))
    const { sessionId } = await editor.newSession({ additionalDirectories: [join(sandbox.root, "other")] })
    await editor.request("session/set_config_option", { sessionId, configId: "model", value: model })
    const { answer } = await turn(side, replies, sessionId)
    return { answer, replay: withoutEnding((await reload(editor, sessionId)).items) }
  }

const output = (value: string) => ({ type: "content", content: text(value) })
const diffsOf = (call: unknown) => (call as { content: Array<Item> }).content.filter(({ type }) => type === "diff")
const lines = Array.from({ length: 30 }, (_, index) => `  line ${index};\n`).join("")

describe("a tool call, live and on replay", () => {
  it.each([
    {
      name: "shell",
      replies: calling("shell", { command: "echo hé" }),
      call: { kind: "execute", title: "echo hé", locations: [{ path: "/sandbox/project" }], content: [output("hé\n")] },
    },
    {
      name: "shell that fails in another directory",
      replies: calling("shell", { command: "echo no >&2; exit 3", workdir: "mon été" }),
      call: { locations: [{ path: "/sandbox/project/mon été" }], rawOutput: { metadata: { exit: 3 } } },
    },
    {
      name: "read",
      replies: calling("read", { path: "mon été/à lire.txt" }),
      call: { kind: "read", status: "completed", locations: [{ path: "/sandbox/project/mon été/à lire.txt" }] },
    },
    {
      name: "read of an image",
      replies: calling("read", { path: "dot.png" }),
      call: { content: [{}, { content: { type: "image", data: png } }] },
    },
    {
      name: "read of a missing file",
      replies: calling("read", { path: "gone" }),
      call: { status: "failed", content: [output("File not found: gone")] },
    },
    {
      name: "input that the tool refuses",
      replies: calling("shell", { cmd: "ls" }),
      call: { status: "failed", title: "ls", rawInput: { cmd: "ls" } },
    },
    { name: "unknown tool", replies: calling("invented", {}), call: { kind: "other", status: "failed" } },
  ])("$name", async ({ replies, call }) => {
    const files = { "mon été/à lire.txt": "one\n", "dot.png": Buffer.from(png, "base64") }
    const { items, result } = await pair.same(scenario(replies, { files }))
    expect(items).toMatchObject([call, { content: [text("Done")] }])
    expect(result.replay).toMatchObject([{ type: "user_message" }, call, { content: [text("Done")] }])
  })

  it("several calls of one message", async () => {
    const { items } = await pair.same(scenario([["Looking", shell("echo 1"), shell("echo 2")], "Done"]))
    expect(ofType(items, "tool_call").map(({ content }) => content)).toEqual([[output("1\n")], [output("2\n")]])
  })

  differs("Repeated call ids", async () => {
    const numbered = (command: string) => ({ tool: "shell", id: "call_0", input: { command } })
    const { stock, ours } = await pair.each(scenario([numbered("echo 1"), numbered("echo 2"), "Done"]))
    const titles = (items: ReadonlyArray<Item>) => ofType(items, "tool_call").map(({ title }) => title)
    expect(titles(stock.items)).toEqual(["echo 2"])
    expect(titles(ours.items)).toEqual(["echo 1", "echo 2"])
    expect(titles(ours.result.replay)).toEqual(["echo 1", "echo 2"])
  })
})

describe("the whole-file diff in the request, the call and the replay", () => {
  it.each([
    { name: "accents and spaces", path: "mon été #1%.txt", before: lines },
    { name: "CRLF", path: "crlf.txt", before: lines.replaceAll("\n", "\r\n") },
    { name: "no final line break", path: "open.txt", before: lines.slice(0, lines.indexOf("line 17")) },
    { name: "a byte order mark", path: "bom.txt", before: lines, mark: "\uFEFF" },
    { name: "an additional directory", path: "../other/far.txt", before: lines },
  ])("edit with $name", async ({ path, before, mark = "" }) => {
    const replies = calling("edit", { path, oldString: "line 15", newString: "changed" })
    const { items, result } = await pair.same(scenario(replies, { files: { [path]: mark + before } }))
    const newText = before.replace("line 15", "changed")
    const diff = { type: "diff", path: join("/sandbox/project", path), oldText: before, newText }
    expect([permissions(items)[0]?.toolCall, items[0], result.replay[1]].map(diffsOf)).toEqual([[diff], [diff], [diff]])
  })

  it.each([
    { name: "a new file", path: "new.txt", oldText: null },
    { name: "an old file", path: "old.txt", oldText: "old\n" },
  ])("write of $name", async ({ path, oldText }) => {
    const replies = calling("write", { path, content: "new\n" })
    const { items, result } = await pair.same(scenario(replies, { files: { "old.txt": "old\n" } }), ["title"])
    expect([items[0]?.title, result.replay[1]?.title]).toEqual([path, path])
    expect(permissions(items)[0]?.toolCall).toMatchObject({ title: path, content: [{ oldText, newText: "new\n" }] })
  })

  it("patch that adds, moves and deletes", async () => {
    const patchText = [
      "*** Begin Patch",
      "*** Add File: added.txt\n+hello",
      "*** Update File: de là.txt\n*** Move to: par ici.txt\n@@\n-  line 15;\n+  changed;",
      "*** Delete File: deleted.txt",
      "*** End Patch",
    ].join("\n")
    const setting = { model: "fake/gpt-5", files: { "de là.txt": lines, "deleted.txt": "bye\n" } }
    const { items } = await pair.same(scenario(calling("patch", { patchText }), setting))
    expect(permissions(items)[0]?.toolCall).toMatchObject({
      title: "3 files",
      content: [
        { oldText: null, newText: "hello\n" },
        { path: "/sandbox/project/par ici.txt", oldText: lines, newText: lines.replace("line 15", "changed") },
        { oldText: "bye\n", newText: "" },
      ],
    })
  })

  differs("Diffs", async () => {
    const edit = (path: string, oldString: string) => ({ tool: "edit", input: { path, oldString, newString: "x" } })
    const replies = [
      edit("a", "line 15"),
      edit("a", "line 16"),
      edit("b", "line 15"),
      shell("echo > b"),
      edit("c", "line 15"),
      "Done",
    ]
    const large = lines + "filler\n".repeat(200_000)
    const { stock, ours } = await pair.each(scenario(replies, { files: { a: lines, b: lines, c: large } }))
    const olds = (items: ReadonlyArray<Item>) =>
      items.filter(({ title }) => title === "edit").map((call) => diffsOf(call)[0]?.oldText)
    const edited = lines.replace("line 15", "x")
    const hunk = lines.slice(lines.indexOf("  line 11"), lines.indexOf("  line 20"))
    expect(olds(stock.result.replay)).toEqual([undefined, edited, undefined, large])
    expect(olds(ours.result.replay)).toEqual([lines, edited, hunk, hunk])
  })
})

describe("a permission request", () => {
  it("allow once asks again", async () => {
    const { items } = await pair.same(scenario([shell("touch once"), shell("touch once"), "Done"]))
    const options = [{ kind: "allow_once" }, { kind: "allow_always" }, { kind: "reject_once" }]
    const request = { options, toolCall: { title: "touch once", kind: "execute" } }
    expect(permissions(items)).toMatchObject([request, request])
  })

  it("allow always does not", async () => {
    const replies = [shell("mkdir one"), shell("mkdir two"), "Done"]
    const { items } = await pair.same(scenario(replies, { choice: "allow_always" }))
    expect(permissions(items)).toHaveLength(1)
    expect(ofType(items, "tool_call")).toMatchObject([{ status: "completed" }, { status: "completed" }])
  })

  it("reject fails the call and stops the turn", async () => {
    const { items, result } = await pair.same(scenario([shell("touch rejected")], { choice: "reject_once" }))
    expect(items).toMatchObject([{ status: "failed" }, { toolCall: { kind: "execute", title: "touch rejected" } }])
    expect(result.answer).toMatchObject({ stopReason: "cancelled" })
  })

  differs("Permission requests", async () => {
    const calls = [
      { tool: "read", input: { path: "secret.txt" } },
      { tool: "glob", input: { pattern: "*.ts", path: "." } },
      { tool: "grep", input: { pattern: "TODO" } },
    ]
    const { stock, ours } = await pair.each(async (side) => {
      await side.sandbox.write("secret.txt", "")
      const requests: Array<Acp.RequestPermissionRequest> = []
      side.editor.onPermission((request, context) => {
        requests.push(request)
        return choose("reject_once")(request, context)
      })
      for (const call of calls) expect((await turn(side, [call])).answer).toMatchObject({ stopReason: "cancelled" })
      return {
        calls: requests.map(({ toolCall }) => `${toolCall.kind}: ${toolCall.title}`),
        options: requests[0]?.options.map(({ name }) => name),
      }
    })
    expect(stock.result).toEqual({
      calls: ["read: secret.txt", "search: *.ts", "search: TODO"],
      options: ["Allow once", "Always allow", "Reject"],
    })
    expect(ours.result).toEqual({
      calls: ["read: Read secret.txt", "search: Find files *.ts", "search: Search for TODO"],
      options: [
        "Allow once",
        "Always allow any read in this project",
        "Allow any read for this session",
        "Reject",
        "Reject and carry on",
      ],
    })
  })

  it.each([
    ["cancels the request", () => ({ outcome: { outcome: "cancelled" as const } })],
    ["picks an option that was not offered", () => ({ outcome: { outcome: "selected" as const, optionId: "yes" } })],
    ["answers with an error", () => Promise.reject(new Error("No dialog"))],
  ])("is rejected if the editor %s", async (_, handler) => {
    const { result } = await pair.same(
      async (side) => {
        side.editor.onPermission(handler)
        const { answer } = await turn(side, calling("write", { path: "unwanted", content: "" }))
        return { answer, file: await readFile(join(side.sandbox.project, "unwanted"), "utf8").catch(() => "missing") }
      },
      ["title"],
    )
    expect(result).toMatchObject({ answer: { stopReason: "cancelled" }, file: "missing" })
  })

  differs("Cancel during a request", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const { sessionId } = await side.editor.newSession()
      const from = side.editor.frames.length
      const running = turn(side, [shell("touch cancelled")], sessionId)
      await side.editor.waitFor(({ method }) => method === "session/request_permission", from)
      side.editor.cancel(sessionId)
      return (await running).answer
    })
    expect(ours.result).toMatchObject({ stopReason: "cancelled" })
    expect(ours.result).toEqual(stock.result)
    expect(stock.items[0]).toMatchObject({ status: "failed" })
    expect(ours.items[0]).toMatchObject({ status: "failed", content: [output("Tool execution interrupted")] })
  })
})

it("a question is dismissed in an editor without forms, and the turn goes on", async () => {
  const { items, result } = await pair.same(scenario([question, "Done"]))
  expect(items).toMatchObject([{ title: "question", status: "failed" }, { content: [text("Done")] }])
  expect(result.answer).toMatchObject({ stopReason: "end_turn" })
})

differs("Plans", async () => {
  const entries = [{ content: "Paint", priority: "high", status: "pending" }]
  const { stock, ours } = await pair.each(scenario(calling("plan", { plan: { entries } })))
  expect(ours.items).toEqual(stock.items)
  expect(said(ours.items)).toEqual(["Done"])
  expect([stock, ours].map(({ threads }) => threads[0]?.plan)).toEqual([undefined, entries])
})

differs("Shell output", async () => {
  const { stock, ours } = await pair.each(async (side) => {
    const { editor, greeting, sandbox } = side
    const [first, second] = [await gatedJob(sandbox), await gatedJob(sandbox)]
    // The first pause falls between the two bytes of "é".
    const command = `printf 'caf\\303'; ${first.command}; printf '\\251'; ${second.command}`
    const { sessionId } = await editor.newSession()
    const running = turn(side, calling("shell", { command }), sessionId)
    const shown = (output: string, from = 0) =>
      editor.waitFor((frame) => JSON.stringify(frame.params ?? "").includes(`"text":"${output}"`), from)
    const isLive = greeting.agentInfo?.name === "acp-lifetime"
    if (isLive) await shown("caf")
    await first.finish()
    if (isLive) {
      const { index } = await shown("café")
      // After a load the call has no shell id, and its shell must be found again.
      await editor.loadSession(sessionId)
      await shown("café", index + 1)
    }
    await second.finish()
    await running
    return editor
      .updates(sessionId, "tool_call_update")
      .filter(({ content }) => content)
      .map(({ status }) => status ?? "running")
  })
  expect([stock.result, ours.result]).toEqual([["completed"], ["running", "running", "running", "completed"]])
})
