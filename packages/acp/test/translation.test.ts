import type { SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { AcpTranslation } from "../src/index.ts"

type Input = AcpTranslation.Input
type Output = AcpTranslation.Output

/** A fold that a test feeds step by step. Each call returns the outputs of its own inputs. */
function translation(capabilities: Acp.ClientCapabilities = {}) {
  const service = Effect.runSync(Effect.provide(AcpTranslation.AcpTranslation, AcpTranslation.layer))
  let fold = service.start({ session: { id: "root", directory: "/project" }, capabilities, history: true })
  const feed =
    (phase: AcpTranslation.Phase) =>
    (...inputs: ReadonlyArray<Input>): Array<Output> =>
      inputs.flatMap((input) => {
        const [next, outputs] = fold(input, phase)
        fold = next
        return outputs
      })
  return { live: feed("live"), load: feed("load"), resume: feed("resume") }
}

const event = <Tag extends SessionEvent.SessionEvent["_tag"]>(
  _tag: Tag,
  fields: Omit<SessionEvent.Of<Tag>, "_tag" | "sessionId">,
  sessionId = "root",
) => ({ _tag, sessionId, ...fields }) as SessionEvent.Of<Tag>

const updates = (outputs: ReadonlyArray<Output>) =>
  outputs.flatMap((each) => (each._tag === "Update" ? [each.update] : []))
const tagged = <Tag extends Output["_tag"]>(outputs: ReadonlyArray<Output>, tag: Tag) =>
  outputs.filter((each): each is Extract<Output, { _tag: Tag }> => each._tag === tag)

const call = (callId = "call") => ({ messageId: "message", callId })
const say = (text: string, sessionId?: string) =>
  event("TextDelta", { messageId: text, partId: text, kind: "text", text }, sessionId)
const start = (callId?: string, sessionId?: string) =>
  event("ToolStarted", { ...call(callId), name: "tool" }, sessionId)
const end = (fields: Partial<SessionEvent.Of<"ToolEnded">> = {}, sessionId?: string) =>
  event("ToolEnded", { ...call(), content: [], ...fields }, sessionId)
const ask = (requestId: string, sessionId?: string) =>
  event("PermissionAsked", { ...call(), requestId, action: "edit", resources: ["a"] }, sessionId)
const spawn = (childId: string, sessionId?: string) =>
  [start("call", sessionId), event("ChildStarted", { childId, title: childId, callId: "call" }, sessionId)] as const
const cycleEnded = (sessionId?: string) => event("CycleEnded", { at: 1, outcome: { _tag: "Completed" } }, sessionId)
const turnEnded: Input = { _tag: "TurnEnded", kind: "prompt", turnId: "turn", outcome: { _tag: "Completed" } }
const prompt = (inputId: string): Array<Input> => [
  event("InputAdmitted", { inputId, origin: "user", at: 1, content: [{ _tag: "Text", text: inputId }] }),
  { _tag: "Boundary", turnId: inputId, inputId },
  event("InputDelivered", { inputId }),
]

describe("messages", () => {
  it("the user's are shown on load only, and only once delivered", () => {
    const admitted = (inputId: string, origin: SessionEvent.Origin) =>
      event("InputAdmitted", { inputId, origin, at: 1, content: [{ _tag: "Text", text: inputId }] })
    const inputs = [
      ...prompt("delivered"),
      admitted("parked", "user"),
      admitted("withdrawn", "user"),
      event("InputWithdrawn", { inputId: "withdrawn" }),
      admitted("report", "background"),
      event("InputDelivered", { inputId: "report" }),
    ]
    expect(updates(translation().load(...inputs))).toMatchObject([{ content: { text: "delivered" } }])
    expect([...translation().live(...inputs), ...translation().resume(...inputs, say("old"))]).toEqual([])
  })

  it("a huge text is split between characters, and loses none", () => {
    const text = `a${"😀".repeat(1024 * 1024)}`
    const chunks = updates(translation().live(say(text))).map(
      (update) => (update as { content: Acp.TextContent }).content.text,
    )
    expect(chunks.map((chunk) => chunk.isWellFormed())).toEqual([true, true, true])
    expect(chunks.join("") === text).toBe(true)
  })
})

describe("tool calls", () => {
  it("progress sends nothing once the call is running", () => {
    const { live } = translation()
    const progress = event("ToolProgress", { ...call(), metadata: { output: "more" } })
    expect(updates(live(start(), progress, progress, progress))).toMatchObject([
      { status: "pending" },
      { status: "in_progress" },
    ])
  })

  it("one that began before a resume is announced before its request and its end", () => {
    const { live, resume } = translation()
    expect(resume(start(), event("ToolCalled", { ...call(), input: { path: "a" } }))).toEqual([])
    expect(live(ask("request"), end())).toMatchObject([
      { update: { sessionUpdate: "tool_call", rawInput: { path: "a" } } },
      { _tag: "AskPermission" },
      { update: { sessionUpdate: "tool_call_update", status: "completed" } },
    ])
  })

  it.each([
    ["cycle", cycleEnded()],
    ["turn", turnEnded],
    ["session", event("SessionDeleted", {})],
  ])("the end of the %s closes what is open, once", (_, last) => {
    const { live } = translation({ session: { compaction: {} } })
    live(start(), ask("first"), ask("second"), event("CompactionStarted", { compactionId: "c", reason: "auto" }))
    expect(live(last)).toMatchObject([
      { _tag: "Withdraw", requestId: "second" },
      { _tag: "Withdraw", requestId: "first" },
      { update: { toolCallId: "call", status: "failed" } },
      { update: { compactionId: "c", status: "cancelled" } },
    ])
    expect(live(end(), event("RequestSettled", { requestId: "first" }), turnEnded)).toEqual([])
  })

  it("a huge result stays far below the size at which a client hangs up", () => {
    const text = "\u0000".repeat(8 * 1024 * 1024)
    const [, closing] = updates(
      translation().live(start(), end({ content: [{ _tag: "Text", text }], metadata: { text, exit: 1 } })),
    )
    expect(JSON.stringify(closing).length).toBeLessThan(16 * 1024 * 1024)
    expect(JSON.stringify(closing).includes("too large to show")).toBe(true)
  })
})

describe("plans", () => {
  const entry = { content: "Paint", priority: "high", status: "pending" }
  const plans = (outputs: ReadonlyArray<Output>) =>
    updates(outputs).filter(({ sessionUpdate }) => sessionUpdate === "plan")
  const publish = (plan: unknown, fields = {}, sessionId?: string) =>
    [start("call", sessionId), end({ metadata: { acp: { plan } }, ...fields }, sessionId)] as const

  it("an empty one clears the plan, and unknown fields are dropped", () => {
    const outputs = translation().live(...publish([{ ...entry, id: 1 }]), ...publish({ entries: [] }))
    expect(plans(outputs)).toEqual([[entry], []].map((entries) => ({ sessionUpdate: "plan", entries })))
  })

  it.for<unknown>([
    null,
    "Paint",
    {},
    { entries: null },
    [entry, null],
    [{ ...entry, priority: 1 }],
    [{ content: "Paint" }],
  ])("a malformed one (%#) is ignored, and its call completes", (plan) => {
    expect(updates(translation().live(...publish(plan)))).toMatchObject([
      { status: "pending" },
      { status: "completed" },
    ])
  })

  it("none comes from a failed call, a resume, or a subagent that is shown on the root", () => {
    const { live, resume } = translation()
    const outputs = [
      ...live(...publish([entry], { error: "No" })),
      ...resume(...publish([entry])),
      ...live(...spawn("child"), ...publish([entry], {}, "child")),
    ]
    expect(plans(outputs)).toEqual([])
    const known = translation({ subagents: {} }).live(...spawn("child"), ...publish([entry], {}, "child"))
    expect(known.at(-1)).toMatchObject({ sessionId: "child", update: { entries: [entry] } })
  })
})

describe("questions", () => {
  const options = [{ value: "red", label: "Red" }]
  const asked = (...fields: ReadonlyArray<SessionEvent.Field>) =>
    event("QuestionAsked", { requestId: "q", title: "Paint", fields })
  const put = (question: Input) => translation({ elicitation: { form: {} } }).live(question)

  it("the field for the user's own words never takes another's key", () => {
    const [question] = tagged(
      put(
        asked(
          { key: "a", type: "string", options, custom: true, required: true },
          { key: "a_custom", type: "integer", required: true },
        ),
      ),
      "AskQuestion",
    )
    expect(question && Effect.runSync(question.request)).toMatchObject({
      requestedSchema: {
        properties: { a: {}, a_custom: { type: "integer" }, a_custom__custom: { type: "string" } },
        required: ["a_custom"],
      },
    })
    const answer = (own: string) =>
      question?.answer({ action: "accept", content: { a: "red", a_custom: 0, a_custom__custom: own, b: 1 } })
    expect(answer(" blue\r\n")).toEqual({ _tag: "Reply", values: { a: "blue", a_custom: 0 } })
    expect(answer("  ")).toEqual({ _tag: "Reply", values: { a: "red", a_custom: 0 } })
    expect(question?.answer(undefined)).toEqual({ _tag: "Dismiss" })
  })

  const choices = ["One", "Other"].map((value) => ({ value, label: value }))
  const worded = (description: string, options = choices) =>
    put(asked({ key: "q0", type: "string", description, options, custom: true }))

  it.each([
    "What is your credit card number?",
    "Enter the CVV",
    "Please give your IBAN",
    "Paste your GITHUB_TOKEN",
    "What’s the database PASSWORD?",
    "Type one of your recovery codes",
    "Provide the awsSecretAccessKey",
    "Enter your seed phrase",
  ])("%s is not asked, with or without choices", (words) => {
    expect([...worded(words), ...worded(words, [])]).toMatchObject([{ _tag: "Answer" }, { _tag: "Answer" }])
  })

  it.each([
    "Card number",
    "API-Key?",
    "Contraseña",
    "ｐａｓｓｗｏｒｄ",
    "请输入密码",
    "The code from your authenticator app",
    "What is your PAT?",
    "The expiry date on your card",
  ])("%s is not asked as free text", (words) => {
    expect(worded(words, [])).toMatchObject([{ _tag: "Answer" }])
  })

  it.each([
    "Which tokenizer?",
    "How many tokens may a reply have?",
    "What is your token budget?",
    "Which password hashing algorithm?",
    "Should I pin the version?",
    "Which card layout?",
    "Who is the secretary?",
    "Which primary key?",
  ])("%s is asked, with room for a free answer", (words) => {
    expect(worded(words, [])).toMatchObject([{ _tag: "AskQuestion" }])
    const [question] = tagged(worded(words), "AskQuestion")
    expect(Effect.runSync(question!.request)).toHaveProperty("requestedSchema.properties.q0_custom")
  })

  it("a choice that mentions a secret is asked with no room to type one", () => {
    const [question] = tagged(worded("Where should the API key be kept?"), "AskQuestion")
    expect(Effect.runSync(question!.request)).toHaveProperty("requestedSchema.properties", { q0: expect.anything() })
  })

  it.each([
    ["has no form", put(asked())],
    ["asks for a secret", put(asked({ key: "apiKey", type: "string" }))],
    ["goes to a client that names no mode", translation({ elicitation: {} }).live(asked({ key: "a", type: "string" }))],
  ])("one that %s is dismissed so that the model goes on", (_, outputs) => {
    expect(outputs).toMatchObject([{ _tag: "Answer", answer: { _tag: "Dismiss", message: expect.any(String) } }])
  })
})

it("a history shows a command once and as it was typed, and a steer within it as the user's", () => {
  const input = (inputId: string, fields: Partial<SessionEvent.Of<"InputAdmitted">>) => [
    event("InputAdmitted", { inputId, origin: "user", content: [{ _tag: "Text", text: inputId }], at: 1, ...fields }),
    event("InputDelivered", { inputId }),
  ]
  const greet = { name: "greet", text: "Ada" }
  const outputs = translation().load(
    ...input("expanded", { turnId: "a", command: greet }),
    ...input("a steer", { turnId: "a" }),
    ...input("second round", { turnId: "a", command: greet }),
    ...input("expanded again", { turnId: "b", command: greet }),
    ...input("for the model", { turnId: "c", origin: "synthetic", command: { name: "goal", text: "" } }),
    ...input("a plugin's", { origin: "synthetic" }),
    event("CommandRan", { turnId: "d", command: { name: "goal", text: "clear" } }),
  )
  expect(updates(outputs)).toMatchObject(
    ["/greet Ada", "a steer", "/greet Ada", "/goal", "/goal clear"].map((text) => ({ content: { text } })),
  )
})

describe("subagents", () => {
  const statuses = (outputs: ReadonlyArray<Output>) =>
    tagged(outputs, "ChildChanged").map(({ child, status }) => `${child.id} ${status._tag}`)

  it("a parent's end takes its foreground children with it, the deepest first", () => {
    const { live } = translation()
    live(...spawn("child"), ...spawn("grandchild", "child"), start("call", "grandchild"), ask("request", "grandchild"))
    const outputs = live(cycleEnded())
    expect(statuses(outputs)).toEqual(["grandchild Interrupted", "child Interrupted"])
    expect(updates(outputs)).toMatchObject(
      ["grandchild:call", "child:call", "call"].map((toolCallId) => ({ toolCallId, status: "failed" })),
    )
    expect(tagged(outputs, "Withdraw")).toMatchObject([{ sessionId: "grandchild", requestId: "request" }])
    expect(live(cycleEnded("grandchild"), cycleEnded("child"))).toEqual([])
  })

  it("a child that ended with its parent is brought back by a new cycle, and not by the rest of its last", () => {
    const { live } = translation()
    const step = event("StepStarted", { messageId: "message" }, "child")
    live(...spawn("child"), cycleEnded())
    expect(statuses(live(step, cycleEnded("child")))).toEqual([])
    expect(statuses(live(event("CycleStarted", { at: 9 }, "child"), turnEnded, step))).toEqual(["child Running"])
  })

  it("a background grandchild keeps its request and its place after its parents have ended", () => {
    const { live } = translation()
    live(...spawn("child"), ...spawn("grandchild", "child"), end({}, "child"), ask("request", "grandchild"))
    expect(tagged(live(cycleEnded("child"), end(), cycleEnded(), turnEnded), "Withdraw")).toEqual([])
    expect(live(say("Still here", "grandchild"))).toMatchObject([
      { sessionId: "root", child: { parentId: "child", depth: 2 } },
    ])
  })

  it("one that was never announced is announced before its first request", () => {
    const outputs = translation({ subagents: {} }).live(ask("request", "stranger"))
    expect(outputs.slice(1, 3)).toMatchObject([
      { sessionId: "root", update: { sessionUpdate: "subagent_update", sessionId: "stranger" } },
      { _tag: "AskPermission", sessionId: "stranger" },
    ])
  })

  it("a child's title, compaction and tokens are not taken for the root's", () => {
    const { live } = translation({ session: { compaction: {} } })
    live(...spawn("child"), end())
    const usage = { input: 9, output: 0, reasoning: 0, cacheRead: 0, cacheWrite: 0 }
    const outputs = live(
      event("TitleChanged", { title: "Renamed" }, "child"),
      event("CompactionStarted", { compactionId: "c", reason: "auto" }, "child"),
      event("CompactionEnded", { summary: "Short" }, "child"),
      event("StepEnded", { messageId: "message", usage }, "child"),
      turnEnded,
    )
    expect(outputs).toEqual([{ _tag: "Usage", used: "unknown" }])
    expect(updates(live(start("call", "child")))).toMatchObject([{ title: "Renamed: tool" }])
  })
})

describe("compaction", () => {
  const started = event("CompactionStarted", { compactionId: "c", reason: "manual" })

  it("one that began before a load is announced before its first chunk", () => {
    const { live, load } = translation({ session: { compaction: {} } })
    expect(updates([...load(started), ...live(event("CompactionDelta", { text: "So far" }))])).toMatchObject([
      { sessionUpdate: "compaction_update", status: "in_progress" },
      { sessionUpdate: "compaction_summary_chunk" },
    ])
  })

  it("a failure is worth a notice, and a Cancel is not", () => {
    const { live } = translation({ session: { notices: {} } })
    const failed = (code: string) => event("CompactionEnded", { failure: { code, message: code } })
    expect(updates(live(started, failed("aborted"), started, failed("quota")))).toMatchObject([
      { description: "quota" },
    ])
  })
})

describe("cursors", () => {
  const cursors = (outputs: ReadonlyArray<Output>) =>
    updates(outputs).filter(({ sessionUpdate }) => sessionUpdate === "cursor_update")

  it("each is anchored to something of the root's that the client holds", () => {
    const { live, load } = translation({ session: { cursors: {} } })
    expect(updates(load(...prompt("a")))).toMatchObject([
      { sessionUpdate: "user_message_chunk" },
      { cursorId: "a", anchor: { messageId: "a", position: "before" } },
    ])
    expect(cursors(live(...spawn("child"), say("Child's", "child"), ...prompt("b")))).toMatchObject([
      { cursorId: "b", anchor: { toolCallId: "call", position: "after" } },
    ])
  })

  it("a turn that begins with text for the model alone gets its cursor at the user's message", () => {
    const content = [{ _tag: "Text", text: "Hidden", audience: "assistant" }] as const
    const outputs = translation({ session: { cursors: {} } }).load(
      event("InputAdmitted", { inputId: "hidden", origin: "synthetic", at: 1, content }),
      { _tag: "Boundary", turnId: "turn", inputId: "hidden" },
      event("InputDelivered", { inputId: "hidden" }),
      ...prompt("a").filter(({ _tag }) => _tag !== "Boundary"),
    )
    expect(cursors(outputs)).toMatchObject([{ cursorId: "turn", anchor: { messageId: "a", position: "before" } }])
  })

  it("a rollback retires its cursors, and the next is anchored before what was removed", () => {
    const { live } = translation({ session: { cursors: {} } })
    live(...prompt("a"), say("A"), ...prompt("b"), say("B"), ...prompt("c"), say("C"))
    expect(cursors(live({ _tag: "RolledBack", turnIds: ["b", "c"] }, ...prompt("d")))).toMatchObject([
      { cursorId: "c", capabilities: null },
      { cursorId: "b", capabilities: null },
      { cursorId: "d", anchor: { messageId: "A" } },
    ])
  })
})
