import { Backend, Content } from "@acp-lifetime/core"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import * as Scripted from "../src/ScriptedBackend.ts"

const setup = Effect.gen(function* () {
  const backend = yield* Backend.Backend
  const info = yield* backend.create({ directory: "/project" })
  const { id } = info
  return {
    id,
    info,
    backend,
    scripted: yield* Scripted.ScriptedBackend,
    commands: yield* Backend.BackendCommands,
    send: (text: string) => backend.admit({ sessionId: id, inputId: text, turnId: text, content: Content.from(text) }),
    events: Effect.map(backend.snapshot(id, { after: 0 }), ({ events }) => events),
  }
})

type Body = Generator<Effect.Effect<unknown, unknown, Scripted.Ports | Scope.Scope>, void, never>

const test = (name: string, body: (given: Effect.Success<typeof setup>) => Body, options?: Scripted.Options) =>
  it.effect(name, () =>
    Effect.flatMap(setup, Effect.fnUntraced(body)).pipe(Effect.scoped, Effect.provide(Scripted.layer(options))),
  )

const goal = { name: "goal", text: "", attachments: [], turnId: "turn" }
const rounds = (run: Scripted.RemoteRun) => Effect.forever(Effect.andThen(run.cycle("round"), Effect.sleep("1 minute")))

test("plays each kind of action, and notes what the model was sent", function* ({ scripted, send }) {
  const failure = { code: "rate-limit", message: "Slow down" }
  yield* scripted.reply(
    [
      Scripted.retry({ attempt: 2, after: "1 hour", failure }),
      Scripted.thought("hm"),
      Scripted.tool("read", { progress: { at: 1 }, output: "text", metadata: { lines: 1 } }),
      Scripted.usage({ input: 7 }),
    ],
    Scripted.failure("auth", "Log in"),
  )
  yield* send("one")
  expect((yield* scripted.emitted("RetryScheduled")).at).toBe(3_600_000)
  yield* TestClock.adjust("1 hour")
  expect(yield* scripted.emitted("TextEnded")).toMatchObject({ kind: "thought", text: "hm" })
  expect(yield* scripted.emitted("ToolProgress")).toMatchObject({ metadata: { at: 1 } })
  expect(yield* scripted.emitted("ToolEnded")).toMatchObject({ metadata: { lines: 1 } })
  expect(yield* scripted.emitted("StepEnded")).toMatchObject({ usage: { input: 7 } })
  expect(yield* scripted.emitted("CycleEnded")).toMatchObject({ outcome: { failure: { code: "auth" } } })
  expect((yield* scripted.requests).map(({ inputs, history }) => [inputs, history.length])).toEqual([
    [["one"], 1],
    [[], 2],
  ])
})

test("names a command on its inputs, and keeps one that sent none in the history", function* (given) {
  const { scripted, commands, info, backend, id, events } = given
  yield* scripted.command({ name: "goal", execute: (run) => (run.text === "" ? Effect.void : run.cycle("round")) })
  yield* commands.run(info, { ...goal, text: "win" })
  yield* commands.run(info, { ...goal, turnId: "status" })
  expect(yield* scripted.emitted("InputAdmitted")).toMatchObject({
    turnId: "turn",
    command: { name: "goal", text: "win" },
  })
  expect((yield* events).filter(({ _tag }) => _tag === "CommandRan" || _tag === "CycleEnded")).toMatchObject([
    { _tag: "CycleEnded" },
    { _tag: "CommandRan", turnId: "status", command: { name: "goal", text: "" } },
  ])
  expect((yield* backend.snapshot(id, { after: Infinity })).events).toEqual([])
})

test("fails a call before or after it takes effect", function* ({ scripted, send, backend, id }) {
  yield* scripted.fail("admit", { sessionId: "another" })
  yield* scripted.fail("admit", { reason: "busy" })
  yield* scripted.fail("admit", { when: "after", times: Infinity })
  expect((yield* Effect.flip(send("one"))).reason).toBe("busy")
  expect((yield* Effect.flip(send("two"))).reason).toBe("uncertain")
  yield* backend.barrier(id)
  yield* scripted.heal
  yield* send("three")
  yield* scripted.requested(2)
  expect((yield* scripted.requests).map(({ inputs }) => inputs)).toEqual([["two"], ["three"]])
  expect((yield* scripted.calls).map(({ method }) => method)).toEqual(["create", "admit", "admit", "barrier", "admit"])
})

