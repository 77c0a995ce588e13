import { join } from "node:path"
import { pathToFileURL } from "node:url"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { describe, expect, it } from "vitest"
import { apiKey, choose, Latch, type Replies, type Sandbox } from "../../src/index.ts"
import { differs, reload, settled, type Side, turn, usePair, withoutEnding } from "./pair.ts"
import {
  answerNext,
  ask,
  gatedJob,
  nestedSubagents,
  ofType,
  permissions,
  png,
  said,
  shell,
  subagent,
  summary,
  text,
  withoutCompact,
} from "./scripts.ts"

const pair = usePair({
  // A title is written beside the turn, so its cost would be counted in some runs only.
  config: { ...nestedSubagents, agents: { ...nestedSubagents.agents, title: { disabled: true } } },
  plugins: [join(import.meta.dirname, "command-plugin")],
  commands: { greet: { template: "Greet $ARGUMENTS" } },
  permissions: [ask("shell", "touch *"), ask("edit")],
  models: {
    m: {
      limit: { context: 200_000, output: 8000 },
      cost: { input: 1000, output: 2000 },
      capabilities: { tools: true, input: ["text", "image"], output: ["text"] },
    },
  },
})

const answering = (replies: Replies) => async (side: Side) => (await turn(side, replies)).answer
const uriOf = (sandbox: Sandbox, path: string) => pathToFileURL(join(sandbox.project, path)).href

