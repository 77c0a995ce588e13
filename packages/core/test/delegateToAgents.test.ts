/** A child on another agent, and what a child is allowed. */
import { Agents, Backend, CommandExecutor, Lifetime, Limits, Sessions, type Turn, Turns } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Layer } from "effect"

const { gate, tool } = ScriptedBackend

/** Two agents, and a session on `writer` whose command `/go` delegates with these options. */
const setUp = Effect.fnUntraced(function* (
  options: Turns.DelegateOptions,
  parent: Partial<Sessions.CreateOptions> = {},
  limits: Limits.Changes = {},
) {
  const build = Layer.build(Layer.fresh(ScriptedBackend.layer()))
  const [writer, reviewer] = [yield* build, yield* build]
  const host = yield* Lifetime.layer.pipe(
    Layer.provide(Agents.layer((agent) => Layer.succeedContext(agent === "writer" ? writer : reviewer))),
    Layer.provide(Limits.layer(limits)),
    Layer.build,
  )
  const sessions = Context.get(host, Sessions.Sessions)
  const delegated = yield* Deferred.make<Turn.Result, Turn.Refused | Backend.BackendError>()
  yield* Context.get(host, CommandExecutor.CommandExecutor).register({
    name: "go",
    execute: (invocation) =>
      Deferred.complete(delegated, Context.get(host, Turns.Turns).delegate(invocation, "review", options)),
  })
  const { id } = yield* sessions.create({ agent: "writer", directory: "/project", ...parent })
  return {
    writer,
    reviewer: Context.get(reviewer, ScriptedBackend.ScriptedBackend),
    delegated: Deferred.await(delegated),
    attach: (options?: Sessions.AttachOptions) => sessions.attach(id, options),
  }
})

const go = { content: [], command: { name: "go", text: "" } }

it.effect("a child on another agent is answered through its parent's attachment, and gives its reply", () =>
  Effect.gen(function* () {
    const { reviewer, delegated, attach } = yield* setUp({ agent: "reviewer" })
    yield* reviewer.reply(tool("shell", { permission: { action: "shell", resources: ["ls"] } }), "Approved.")
    const asked = yield* Deferred.make<string>()
    const session = yield* attach({
      onUpdate: (update) =>
        update._tag === "PermissionAsked" ? Effect.asVoid(Deferred.succeed(asked, update.requestId)) : Effect.void,
    })
    yield* session.submit(go)
    yield* session.answer(yield* Deferred.await(asked), { _tag: "Permission", decision: "once" })
    expect(yield* delegated).toMatchObject({ outcome: { _tag: "Completed" }, reply: "Approved." })
  }),
)

it.effect("a slow consumer reads a child's text back from the child's own agent", () =>
  Effect.gen(function* () {
    const { reviewer, delegated, attach } = yield* setUp({ agent: "reviewer" }, {}, { bufferedEvents: 2 })
    yield* reviewer.reply(["Looks ", "good."])
    const slow = gate()
    let text = ""
    const session = yield* attach({
      onUpdate: (update) => {
        if (update._tag === "TextDelta") text += update.text
        return update._tag === "TurnStarted" ? slow.wait : Effect.void
      },
    })
    const turn = yield* session.submit(go)
    yield* Effect.all([delegated, slow.open, turn.result])
    expect(text).toBe("Looks good.")
  }),
)

it.effect.each([
  [undefined, {}, "read"],
  [undefined, { allow: "edit" }, "refused"],
  ["read", { allow: "edit" }, "refused"],
  ["edit", {}, "edit"],
  ["edit", { allow: "read" }, "read"],
  ["edit", { allow: "all" }, "refused"],
  ["edit", { directory: "/elsewhere" }, "read"],
  ["edit", { directory: "/elsewhere", allow: "edit" }, "refused"],
  ["all", {}, "all"],
] as const)("a child is allowed no more than its parent: %j", ([allow, options, expected]) =>
  Effect.gen(function* () {
    const { writer, delegated, attach } = yield* setUp(options, { allow })
    yield* (yield* attach()).prompt(go)
    const { sessions } = yield* Context.get(writer, Backend.BackendSessions).list({})
    const child = sessions.find(({ title }) => title === "Subagent")
    expect(child?.allow ?? "refused").toBe(expected)
    if (!child) expect((yield* Effect.flip(delegated)).message).toContain("no more than its parent")
  }),
)
