/** A host that speaks no ACP lists a session's commands, and sends what its user has typed. */
import { CommandExecutor, History, InterruptionIntent, SessionEvents, Sessions, Turns } from "@acp-lifetime/core"
import { InProcessBackend } from "@acp-lifetime/model"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Backend, Lifetime } from "@acp-lifetime/core"
import { Context, Effect, Fiber, Layer } from "effect"
import { layer, open, settle, start } from "./host.ts"

const review: ScriptedBackend.RemoteCommand = { name: "review", execute: (run) => run.cycle("reviewing") }
const services = layer({ otherwise: () => "ok", commands: [review] })
const answering = (name: string, text: string, fallback?: boolean | "last") => ({
  name,
  fallback,
  respond: () => Effect.succeed(text),
})

const names = (session: Sessions.Attachment) => Effect.map(session.commands.list, (all) => all.map(({ name }) => name))

/** Sends a line, and gives the answer or the outcome of its turn. */
const type = Effect.fnUntraced(function* (session: Sessions.Attachment, content: string) {
  const sent = yield* session.send({ content })
  return sent._tag === "Answered" ? sent.text : (yield* sent.result).outcome._tag
})

it.effect("a line is a prompt, a command of the backend's, or a command that answers at once", () =>
  Effect.gen(function* () {
    const { session, inputs, all } = yield* open()
    for (const line of ["hello", "/etc/hosts is empty", " /Review\r\n"])
      expect(yield* type(session, line)).toBe("Completed")
    expect(yield* inputs).toEqual([["hello"], ["/etc/hosts is empty"], ["reviewing"]])
    expect(yield* type(session, "/undo 2")).toMatch(/^Undid the last 2 turns:\n\n- \/etc\/hosts is empty\n- \/review\n/)
    expect(all("RolledBack")).toHaveLength(1)
    expect(yield* type(session, "/redo")).toContain("Put back 2 turns")
    expect(yield* type(session, "/fork")).toContain("Forked into the session")
  }).pipe(Effect.provide(services)),
)

it.effect("the answer of /undo comes after a slow consumer has handled RolledBack", () =>
  Effect.gen(function* () {
    const slow = ScriptedBackend.gate()
    const { session } = yield* open({ onUpdate: ({ _tag }) => (_tag === "RolledBack" ? slow.wait : Effect.void) })
    yield* type(session, "hello")
    const undoing = yield* start(type(session, "/undo"))
    yield* Effect.andThen(slow.reached, settle)
    expect(undoing.pollUnsafe()).toBeUndefined()
    yield* slow.open
    expect(yield* Fiber.join(undoing)).toContain("Undid the last turn")
  }).pipe(Effect.provide(services)),
)

it.effect("a typed line and a submitted turn agree on which command has a name", () =>
  Effect.gen(function* () {
    const { session, commands, run, all, inputs } = yield* open()
    yield* commands.register(answering("review", "fallback", true))
    yield* commands.register(answering("redo", "fallback", true))
    yield* commands.register(answering("redo", "last", "last"))
    expect(yield* names(session)).toEqual(["review", "redo", "undo", "fork"])
    expect([yield* type(session, "/review"), yield* type(session, "/redo")]).toEqual(["Completed", "fallback"])
    for (const name of ["review", "redo"]) yield* (yield* run(name)).result
    yield* commands.register(answering("review", "the host's"))
    expect(yield* type(session, "/review")).toBe("the host's")
    yield* (yield* run("review")).result
    expect(all("Remark").map(({ text }) => text)).toEqual(["fallback", "the host's"])
    expect(yield* inputs).toEqual([["reviewing"], ["reviewing"]])
  }).pipe(Effect.provide(services)),
)

it.effect("a command that is not offered in a session is text there", () =>
  Effect.gen(function* () {
    const [first, second] = [yield* open(), yield* open()]
    yield* first.commands.register({ ...answering("ping", "pong"), isOffered: ({ id }) => id === first.id })
    expect([yield* type(first.session, "/ping"), yield* type(second.session, "/ping")]).toEqual(["pong", "Completed"])
    expect(yield* names(second.session)).not.toContain("ping")
  }).pipe(Effect.provide(services)),
)

/** The usual services, on a backend whose list of commands is `list`. */
const listing = (list: Backend.BackendCommands["Service"]["list"]) =>
  Lifetime.layer.pipe(
    Layer.provideMerge(
      Layer.effect(
        Backend.BackendCommands,
        Backend.BackendCommands.useSync((inner) => ({ ...inner, list })),
      ).pipe(Layer.provideMerge(ScriptedBackend.layer({ otherwise: () => "ok", commands: [review] }))),
    ),
  )

it.effect("a stop is not overtaken by a line that waits for the backend's commands", () => {
  const slow = ScriptedBackend.gate()
  return Effect.gen(function* () {
    const { session, inputs } = yield* open()
    const sending = yield* start(type(session, "/review"))
    yield* slow.reached
    yield* session.stop("cancel")
    yield* slow.open
    expect([yield* Fiber.join(sending), yield* inputs]).toEqual(["Stopped", []])
  }).pipe(Effect.provide(listing(() => Effect.as(slow.wait, [review]))))
})

it.effect("the backend's commands are followed, so that a later line waits for nothing", () => {
  let listed: Effect.Effect<ReadonlyArray<Backend.CommandInfo>> = Effect.succeed([])
  return Effect.gen(function* () {
    const { session, backend, seen, inputs } = yield* open()
    expect(yield* names(session)).not.toContain("review")
    listed = Effect.succeed([review])
    yield* backend.emit({ _tag: "CatalogChanged" })
    yield* Effect.andThen(seen("CatalogChanged"), settle)
    listed = Effect.never
    expect([yield* type(session, "/review"), yield* inputs]).toEqual(["Completed", [["reviewing"]]])
  }).pipe(Effect.provide(listing(() => listed)))
})

const offered = Effect.gen(function* () {
  const sessions = yield* Sessions.Sessions
  return yield* names(yield* sessions.attach((yield* sessions.create({ directory: "/project" })).id))
})

it.effect("hand-made layers have /undo, /redo and /fork, as far as the backend can do them", () =>
  Effect.gen(function* () {
    const byHand = History.layer.pipe(
      Layer.provideMerge([Turns.layer, Sessions.layer]),
      Layer.provideMerge([SessionEvents.layer, CommandExecutor.layer]),
      Layer.provideMerge(InterruptionIntent.layer),
    )
    const whole = yield* Layer.build(InProcessBackend.layer({ step: ({ text }) => text("ok") }))
    const port = Context.get(whole, Backend.BackendHistory)
    const on = (context: Context.Context<Backend.Backend>) =>
      offered.pipe(Effect.scoped, Effect.provide(Layer.fresh(byHand)), Effect.provideContext(context))
    const changed = (change: Partial<typeof port>) =>
      on(Context.add(whole, Backend.BackendHistory, { ...port, ...change }))
    expect(yield* on(whole)).toEqual(["undo", "redo", "fork"])
    expect(yield* changed({ redo: undefined })).toEqual(["undo", "fork"])
    expect(yield* changed({ abilities: () => ({ forks: true, cuts: false }) })).toEqual(["fork"])
    expect(yield* on(Context.pick(Backend.Backend)(whole))).toEqual([])
  }),
)