describe("a prompt reaches the model, and is replayed", () => {
  type Blocks = (sandbox: Sandbox) => Array<Acp.ContentBlock>

  const sending = (blocks: Blocks) => async (side: Side) => {
    const { editor, model, sandbox } = side
    await sandbox.write("mon été/lié #1%.txt", "Linked text")
    const { sessionId } = await editor.newSession()
    await editor.prompt(sessionId, [...blocks(sandbox), text(model.script(["Seen"]).marker)])
    return (await reload(editor, sessionId)).items
  }
  const link = (uri: string) => [{ type: "resource_link" as const, name: "the link", uri }]

  it.each<[string, Blocks, string]>([
    ["text with CRLF and accents", () => [text(" é\r\n😀 ")], " é\r\n😀 "],
    ["text that starts with a slash but names no command", () => [text("/usr/bin is full")], "/usr/bin is full"],
    ["text that only begins like a command", () => [text("/greeting")], "/greeting"],
    ["text for the model alone", () => [{ ...text("Hidden"), annotations: { audience: ["assistant"] } }], "Hidden"],
    ["an image", () => [{ type: "image", mimeType: "image/png", data: png }], png],
    [
      "an embedded selection",
      (sandbox) => [{ type: "resource", resource: { uri: `${uriOf(sandbox, "à voir.ts")}#L3:5`, text: "Selected" } }],
      "[/sandbox/project/à voir.ts:3]\nSelected",
    ],
    [
      "an embedded blob",
      (sandbox) => [
        { type: "resource", resource: { uri: uriOf(sandbox, "b.txt"), mimeType: "text/plain", blob: btoa("Blob") } },
      ],
      "b.txt\n\nBlob",
    ],
    ["a link to a file", (sandbox) => link(uriOf(sandbox, "mon été/lié #1%.txt")), "Linked text"],
    ["a link that is not percent-encoded", ({ project }) => link(`file://${project}/mon été`), "lié #1%.txt"],
    [
      "a link of Zed's",
      ({ project }) => link(`zed:///agent/file?path=${encodeURIComponent(`${project}/mon été/lié #1%.txt`)}`),
      "Linked text",
    ],
    ["a link to a missing file", (sandbox) => link(uriOf(sandbox, "gone")), "[the link](file:///sandbox/project/gone)"],
    ["a link to something else", () => link("ticket:12"), "[the link](ticket:12)"],
  ])("%s", async (_, blocks, expected) => {
    const { sent, result } = await pair.same(sending(blocks))
    expect(JSON.stringify(sent)).toContain(JSON.stringify(expected).slice(1, -1))
    expect(result).toMatchObject([{ type: "user_message" }, { content: [text("Seen")] }])
  })

  differs("Names of attachments", async () => {
    const { stock, ours } = await pair.each(
      sending((sandbox) => [{ type: "image", mimeType: "image/png", data: png, uri: uriOf(sandbox, "l é.png") }]),
    )
    expect(stock.result[0]?.content).toMatchObject([{}, { uri: "file:///sandbox/project/l%2520%25C3%25A9.png" }])
    expect(ours.result[0]?.content).toMatchObject([{}, { uri: "file:///sandbox/project/l%20%C3%A9.png" }])
  })
})

describe("the end of a turn", () => {
  it("reports the turn's tokens, the context in use and the cost", async () => {
    const first = [{ reasoning: "Hm" }, shell("true"), { usage: { input: 100, output: 20, cached: 30, reasoning: 5 } }]
    const { result, threads, items } = await pair.same(
      answering([first, ["Do", "ne", { usage: { input: 200, output: 10 } }]]),
    )
    const usage = { inputTokens: 270, outputTokens: 25, cachedReadTokens: 30, thoughtTokens: 5, totalTokens: 330 }
    expect(result).toMatchObject({ stopReason: "end_turn", usage })
    expect(threads[0]?.usage).toMatchObject({
      used: 210,
      size: 200_000,
      cost: { amount: expect.closeTo(0.33), currency: "USD" },
    })
    expect(items).toMatchObject([{ type: "agent_thought" }, { type: "tool_call" }, { content: [text("Done")] }])
  })

  it("is cancelled by Cancel, and keeps the text so far", async () => {
    const { result } = await pair.same(async (side) => {
      const { sessionId } = await side.editor.newSession()
      const running = turn(side, [["Half", { hold: new Latch() }]], sessionId)
      await side.editor.waitForText(sessionId, "Half")
      side.editor.cancel(sessionId)
      return { ...(await running), replay: withoutEnding((await reload(side.editor, sessionId)).items) }
    })
    expect(result.answer).toMatchObject({ stopReason: "cancelled" })
    expect(said(result.replay)).toEqual(["script#1", "Half"])
  })

  it.each<[string, Replies, object]>([
    ["a rejected key", [{ status: 401, body: { error: { message: `Bad key ${apiKey}` } } }], { code: -32000 }],
    ["a spent quota", [{ status: 402, body: { error: { message: "Pay up" } } }], { message: "Internal error: Pay up" }],
  ])("after %s", async (_, replies, answer) => {
    const seen = await pair.same(answering(replies))
    expect(seen.result).toMatchObject(answer)
    expect(JSON.stringify(seen)).not.toContain(apiKey)
  })

  differs("A content filter", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const { sessionId, answer } = await turn(side, [["No", { finish: "content_filter" }]])
      return { answer, replay: said((await reload(side.editor, sessionId)).items) }
    })
    expect(stock.result).toMatchObject({ answer: { stopReason: "refusal" }, replay: ["script#1", "No"] })
    expect(ours.result).toMatchObject({ answer: { stopReason: "refusal" }, replay: [] })
  })

  differs("A failed or stopped turn on load", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const { sessionId } = await turn(side, [{ status: 402, body: { error: { message: "Pay up" } } }])
      return said((await reload(side.editor, sessionId)).items)
    })
    expect(stock.result).toEqual(["script#1"])
    expect(ours.result).toEqual(["script#1", "The turn failed. Pay up\n\n"])
  })

  differs("Output limit", async () => {
    const { stock, ours } = await pair.each(answering(() => ["More", { finish: "length" }]))
    expect(stock.result).toMatchObject({ code: -32603, message: expect.stringContaining("truncated") })
    expect(ours.result).toMatchObject({ stopReason: "max_tokens" })
    expect(ours.items).toEqual(stock.items)
  })

  differs("Provider errors", async () => {
    const quoted = await pair.each(answering([{ status: 400, body: { error: { message: `Bad ${apiKey}` } } }]))
    expect(quoted.stock.result).toEqual({ code: -32603, message: `Internal error: Bad ${apiKey}` })
    expect(quoted.ours.result).toEqual({ code: -32603, message: "Internal error: Bad [redacted]" })

    const raw = await pair.each(answering([{ status: 400, body: { echo: "the request" } }]))
    expect(JSON.stringify(raw.stock)).toContain("the request")
    expect(raw.ours.result).toEqual({ code: -32603, message: "Internal error: Provider request failed with HTTP 400" })

    const retried = await pair.each(
      answering([{ status: 500, body: { error: { message: "Down" }, key: apiKey } }, "Up"]),
    )
    const retry = {
      attempt: 2,
      nextRetryAt: "<time>",
      error: { type: "provider.internal", status: 500, message: "Down" },
    }
    expect(retried.ours.items[0]).toEqual({ type: "info", "opencode/retry": retry })
    expect(retried.stock.items).toMatchObject([...retried.ours.items])
    expect(JSON.stringify(retried.stock.items)).toContain(apiKey)
  })

  differs("A rate limit", async () => {
    const limited = { status: 429, headers: { "retry-after": "0" }, body: { error: { message: "Slow down" } } }
    const { stock, ours } = await pair.each(answering([limited, "Up"]))
    expect(said(stock.items)).toEqual(["Up"])
    expect(said(ours.items)).toEqual(["Retrying after a rate limit (attempt 2): Slow down\n\n", "Up"])
  })

  differs("An empty prompt", async () => {
    const { stock, ours } = await pair.each(async ({ editor }) =>
      settled(editor.prompt((await editor.newSession()).sessionId, " ")),
    )
    expect(stock.sent).not.toEqual([])
    expect([ours.sent, ours.result]).toEqual([[], { stopReason: "end_turn" }])
  })

  it("comes after a retry, which is announced and then cleared", async () => {
    const { items, result } = await pair.same(answering([{ cut: true }, "Back"]))
    expect(items).toMatchObject([
      { "opencode/retry": { attempt: 2, error: { type: "provider.transport" } } },
      { "opencode/retry": null },
      { content: [text("Back")] },
    ])
    expect(result).toMatchObject({ stopReason: "end_turn" })
  })

  it("names the retry that a Cancel cut short", async () => {
    const { result } = await pair.same(async (side) => {
      const { sessionId } = await side.editor.newSession()
      const running = turn(side, () => ({ cut: true }), sessionId)
      await side.editor.waitForUpdate(sessionId, "session_info_update", ({ _meta }) => _meta?.["opencode/retry"])
      side.editor.cancel(sessionId)
      return (await running).answer
    })
    expect(result).toMatchObject({ stopReason: "cancelled", _meta: { "opencode/retry": { attempt: 2 } } })
  })
})

