import { Latch, messageText, type Replies, startModel } from "@acp-lifetime/e2e"
import { OpenAiClient, OpenAiLanguageModel } from "@effect/ai-openai-compat"
import { expect, it } from "@effect/vitest"
import * as LanguageModel from "effect/ai/LanguageModel"
import type * as Prompt from "effect/ai/Prompt"
import * as Tool from "effect/ai/Tool"
import * as Toolkit from "effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as Layer from "effect/Layer"
import * as KeyValueStore from "effect/persistence/KeyValueStore"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { Backend } from "../../core/src/Backend.ts"
import * as InProcessBackend from "../src/InProcessBackend.ts"
import * as LanguageModelStep from "../src/LanguageModelStep.ts"
import { asked, create, only, send, settled, turn } from "./support.ts"

const toolkit = Toolkit.make(
  Tool.make("add", {
    parameters: Schema.Struct({ a: Schema.Finite, b: Schema.Finite }),
    success: Schema.Finite,
  }).annotate(Tool.Readonly, true),
  Tool.make("erase", {
    parameters: Schema.Struct({ path: Schema.String }),
    success: Schema.String,
    needsApproval: ({ path }) => path !== "scratch",
  }),
  Tool.make("deploy", { success: Schema.String, needsApproval: true }),
  Tool.make("where", { success: Schema.String, dependencies: [LanguageModelStep.CurrentCall] }),
  Tool.make("edit", { parameters: Schema.Struct({ paths: Schema.Array(Schema.String) }), success: Schema.String }),
  Tool.make("broken", { success: Schema.String }),
)

const setup = Effect.fnUntraced(function* (replies: Replies) {
  const model = yield* Effect.acquireRelease(Effect.promise(startModel), (model) => Effect.promise(() => model.close()))
  const script = model.script(replies, { when: () => true })
  const erased: Array<string> = []
  const handlers = toolkit.toLayer({
    add: ({ a, b }) => Effect.succeed(a + b),
    erase: ({ path }) => Effect.sync(() => `erased ${erased.push(path)}`),
    deploy: () => Effect.succeed("deployed"),
    where: () => LanguageModelStep.CurrentCall.useSync(({ session }) => session.directory),
    edit: () => Effect.succeed("edited"),
    broken: () => Effect.die(new Error("The disk is on fire")),
  })
  const provider = OpenAiLanguageModel.layer({ model: "scripted" }).pipe(
    Layer.provide(OpenAiClient.layer({ apiUrl: model.url, apiKey: Redacted.make("test-key") })),
    Layer.provide(FetchHttpClient.layer),
  )
  const step = LanguageModelStep.make({
    system: ({ directory }) => `Work in ${directory}.`,
    toolkit,
    retries: 1,
    resources: ({ name, params }) => (name === "edit" ? (params as { paths: Array<string> }).paths : []),
  })
  const context = yield* Layer.build(Layer.provide(InProcessBackend.layer({ step }), [provider, handlers]))
  const sent = (index: number) => script.requests[index]?.messages.map((m) => `${m.role}: ${messageText(m)}`)
  return { context, script, erased, sent }
})

type Setup = Effect.Success<ReturnType<typeof setup>>

const test = (
  name: string,
  replies: Replies,
  body: (id: string, setup: Setup) => Generator<Effect.Effect<unknown, unknown, Backend>, void, never>,
) =>
  it.effect(name, () =>
    Effect.flatMap(setup(replies), (given) =>
      Effect.flatMap(create, (id) => Effect.gen(() => body(id, given))).pipe(Effect.provide(given.context)),
    ),
  )

const next = Effect.fnUntraced(function* (
  tag: "TextDelta" | "RetryScheduled" | "PermissionAsked",
  start: Effect.Effect<unknown, unknown, Backend>,
) {
  const events = yield* (yield* Backend).connect
  yield* start
  return yield* Stream.runHead(Stream.filter(events, (event) => event._tag === tag))
}, Effect.scoped)

