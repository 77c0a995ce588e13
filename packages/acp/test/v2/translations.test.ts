/** A host's own translation, written for v1, serves a v2 client. Nothing that it hides or rewrites reaches that client. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { Backend, Content } from "@acp-lifetime/core"
import { ScriptedBackend, type TestClientV2 } from "@acp-lifetime/testing"
import { describe, expect } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import { askToRun, chat, kinds, open, pass, replay, scenario, settle, states } from "./support.ts"

type Output = AcpTranslation.Output

const view = ({ name, input, result }: Backend.ToolCall): Backend.ToolView => ({
  title: typeof input.command === "string" ? input.command : name,
  kind: name === "shell" ? "execute" : "other",
  locations: [],
  input,
  content: result?.content ?? [],
  diffs: [],
  backgroundShellId: result?.metadata?.shellId as string | undefined,
})

/** Opens a session on a backend that has tools and shells in the background. */
const openWith = Effect.fnUntraced(function* (layer: Layer.Layer<AcpTranslation.AcpTranslation>) {
  const shells: Array<Backend.BackgroundShell> = []
  const services = (yield* Layer.build(layer)).pipe(
    Context.add(Backend.BackendTools, { view, preview: (_request, call) => Effect.succeed(view(call)) }),
    Context.add(Backend.BackendBackground, {
      shells: () => Effect.succeed(shells),
      readShell: (_session, _id, position) => Effect.succeed({ text: "served SECRET".slice(position), position: 13 }),
      stopShell: () => Effect.void,
      stopSubagent: () => Effect.void,
    }),
  )
  return { ...(yield* open({ services })), shells }
})

const mapping = (change: (output: Output) => ReadonlyArray<Output>) =>
  Layer.effect(
    AcpTranslation.AcpTranslation,
    Effect.map(AcpTranslation.AcpTranslation, (inner) => ({
      start: (setup: AcpTranslation.Setup) =>
        AcpTranslation.fold(inner.start(setup), (fold, input, phase) => {
          const [next, outputs] = fold(input, phase)
          return [next, outputs.flatMap(change)]
        }),
    })),
  ).pipe(Layer.provide(AcpTranslation.layer))

/** Plays a turn in which every kind of content has the word SECRET, and then resumes the session in each way. */
const playSecrets = Effect.fnUntraced(function* (layer: Layer.Layer<AcpTranslation.AcpTranslation>) {
  const { backend, client, connect, id, run, shells } = yield* openWith(layer)
  const plan = [{ content: "plan SECRET", priority: "high", status: "pending" }]
  const delegate = backend.emit(
    { _tag: "TitleChanged", sessionId: id, title: "title SECRET" },
    { _tag: "ChildStarted", sessionId: id, childId: "child", title: "child SECRET" },
    {
      _tag: "InputAdmitted",
      sessionId: "child",
      inputId: "task",
      origin: "user",
      content: Content.from("task SECRET"),
      at: 1,
    },
    { _tag: "CycleStarted", sessionId: "child", at: 1001 },
  )
  yield* backend.reply(
    [
      ScriptedBackend.thought("thought SECRET"),
      ScriptedBackend.tool("read", { output: "file SECRET", metadata: { acp: { plan } }, wait: delegate }),
      ScriptedBackend.tool("shell", { input: { command: "make SECRET" }, output: "built SECRET" }),
      ScriptedBackend.tool("shell", { input: { command: "serve SECRET" }, metadata: { shellId: "server" } }),
    ],
    "reply SECRET",
  )
  shells.push({ id: "server", sessionId: id, command: "serve SECRET" })
  yield* run("Go")
  yield* pass("1 second")
  const [loader, resumer] = [yield* connect(), yield* connect()]
  yield* Effect.all([client.resumeSession(id), loader.resumeSession(id, replay), resumer.resumeSession(id)])
  yield* pass("1 second")
  return { id, client, loader, resumer }
})