describe("compaction", () => {
  const marks = (reason: string, end: string) =>
    ["started", end].map((status) => ({ "opencode/compaction": { reason, status } }))

  it("/compact shortens what the model sees, and is replayed", async () => {
    const { items, sent, result } = await pair.same(async (side) => {
      const { sessionId } = await turn(side, ["Before"])
      answerNext(side.model, [summary])
      const answer = await side.editor.prompt(sessionId, "/compact")
      await turn(side, ["After"], sessionId)
      return { answer, replay: withoutCompact((await reload(side.editor, sessionId)).items) }
    })
    expect(ofType(items, "info")).toMatchObject(marks("manual", "completed"))
    expect(sent).toMatchObject([{ content: expect.stringContaining(summary) }, { content: "script#2" }])
    expect(said(result.replay)).toEqual(["script#1", "Before", "script#2", "After"])
  })

  differs("A command on load", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const { sessionId } = await turn(side, ["Before"])
      answerNext(side.model, [summary])
      await side.editor.prompt(sessionId, "/compact")
      return said((await reload(side.editor, sessionId)).items).slice(1)
    })
    expect([stock.result, ours.result]).toEqual([["Before"], ["Before", "/compact"]])
  })

  it("/compact fails on an empty session", async () => {
    const { items } = await pair.same(async ({ editor }) =>
      editor.prompt((await editor.newSession()).sessionId, "/compact"),
    )
    expect(items).toMatchObject(marks("manual", "failed"))
  })

  it("happens by itself near the limit", async () => {
    const { items } = await pair.same(async (side) => {
      const { sessionId } = await turn(side, [["Long", { usage: { input: 199_000, output: 5 } }]])
      answerNext(side.model, [summary, "Short"])
      return side.editor.prompt(sessionId, "More")
    })
    expect(items).toMatchObject([{}, ...marks("auto", "completed"), { content: [text("Short")] }])
  })
})