test(
  "streams thoughts and text, counts tokens once, and sends the history back",
  [[{ reasoning: "hm" }, "Hel", "lo", { usage: { input: 100, cached: 30, output: 20, reasoning: 5 } }], "Bye"],
  function* (id, { sent }) {
    const { events, outcome } = yield* turn(id, "Hi")
    expect(outcome).toEqual({ _tag: "Completed" })
    expect(only(events, "TextEnded").map(({ kind, text }) => `${kind} ${text}`)).toEqual(["thought hm", "text Hello"])
    expect(only(events, "StepEnded")[0]?.usage).toEqual({
      input: 70,
      cacheRead: 30,
      cacheWrite: 0,
      output: 15,
      reasoning: 5,
    })
    yield* turn(id, "Again")
    expect(sent(1)).toEqual(["system: Work in /project.", "user: Hi", "assistant: Hello", "user: Again"])
  },
)

test(
  "runs tools, and gives the model their results",
  [
    [
      { tool: "add", input: { a: 1, b: 2 } },
      { tool: "where", input: {} },
    ],
    "Three",
  ],
  function* (id, { sent }) {
    expect((yield* turn(id, "Add")).outcome).toEqual({ _tag: "Completed" })
    expect(sent(1)?.slice(-2)).toEqual(["tool: 3", "tool: /project"])
  },
)

test(
  "tells the model of bad arguments, an unknown tool and a defect",
  [
    [
      { tool: "add", input: { a: "x" } },
      { tool: "constructor", input: {} },
      { tool: "broken", input: {} },
    ],
    "Sorry",
  ],
  function* (id, { sent }) {
    const { events, outcome } = yield* turn(id, "Go")
    expect(outcome).toEqual({ _tag: "Completed" })
    expect(only(events, "ToolEnded").every((call) => call.error)).toBe(true)
    expect(sent(1)?.slice(-3).join("\n")).toMatch(/Invalid parameters.*not found.*The disk is on fire/s)
  },
)

test(
  "runs a tool that needs approval only once it is allowed",
  [{ tool: "erase", input: { path: "scratch" } }, { tool: "erase", input: { path: "home" } }, "Done"],
  function* (id, { erased }) {
    yield* send(id, "Erase")
    const request = yield* asked(id)
    expect(request).toMatchObject({ action: "erase" })
    expect(erased).toEqual(["scratch"])
    yield* (yield* Backend).answer(id, request.requestId, { _tag: "Permission", decision: "once" })
    yield* settled(id)
    expect(erased).toEqual(["scratch", "home"])
  },
)

test(
  "after a rejection, tells the model so, and sends no tool call without its result",
  [[{ reasoning: "hm" }, { tool: "deploy", input: {} }, { tool: "erase", input: { path: "scratch" } }], "Fine"],
  function* (id, { erased, script }) {
    yield* send(id, "Deploy")
    yield* (yield* Backend).answer(id, (yield* asked(id)).requestId, { _tag: "Permission", decision: "reject" })
    expect((yield* settled(id)).outcome).toEqual({ _tag: "Interrupted", reason: "declined" })
    expect(erased).toEqual([])
    yield* turn(id, "Never mind")
    const messages = script.requests[1]?.messages ?? []
    expect(messages.flatMap((message) => message.tool_calls ?? [])).toHaveLength(1)
    expect(messages.filter((message) => message.role === "tool").map(messageText)).toEqual(["The user declined this."])
  },
)

test(
  "an interrupt aborts the request, and keeps the text so far",
  [["Half", { hold: new Latch() }]],
  function* (id, { script }) {
    yield* next("TextDelta", send(id, "Go"))
    yield* (yield* Backend).interrupt(id, { background: false })
    expect(only((yield* settled(id)).events, "TextEnded")[0]?.text).toBe("Half")
    expect(yield* Effect.promise(async () => (await script.request()).outcome)).toBe("aborted")
  },
)

test(
  "tries again after a server error, as often as it is told",
  [{ status: 500 }, { status: 500 }],
  function* (id, { script }) {
    expect(yield* next("RetryScheduled", send(id, "Go"))).toMatchObject({ value: { attempt: 2, at: 2000 } })
    yield* TestClock.adjust("2 seconds")
    expect((yield* settled(id)).outcome).toMatchObject({ failure: { code: "provider" } })
    expect(script.requests).toHaveLength(2)
  },
)

test(
  "a long rate limit is not waited out in the step, and gives its reset",
  [{ status: 429, headers: { "retry-after": "7200" } }],
  function* (id, { script }) {
    expect((yield* turn(id, "Go")).outcome).toMatchObject({ failure: { code: "usage-limit", resetsAt: 7_200_000 } })
    expect(script.requests).toHaveLength(1)
  },
)