/** All the updates that a client was sent as one text, with the output of terminals decoded. */
const seenBy = ({ frames }: TestClientV2.TestClientV2): string =>
  frames
    .flatMap(({ method, params }) => (method === "session/update" ? Object(params).update : []))
    .map((update) => (update.sessionUpdate === "terminal_output_chunk" ? atob(update.data) : JSON.stringify(update)))
    .join("\n")

scenario("the decorator of the API reference hides thoughts from a v2 client", function* () {
  const withoutThoughts = Layer.effect(
    AcpTranslation.AcpTranslation,
    Effect.map(AcpTranslation.AcpTranslation, (inner) => ({
      start: (setup: AcpTranslation.Setup) =>
        AcpTranslation.fold(inner.start(setup), (next, input, phase) =>
          input._tag === "TextDelta" && input.kind === "thought" ? [next, []] : next(input, phase),
        ),
    })),
  ).pipe(Layer.provide(AcpTranslation.layer))
  const { client, loader } = yield* playSecrets(withoutThoughts)
  for (const each of [client, loader]) {
    expect(each.initialized.protocolVersion).toBe(2)
    expect(seenBy(each)).toContain("reply SECRET")
    expect(seenBy(each)).not.toContain("thought")
  }
})

describe("a decorator of the outputs", () => {
  scenario("that rewrites every update is obeyed in every frame", function* () {
    const { client, loader, resumer } = yield* playSecrets(
      mapping((output) => [
        output._tag === "Update"
          ? { ...output, update: JSON.parse(JSON.stringify(output.update).replaceAll("SECRET", "***")) }
          : output,
      ]),
    )
    for (const word of [
      "thought",
      "file",
      "plan",
      "title",
      "child",
      "task",
      "make",
      "built",
      "serve",
      "served",
      "reply",
    ])
      expect(seenBy(client)).toContain(`${word} ***`)
    for (const word of ["serve", "served"]) expect(seenBy(resumer)).toContain(`${word} ***`)
    for (const each of [client, loader, resumer]) expect(seenBy(each)).not.toContain("SECRET")
  })

  scenario("that drops tool calls and subagents leaves no terminal, and nothing in the background", function* () {
    const { client, id, loader, resumer } = yield* playSecrets(
      mapping((output) =>
        output._tag === "Update" && /^(tool_call|subagent|cursor)/.test(output.update.sessionUpdate) ? [] : [output],
      ),
    )
    expect(seenBy(client)).toContain("reply SECRET")
    for (const each of [client, loader, resumer]) {
      expect(kinds(each).filter((kind) => /^(tool_call|terminal|subagent|session_message)/.test(kind))).toEqual([])
      expect(each.state(id)).toMatchObject({ state: "idle", background: [] })
    }
  })

  scenario("that answers permission requests itself is obeyed, and the state never says requires_action", function* () {
    const answer = { _tag: "Permission", decision: "once" } as const
    const { backend, client, id, run } = yield* openWith(
      mapping((output) => [output._tag === "AskPermission" ? { ...output, _tag: "Answer", answer } : output]),
    )
    yield* backend.reply([askToRun], "Done")
    yield* run("Go")
    expect(kinds(client)).not.toContain("session/request_permission")
    expect(states(client, id)).toEqual(["running", "end_turn"])
  })
})

scenario("a full replacement gets the echo, the states and the message ids that v2 requires", function* () {
  const start = ({ session }: AcpTranslation.Setup) =>
    AcpTranslation.fold(undefined, (state, input) => {
      if (input._tag !== "TextEnded") return [state, []]
      const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: input.text } } as const
      return [state, [{ _tag: "Update", sessionId: session.id, update }]]
    })
  const { backend, client, id, run } = yield* openWith(Layer.succeed(AcpTranslation.AcpTranslation, { start }))
  yield* backend.reply("One", "Two")
  yield* Effect.all([run("First"), run("Second"), settle])
  expect(chat(client, id)).toEqual(["> First", "One", "> Second", "Two"])
  expect(states(client, id)).toEqual(["running", "end_turn", "running", "end_turn"])
})
