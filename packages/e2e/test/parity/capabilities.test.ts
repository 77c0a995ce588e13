import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { describe, expect, it } from "vitest"
import { choose, Latch } from "../../src/index.ts"
import { differs, reload, type Side, turn, usePair, withoutEnding } from "./pair.ts"
import {
  answerNext,
  ask,
  calling,
  nestedSubagents,
  ofType,
  permissions,
  question,
  said,
  shell,
  subagent,
  summary,
  text,
  withoutCompact,
} from "./scripts.ts"

// An editor that opts in to all that stock knows.
const pair = usePair({
  config: nestedSubagents,
  permissions: [ask("shell", "touch *")],
  capabilities: {
    auth: { terminal: true },
    elicitation: { form: {} },
    session: { compaction: {} },
    _meta: { "opencode/child-session-updates": true, "terminal-auth": true },
  },
})

it("login is offered as a terminal command", async () => {
  const { result } = await pair.same(async ({ greeting, sandbox }) =>
    JSON.parse(JSON.stringify(greeting.authMethods).replace(sandbox.binary, "opencode")),
  )
  const _meta = { "terminal-auth": { command: "opencode", args: ["auth", "login"] } }
  expect(result).toMatchObject([{ id: "opencode-login", type: "terminal", args: ["--login"], _meta }])
})

describe("a question as a form", () => {
  const answering = (response: Acp.CreateElicitationResponse) => async (side: Side) => {
    side.editor.onElicitation(() => response)
    return (await turn(side, [question, "Done"])).answer
  }

  it.each([
    ["choices", { q0: "Red", q1: ["Red", "Blue"] }, /Red.*Red, Blue/],
    [
      "the user's own words",
      { q0: "Red", q0_custom: "Vert d'été", q1: ["Blue"], q1_custom: "Gold" },
      /Vert d'été.*Blue, Gold/,
    ],
    ["no answers", {}, /Unanswered/],
  ])("takes %s to the model", async (_, content, expected) => {
    const { items, sent } = await pair.same(answering({ action: "accept", content }))
    const properties = { q0: { oneOf: [{ const: "Red" }, { const: "Blue" }] }, q1: { type: "array" } }
    expect(items[1]).toMatchObject({
      type: "elicitation/create",
      toolCallId: items[0]?.id,
      requestedSchema: { properties },
    })
    expect(sent.at(-1)).toMatchObject({ content: expect.stringMatching(expected) })
  })

  it.each(["decline", "cancel"] as const)("stops the turn on %s", async (action) => {
    const { result } = await pair.same(answering({ action }))
    expect(result).toMatchObject({ stopReason: "cancelled" })
  })

  differs("An invalid answer", async () => {
    const { stock, ours } = await pair.each(answering({ action: "accept", content: { q0: 3 } }))
    expect(ours.result).toMatchObject({ stopReason: "cancelled" })
    expect([ours.result, ours.items[0]]).toEqual([stock.result, stock.items[0]])
    expect([stock, ours].map(({ items }) => ofType(items, "elicitation/create").length)).toEqual([1, 3])
  })

  it.each([
    ["Password", "Which one?", "Mine"],
    ["Access", "What is your API key?", "Mine"],
    ["Access", "Which one?", "GITHUB_TOKEN"],
  ])("is not shown if it may ask for a secret: %s, %s, %s", async (header, question, label) => {
    const input = { questions: [{ header, question, options: [{ label, description: "This one" }] }] }
    const { items } = await pair.same((side) => turn(side, calling("question", input)))
    expect(items).toMatchObject([{ title: "question", status: "failed" }, { content: [text("Done")] }])
  })

  differs("Secrets in forms", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const asked: Array<string> = []
      for (const question of ["Which tokenizer?", "What is your card number?"]) {
        side.editor.onElicitation(() => (asked.push(question), { action: "decline" }))
        const options = [{ label: "Mine", description: "This one" }]
        await turn(side, calling("question", { questions: [{ header: "Choice", question, options }] }))
      }
      return asked
    })
    expect([stock.result, ours.result]).toEqual([["What is your card number?"], ["Which tokenizer?"]])
  })

  it("comes from a subagent too", async () => {
    const { items } = await pair.same(
      (side) => {
        side.editor.onElicitation(() => ({ action: "accept", content: { q0: "Red" } }))
        return turn(side, [subagent(side.model, "Child", [question, "Child done"]), "Done"])
      },
      ["usage"],
    )
    expect(ofType(items, "elicitation/create")).toMatchObject([{ message: expect.stringMatching(/^Child: /) }])
  })
})

