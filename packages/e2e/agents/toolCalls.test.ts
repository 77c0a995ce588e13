/** A host that speaks no ACP sees a command and its request alike on the real OpenCode and the real Codex. */
import { Lifetime, Sessions, Transcript, type Turn } from "@acp-lifetime/core"
import { AcpBackend } from "@acp-lifetime/wrap"
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Queue, Stream } from "effect"
import { backendOn } from "../../opencode/test/host.ts"
import { startWorld } from "../../opencode/test/world.ts"
import { opencodeVersion, prepareAgent, type ScriptedModel, startModel, type Step } from "../src/index.ts"

const command = "echo one; touch made; echo two; exit 3"

const own = <A extends AsyncDisposable>(start: () => Promise<A>) =>
  Effect.acquireRelease(Effect.promise(start), (each) => Effect.promise(async () => each[Symbol.asyncDispose]()))

/** Runs one turn and allows its requests. It checks the reply and the replay, and gives the requests and the calls. */
const run = Effect.fnUntraced(function* (model: ScriptedModel, directory: string, step: Step) {
  const sessions = yield* Sessions.Sessions
  const { id } = yield* sessions.create({ directory })
  const asked = yield* Queue.unbounded<Turn.UpdateOf<"PermissionAsked">>()
  const requests: Array<Turn.UpdateOf<"PermissionAsked">> = []
  let transcript = Transcript.empty
  const session = yield* sessions.attach(id, {
    onUpdate: (update) =>
      Effect.sync(() => {
        transcript = Transcript.reduce(transcript, update)
        if (update._tag === "PermissionAsked" && requests.push(update)) Queue.offerUnsafe(asked, update)
      }),
  })
  yield* Stream.fromQueue(asked).pipe(
    Stream.runForEach(({ requestId }) => session.answer(requestId, { _tag: "Permission", decision: "once" })),
    Effect.forkScoped,
  )
  const message = { messageId: "first", content: model.script([["Let me try.", step], "Done."]).marker }
  const result = yield* session.prompt(message)
  const live = transcript
  yield* session.replay
  expect([result.reply, yield* session.prompt(message)]).toEqual(["Done.", result])
  expect(transcript.turns.map(({ items }) => items)).toEqual(live.turns.map(({ items }) => items))
  const calls = live.turns.flatMap(({ items }) => items.filter((item) => item._tag === "ToolCall"))
  return { requests: requests.map(({ view }) => view), calls }
})

const ranIn = (directory: string) => {
  const view = { kind: "execute", title: expect.stringContaining(command), locations: [directory] }
  return { requests: [view], calls: [{ ...view, status: "failed", output: "one\ntwo\n", exitCode: 3 }] }
}

it.live("a command and an edit on OpenCode", () =>
  Effect.gen(function* () {
    const permissions = ["shell", "edit"].map((action) => ({ action, resource: "*", effect: "ask" as const }))
    const world = yield* own(() => startWorld(opencodeVersion, { permissions }))
    const { model, sandbox } = world
    const path = yield* Effect.promise(() => sandbox.write("a.txt", "old\n"))
    const edit = { tool: "edit", input: { path, oldString: "old", newString: "new" } }
    const [ran, edited] = yield* Effect.forEach([{ tool: "shell", input: { command } }, edit], (step) =>
      run(model, sandbox.project, step),
    ).pipe(Effect.scoped, Effect.provide(Layer.provideMerge(Lifetime.layer, backendOn(world))))
    expect(ran).toMatchObject(ranIn(sandbox.project))
    const view = { kind: "edit", locations: [path], diffs: [{ path, oldText: "old\n", newText: "new\n" }] }
    expect(edited).toMatchObject({ requests: [view], calls: [{ ...view, status: "completed" }] })
  }),
)

it.live("a command on Codex", () =>
  Effect.gen(function* () {
    const model = yield* own(startModel)
    const agent = yield* own(() => prepareAgent("codex", model))
    const ran = yield* run(model, agent.sandbox.project, agent.shell(command)).pipe(
      Effect.scoped,
      Effect.provide(Layer.provideMerge(Lifetime.layer, AcpBackend.layer(agent.launch))),
    )
    expect(ran).toMatchObject(ranIn(agent.sandbox.project))
  }),
)