test("holds and delays calls", function* ({ scripted, send, events }) {
  const held = yield* scripted.hold("admit")
  yield* scripted.delay("admit", "1 hour", { when: "after" })
  const first = yield* Effect.forkChild(send("one"))
  yield* held.reached
  expect(yield* events).toEqual([])
  const second = yield* Effect.forkChild(send("two"))
  expect((yield* scripted.requested()).inputs).toEqual(["two"])
  yield* held.open
  yield* Fiber.join(first)
  expect(second.pollUnsafe()).toBeUndefined()
  yield* TestClock.adjust("1 hour")
  yield* Fiber.join(second)
})

test("holds events back, and loses them in a cut", function* ({ scripted, send, backend }) {
  const seen: Array<string> = []
  const reader = yield* (yield* backend.connect).pipe(
    Stream.runForEach((event) => Effect.sync(() => seen.push(event._tag))),
    Effect.forkChild,
  )
  yield* scripted.link.pause
  yield* send("one")
  yield* scripted.emitted("CycleEnded")
  yield* scripted.link.refuse
  yield* scripted.link.cut
  expect((yield* Effect.flip(Fiber.join(reader))).reason).toBe("unavailable")
  expect(seen).toEqual([])
  expect((yield* Effect.flip(backend.connect)).reason).toBe("unavailable")
  yield* scripted.link.accept
  const again = yield* backend.connect
  yield* send("two")
  yield* scripted.link.resume
  expect(yield* Stream.runHead(again)).toMatchObject({ value: { inputId: "two" } })
})

test("a parked input waits for the wake that background work starts", function* ({ scripted, id }) {
  yield* scripted.park(id, "parked")
  const job = yield* scripted.background(id)
  expect(yield* (yield* Backend.BackendHistory).activity(id)).toEqual({ running: false, background: true })
  yield* job.finish("built")
  expect((yield* scripted.requested()).inputs).toEqual(["parked", "built"])
  yield* scripted.wake(id, "again")
  expect((yield* scripted.requested(2)).history.at(-1)).toMatchObject({ origin: "background" })
})

test("an emitted child can be read and answered", function* ({ scripted, backend, id, events }) {
  const sessionId = "child"
  yield* scripted.emit(
    { _tag: "ChildStarted", sessionId: id, childId: sessionId },
    { _tag: "CycleStarted", sessionId, at: 1 },
    { _tag: "PermissionAsked", sessionId, requestId: "r", action: "edit", resources: [] },
  )
  expect(yield* events).toMatchObject([{ childId: sessionId }])
  expect((yield* backend.snapshot(sessionId, { after: Infinity })).events.at(-1)).toMatchObject({ requestId: "r" })
  yield* backend.answer(sessionId, "r", { _tag: "Dismiss" })
  expect(yield* scripted.emitted("RequestSettled")).toMatchObject({ sessionId })
  yield* scripted.emit({ _tag: "CycleEnded", sessionId, at: 2, outcome: { _tag: "Completed" } })
  expect(yield* events).toEqual([])
})

test("an executor hears a stop, or else a disconnect", function* ({ scripted, commands, info }) {
  const runs: Array<Scripted.RemoteRun> = []
  yield* scripted.command({ name: "goal", execute: (run) => (runs.push(run), rounds(run)) })
  const stopped = yield* Effect.forkChild(commands.run(info, goal))
  yield* scripted.emitted("CycleEnded")
  expect(yield* commands.announce(info, { intent: "cancel", fence: true })).toEqual({ heard: true })
  yield* Fiber.join(stopped)
  const dropped = yield* Effect.forkChild(commands.run(info, goal))
  yield* scripted.emitted("CycleEnded", 2)
  yield* Fiber.interrupt(dropped)
  yield* TestClock.adjust("1 hour")
  expect(yield* Effect.forEach(runs, (run) => run.intent)).toEqual(["cancel", "disconnect"])
  expect(yield* scripted.requests).toHaveLength(2)
})

for (const [fence, requests] of [
  [true, 1],
  [false, 3],
] as const)
  test(
    `an executor that ignores a stop ${fence ? "is fenced" : "goes on without a fence"}`,
    function* ({ scripted, commands, info }) {
      const call = yield* Effect.forkChild(commands.run(info, goal))
      yield* scripted.emitted("CycleEnded")
      expect(yield* commands.announce(info, { intent: "cancel", fence: true })).toEqual({ heard: false })
      yield* Fiber.interrupt(call)
      yield* TestClock.adjust("150 seconds")
      expect(yield* scripted.requests).toHaveLength(requests)
    },
    { fence, commands: [{ name: "goal", onStop: "ignore", execute: rounds }] },
  )

test("an executor's failure fails the run with its message", function* ({ scripted, commands, info }) {
  yield* scripted.command({ name: "goal", execute: () => Effect.die(new Error("Oops")) })
  expect(yield* Effect.flip(commands.run(info, goal))).toMatchObject({ reason: "failed", message: "Oops" })
})
