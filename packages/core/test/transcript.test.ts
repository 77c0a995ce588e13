import { Transcript, type Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { layer, open } from "./host.ts"

function frozen<A>(value: A): A {
  if (typeof value === "object" && value !== null && !Object.isFrozen(value))
    Object.values(Object.freeze(value)).forEach(frozen)
  return value
}

/** Each value is frozen, so a change to an earlier one throws. The result has been through JSON and its Schema. */
function fold(updates: ReadonlyArray<Turn.Update>, from = Transcript.empty) {
  const transcript = structuredClone(updates).reduce((sofar, update) => Transcript.reduce(frozen(sofar), update), from)
  expect(Schema.decodeUnknownSync(Transcript.Transcript)(JSON.parse(JSON.stringify(transcript)))).toEqual(transcript)
  return transcript
}

const texts = ({ items }: Pick<Transcript.Turn, "items">) =>
  items.map((item) => `${item._tag} ${"text" in item ? item.text : "title" in item ? item.title : ""}`.trim())
const ids = ({ turns }: Transcript.Transcript) => turns.map(({ turnId }) => turnId)
const completed = { _tag: "Completed" } as const

describe("on a session", () => {
  it.effect("a turn has its prompt, thoughts, calls, plan, messages, usage and outcome", () =>
    Effect.gen(function* () {
      const { backend, say, updates, session } = yield* open()
      const plan = [{ content: "Look", priority: "high", status: "pending" }]
      const image = { _tag: "Media", mime: "image/png", data: "AA==" } as const
      const output = [{ _tag: "Text", text: "seen" } as const, image]
      yield* backend.reply(
        [
          ScriptedBackend.thought("Hm"),
          "Let me ",
          "look.",
          ScriptedBackend.tool("look", { input: { at: "x" }, output, metadata: { acp: { plan } } }),
          ScriptedBackend.tool("break", { error: "No." }),
          ScriptedBackend.usage({ input: 2 }),
        ],
        ["Done.", ScriptedBackend.usage({ input: 3 })],
      )
      const result = yield* say("Go")
      yield* Effect.andThen(session.remark("Noted"), session.caughtUp)

      const { turns, state } = fold(updates)
      expect(turns.map(texts)).toEqual([
        [
          "Prompt",
          "Thought Hm",
          "Message Let me look.",
          "ToolCall look",
          "ToolCall break",
          "Message Done.",
          "Remark Noted",
        ],
      ])
      expect(turns[0]).toMatchObject({ turnId: "Go", kind: "prompt", plan, usage: result.usage, outcome: completed })
      expect(turns[0]?.items.slice(3, 5)).toMatchObject([
        { status: "completed", kind: "other", input: { at: "x" }, output: "seen", attachments: [image] },
        { status: "failed", error: "No." },
      ])
      expect(state).toEqual({ _tag: "Idle" })
    }).pipe(Effect.provide(layer())),
  )

  it.effect("the request, the queue and the state are the same for a consumer that joins or reloads", () =>
    Effect.gen(function* () {
      const first = yield* open()
      const permission = { action: "write", resources: ["a.txt"] }
      yield* first.backend.reply(["Writing", ScriptedBackend.tool("write", { permission })])
      yield* first.session.submit({ messageId: "one", content: "One" })
      const { requestId } = yield* first.seen("PermissionAsked")
      const queued = yield* first.session.submit({ messageId: "two", content: "Two" })
      const joiner = yield* open({ sessionId: first.id })
      const reloader = yield* open({ sessionId: first.id })
      yield* Effect.andThen(reloader.session.replay, first.session.allCaughtUp)

      for (const { updates } of [first, joiner, reloader]) {
        expect(fold(updates)).toMatchObject({
          state: { _tag: "Waiting", turnId: "one" },
          queue: [{ turnId: "two" }],
          requests: [{ requestId, view: { title: "write a.txt" } }],
          turns: [{ turnId: "one" }],
        })
        expect(texts(fold(updates).turns[0]!).slice(-2)).toEqual(["Message Writing", "ToolCall write"])
      }
      const before = fold(first.updates)
      yield* first.session.answer(requestId, { _tag: "Permission", decision: "once" })
      yield* queued.result
      const rest = { state: { _tag: "Idle" }, queue: [], requests: [] }
      expect(fold(first.updates)).toMatchObject(rest)
      // A client that has lost its link goes on from the transcript that it had.
      expect(fold((yield* open({ sessionId: first.id, history: true })).updates, before)).toMatchObject(rest)
    }).pipe(Effect.provide(layer())),
  )

  it.effect("a stop interrupts the running call", () =>
    Effect.gen(function* () {
      const { backend, session, seen, updates } = yield* open()
      yield* backend.reply(ScriptedBackend.tool("wait", { wait: Effect.never }))
      const turn = yield* session.submit({ content: "Go" })
      yield* seen("ToolCalled")
      expect(fold(updates).turns[0]?.items[1]).toMatchObject({ status: "running" })
      yield* Effect.andThen(session.stop("cancel"), turn.result)
      expect(fold(updates).turns).toMatchObject([
        { items: [{ _tag: "Prompt" }, { status: "interrupted" }], outcome: { _tag: "Stopped" } },
      ])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("a rollback removes a turn with the wake that follows it", () =>
    Effect.gen(function* () {
      const { id, backend, history, say, seen, session, updates } = yield* open()
      yield* Effect.andThen(say("one"), say("two"))
      yield* Effect.andThen(backend.wake(id, "Report"), seen("TurnEnded", 3))
      yield* Effect.andThen(history.rollback(id, { last: 1 }), session.caughtUp)
      expect(ids(fold(updates))).toEqual(["one"])
      yield* say("two")
      expect(fold(updates)).toMatchObject({ turns: [{ turnId: "one" }, { turnId: "two" }], removed: [] })
    }).pipe(Effect.provide(layer())),
  )
})

describe("on updates alone", () => {
  const text = (sessionId: string, partId: string, said: string): Turn.Update => ({
    _tag: "TextDelta",
    sessionId,
    messageId: partId,
    partId,
    kind: "text",
    text: said,
  })
  const turn = (turnId: string, ...inside: ReadonlyArray<Turn.Update>): ReadonlyArray<Turn.Update> => [
    { _tag: "TurnStarted", turnId, kind: "prompt" },
    text("s", turnId, turnId),
    ...inside,
    { _tag: "TurnEnded", turnId, kind: "prompt", outcome: completed },
  ]

  it("two undos are taken back one at a time", () => {
    const whole = fold(["a", "b", "c"].flatMap((id) => turn(id)))
    const undone = fold(
      ["c", "b"].map((id) => ({ _tag: "RolledBack", turnIds: [id] })),
      whole,
    )
    const once = fold([{ _tag: "Restored", turnIds: ["b"] }], undone)
    expect([undone, once].map(ids)).toEqual([["a"], ["a", "b"]])
    expect(fold([{ _tag: "Restored", turnIds: ["c"] }], once)).toEqual(whole)
  })

  it("a subagent's later work stays with the turn that started it", () => {
    const usage = { input: 1, output: 0, reasoning: 0, cacheRead: 0, cacheWrite: 0 }
    const { turns } = fold([
      ...turn(
        "a",
        { _tag: "ToolStarted", sessionId: "s", messageId: "m", callId: "c", name: "subagent" },
        { _tag: "ChildStarted", sessionId: "s", childId: "child", title: "Look", callId: "c" },
        { _tag: "ChildStarted", sessionId: "child", childId: "grandchild" },
      ),
      ...turn(
        "b",
        text("child", "p", "Found"),
        text("grandchild", "q", "Deep"),
        text("stranger", "r", "Lost"),
        { _tag: "StepEnded", sessionId: "child", messageId: "p", usage, cost: 0.5 },
        { _tag: "CycleEnded", sessionId: "child", at: 1, outcome: completed },
      ),
    ])
    expect(turns[0]).toMatchObject({
      items: [{ text: "a" }, { subagentId: "child" }],
      usage,
      cost: 0.5,
      subagents: [
        { sessionId: "child", title: "Look", items: [{ text: "Found" }], usage, outcome: completed },
        { sessionId: "grandchild", parentId: "child", items: [{ text: "Deep" }] },
      ],
    })
    expect(texts(turns[1]!)).toEqual(["Message b"])
  })

  it("a delta keeps the identity of all else, and an unknown update changes nothing", () => {
    const before = fold([...turn("a"), ...turn("b", text("s", "p", "x")).slice(0, -1)])
    const after = Transcript.reduce(before, text("s", "p", "y"))
    expect(texts(after.turns[1]!)).toEqual(["Message b", "Message xy"])
    expect(after.turns[0]).toBe(before.turns[0])
    expect(after.turns[1]?.items[0]).toBe(before.turns[1]?.items[0])
    expect(Transcript.reduce(after, { _tag: "Novel", sessionId: "s" } as never)).toBe(after)
  })

  it("a remark before the first turn is no part of that turn", () => {
    const { preamble, turns } = fold([{ _tag: "Remark", sessionId: "s", text: "Hello" }, ...turn("a")])
    expect([preamble, ...turns].map(texts)).toEqual([["Remark Hello"], ["Message a"]])
  })
})