describe("standard compaction updates", () => {
  it.each([
    ["completes", summary, { status: "completed", summary: [text(summary)] }],
    ["fails", { status: 400 }, { status: "failed", error: "Scripted failure 400" }],
  ])("/compact %s, live and on replay", async (_, reply, compaction) => {
    const { items, result } = await pair.same(
      async (side) => {
        const { sessionId } = await turn(side, ["Before"])
        answerNext(side.model, [reply])
        const answer = await side.editor.prompt(sessionId, "/compact")
        return { answer, replay: withoutCompact((await reload(side.editor, sessionId)).items) }
      },
      ["used"],
    )
    expect(ofType(items, "compaction")).toMatchObject([compaction])
    expect(ofType(result.replay, "compaction")).toMatchObject([compaction])
  })

  it("/compact is cancelled", async () => {
    const { items } = await pair.same(async (side) => {
      const { sessionId } = await turn(side, ["Before"])
      const hold = new Latch()
      answerNext(side.model, [{ hold }])
      const answer = side.editor.prompt(sessionId, "/compact")
      await hold.reached
      await side.editor.waitForUpdate(sessionId, "compaction_update")
      side.editor.cancel(sessionId)
      return {
        answer: await answer,
        replay: withoutEnding(withoutCompact((await reload(side.editor, sessionId)).items)),
      }
    })
    expect(ofType(items, "compaction")).toMatchObject([{ status: "cancelled" }])
  })
})

describe("opencode/session/child_update", () => {
  const statuses = (items: Parameters<typeof ofType>[0] = []) =>
    ofType(items, "child_status").map(({ status }) => status)

  it("carries each child's work and status, while its requests go to the root", async () => {
    const { threads } = await pair.same(
      (side) => {
        side.editor.onPermission(choose("allow_once"))
        const grandchild = subagent(side.model, "Inner", [shell("touch f"), "Inner done"])
        return turn(side, [subagent(side.model, "Outer", [{ cut: true }, grandchild, "Outer done"]), "Root done"])
      },
      ["usage"],
    )
    expect(threads.map(({ items }) => said(items))).toEqual([["Root done"], ["Outer done"], ["Inner done"]])
    expect(threads.map(({ items }) => permissions(items).length)).toEqual([1, 0, 0])
    expect(statuses(threads[2]?.items)).toEqual(["created", "running", "completed"])
    expect(ofType(threads[1]?.items ?? [], "info")).toMatchObject([
      { "opencode/retry": { attempt: 2 } },
      { "opencode/retry": null },
    ])
  })

  it("tells of a child that fails", async () => {
    const { items } = await pair.same(
      (side) => turn(side, [subagent(side.model, "Child", [{ finish: "content_filter" }]), "Done"]),
      ["usage"],
    )
    expect(statuses(items)).toEqual(["created", "running", "failed"])
  })

  it("tells of a child that a Cancel stops", async () => {
    const { items } = await pair.same(async (side) => {
      const { sessionId } = await side.editor.newSession()
      const [hold, from] = [new Latch(), side.editor.frames.length]
      const running = turn(side, [subagent(side.model, "Child", [{ hold }])], sessionId)
      await hold.reached
      side.editor.cancel(sessionId)
      await side.editor.waitFor(({ params }) => JSON.stringify(params ?? {}).includes('"status":"interrupted"'), from)
      return running
    })
    expect(statuses(items)).toEqual(["created", "running", "interrupted"])
  })
})