describe("subagents", () => {
  it("a child and a grandchild are shown on the root with their requests", async () => {
    const { threads, items } = await pair.same(
      async (side) => {
        side.editor.onPermission(choose("allow_once"))
        const grandchild = subagent(side.model, "Inner", [
          { tool: "write", input: { path: "f", content: "" } },
          "Inner done",
        ])
        const child = subagent(side.model, "Outer", [[{ reasoning: "Hm" }, shell("touch g")], grandchild, "Outer done"])
        return (await turn(side, [child, "Root done"])).answer
      },
      ["usage", "title"],
    )
    expect(threads).toHaveLength(1)
    expect(ofType(items, "tool_call").map(({ title }) => title)).toEqual([
      "subagent",
      "Outer: touch g",
      "Outer: subagent",
      "Inner: f",
    ])
    expect(permissions(items)).toMatchObject(
      [1, 2].map((depth) => ({ toolCall: { _meta: { "opencode/child-session": { depth } } } })),
    )
    expect(said(items)).toEqual(["Inner done", "Outer done", "Root done"])
  })

  differs("A subagent on load", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const { sessionId } = await turn(side, [subagent(side.model, "Child", [shell("true"), "Found"]), "Done"])
      return ofType((await reload(side.editor, sessionId)).items, "tool_call").map(({ title }) => title)
    })
    expect([stock.result, ours.result]).toEqual([["subagent"], ["subagent", "Child: true"]])
  })

  differs("Cost", async () => {
    const { stock, ours } = await pair.each((side) => turn(side, [subagent(side.model, "Child", ["First"]), "Done"]))
    expect([stock, ours].map(({ threads }) => threads[0]?.usage)).toMatchObject(
      [0.04, 0.06].map((amount) => ({ cost: { amount: expect.closeTo(amount) } })),
    )
  })

  differs("A subagent used again", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const { sessionId } = await turn(side, [subagent(side.model, "Child", ["First"]), "Done"])
      const sessionID = /ses_\w+/.exec(side.model.requests.at(-1)?.last ?? "")?.[0]
      side.editor.onPermission(choose("allow_once"))
      // Stock would hang on a request that it does not show.
      const command = side.greeting.agentInfo?.name === "OpenCode" ? "true" : "touch again"
      await turn(side, [subagent(side.model, "Again", [shell(command), "Second"], { sessionID }), "Done"], sessionId)
    })
    expect(said(stock.items)).toEqual(["First", "Done", "Done"])
    expect(said(ours.items)).toEqual(["First", "Done", "Second", "Done"])
    expect(ofType(ours.items, "tool_call").at(-1)).toMatchObject({ title: "Again: touch again", status: "completed" })
    expect(permissions(ours.items)).toHaveLength(1)
  })

  it.each([
    ["fails", [{ status: 400 }]],
    ["is rejected", [shell("touch no")]],
  ])("a child that %s fails its call", async (_, replies) => {
    const { items } = await pair.same(
      (side) => {
        side.editor.onPermission(choose("reject_once"))
        return turn(side, [subagent(side.model, "Child", replies), "Root done"])
      },
      ["usage"],
    )
    expect(items[0]).toMatchObject({ title: "subagent", status: "failed" })
  })
})

describe("what stock does not show", () => {
  differs("Commands", async () => {
    const { stock, ours } = await pair.each(async ({ editor, model }) => {
      const answeredEarly: Record<string, boolean> = {}
      // A template's executor returns at once, and this plugin's when its cycle has ended.
      for (const command of ["/greet", "/patient"]) {
        const { sessionId } = await editor.newSession()
        const hold = new Latch()
        const script = model.script([[{ hold }, "Hello"]])
        const from = editor.frames.length
        const answer = editor.prompt(sessionId, `${command} ${script.marker}`)
        await hold.reached
        // Any round trip will do: an answer that does not wait for the model has been sent by now.
        await editor.request("session/list", {})
        answeredEarly[command] = editor.frames.slice(from).some(({ id, result }) => id === answer.id && result)
        hold.open()
        await answer
      }
      return answeredEarly
    })
    expect(stock.result).toEqual({ "/greet": true, "/patient": false })
    expect(ours.result).toEqual({ "/greet": false, "/patient": false })
    expect(ours.sent).toEqual(stock.sent)
    expect([said(stock.items), said(ours.items)]).toEqual([[], ["Hello", "Hello"]])
  })

  differs("Wakes", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const job = await gatedJob(side.sandbox)
      const script = side.model.script([shell(job.command, { background: true }), "Started", "Woken"])
      const { sessionId } = await side.editor.newSession()
      await side.editor.prompt(sessionId, script.marker)
      await job.finish()
      await (
        await script.request(2)
      ).outcome
      await turn(side, ["Next"], sessionId)
    })
    expect([said(stock.items), said(ours.items)]).toEqual([
      ["Started", "Next"],
      ["Started", "Woken", "Next"],
    ])
  })

  differs("A second prompt", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const { sessionId } = await side.editor.newSession()
      const hold = new Latch()
      const first = turn(side, [[{ hold }, "First"]], sessionId)
      await hold.reached
      const second = settled(side.editor.prompt(sessionId, side.model.script(["Second"]).marker))
      await side.editor.request("session/list", {})
      hold.open()
      await first
      return second
    })
    expect(stock.result).toHaveProperty("code")
    expect(said(ours.items)).toEqual(["First", "Second"])
  })
})