for (const [cause, code, reply] of [
  [
    "a spent quota",
    "usage-limit",
    { status: 429, body: { error: { message: "Pay up", type: "insufficient_quota", code: "insufficient_quota" } } },
  ],
  ["a wrong key", "auth", { status: 401 }],
  ["a URL that answers with no stream", "provider", { status: 200, body: { hello: "world" } }],
  ["a stream that holds nothing", "provider", { usage: { input: 0, output: 0 } }],
  [
    "a reply that is too long",
    "output-limit",
    ["Long", { tool: "erase", input: { path: "scratch" } }, { finish: "length" }],
  ],
  ["a filtered reply", "content-filter", ["Rude", { finish: "content_filter" }]],
  ["a cut connection", "provider", ["Half", { cut: true }]],
] as const)
  test(`${cause} fails the cycle with ${code}`, [reply], function* (id, { erased }) {
    const { outcome } = yield* turn(id, "Go")
    expect(outcome).toMatchObject({ failure: { code } })
    expect(JSON.stringify(outcome)).not.toContain("test-key")
    expect(erased).toEqual([])
  })

test("a model that chooses to say nothing completes the cycle", [[]], function* (id) {
  expect((yield* turn(id, "Go")).outcome).toEqual({ _tag: "Completed" })
})

test("sends images, documents and links, but no text that is meant for the user", ["Seen"], function* (id, { script }) {
  yield* turn(id, [
    { _tag: "Text", text: "private", audience: "user" },
    { _tag: "Media", mime: "image/png", data: "aGk=" },
    { _tag: "Document", uri: "file:///a.txt", text: "inside" },
    { _tag: "Link", uri: "file:///b.txt" },
  ])
  const body = JSON.stringify(script.requests[0]?.messages)
  expect(body).toMatch(/data:image\/png;base64,aGk=.*a\.txt.*inside.*b\.txt/)
  expect(body).not.toContain("private")
})

it.effect("gives a provider its reasoning signature back, also after a restart", () =>
  Effect.gen(function* () {
    const prompts: Array<Prompt.Prompt> = []
    const metadata = { vendor: { signature: "signed" } }
    const model = LanguageModel.make({
      generateText: () => Effect.succeed([]),
      streamText: ({ prompt }) => {
        prompts.push(prompt)
        return Stream.make(
          { type: "reasoning-start", id: "r" },
          { type: "reasoning-delta", id: "r", delta: "hm" },
          { type: "reasoning-end", id: "r", metadata },
          { type: "finish", reason: "stop", usage: { inputTokens: {}, outputTokens: {} } },
        )
      },
    })
    const boot = Effect.provide(
      InProcessBackend.layerDurable({ step: LanguageModelStep.make() }).pipe(
        Layer.provide(Layer.effect(LanguageModel.LanguageModel, model)),
      ),
      { local: true },
    )
    const id = yield* boot(Effect.tap(create, (id) => turn(id, "One")))
    expect((yield* boot(turn(id, "Two"))).outcome).toEqual({ _tag: "Completed" })
    expect(prompts[1]?.content[1]?.content).toMatchObject([{ type: "reasoning", text: "hm", options: metadata }])
  }).pipe(Effect.provide(KeyValueStore.layerMemory)),
)

test(
  "in a session with a level, asks for each tool that is not read-only",
  [
    { tool: "add", input: { a: 1, b: 2 } },
    { tool: "where", input: {} },
  ],
  function* () {
    const { id } = yield* (yield* Backend).create({ directory: "/project", allow: "read" })
    const request = yield* next("PermissionAsked", send(id, "Go"))
    expect(request).toMatchObject({ value: { action: "where" } })
  },
)

for (const paths of [["a.txt", "../b.txt"], ["/etc/b.txt"], [".git/config"], []])
  test(
    `the level edit allows an edit in the directory, and asks for one of ${JSON.stringify(paths)}`,
    [
      { tool: "edit", input: { paths: ["src/a.txt", "/project/b.txt"] } },
      { tool: "edit", input: { paths } },
    ],
    function* () {
      const { id } = yield* (yield* Backend).create({ directory: "/project", allow: "edit" })
      expect(yield* next("PermissionAsked", send(id, "Go"))).toMatchObject({ value: { resources: paths } })
    },
  )
