import { CommandExecutor, Presence, Turns, type Work } from "@acp-lifetime/core"
import { InProcessBackend } from "@acp-lifetime/model"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Jobs } from "@acp-lifetime/unattended"
import { describe, expect } from "@effect/vitest"
import { Context, Deferred, Effect, Latch } from "effect"
import { askToRun, pass, scenario, settle, startHost } from "./inboxSupport.ts"

const Backend = ScriptedBackend.ScriptedBackend
const waiting = "waiting: permission: shell make"
const limit = (resetsAt?: number) =>
  Effect.fail(new InProcessBackend.StepFailed({ code: "usage-limit", message: "No quota is left.", resetsAt }))

describe("a request", () => {
  scenario("with no person calls within 100 ms and once, and stays open", function* () {
    const host = yield* startHost()
    yield* (yield* Backend).reply(askToRun)
    const session = yield* host.open(Presence.absent)
    yield* session.type("Build it")
    yield* pass("100 millis")
    expect(host.notices).toEqual([
      {
        event: "waiting",
        sessionId: session.id,
        title: "Build it",
        directory: "/project",
        text: "permission: shell make",
      },
    ])
    yield* (yield* host.attach(session.id)).leave
    yield* pass("2 days")
    expect(host.told()).toEqual([waiting])
    expect(yield* host.list).toMatchObject([{ state: "waiting" }])
  })

  scenario("with a person calls after 15 s, and not again when they leave", function* () {
    const host = yield* startHost()
    yield* (yield* Backend).reply(askToRun)
    const session = yield* host.open()
    yield* session.type("Build it")
    yield* pass("14999 millis")
    expect(host.told()).toEqual([])
    yield* pass("1 millis")
    expect(host.told()).toEqual([waiting])
    yield* Effect.andThen(session.leave, pass("1 minute"))
    expect(host.told()).toEqual([waiting])
  })

  for (const how of ["leaves", "loses its socket"]) {
    scenario(`calls when its last client ${how}`, function* () {
      const host = yield* startHost()
      yield* (yield* Backend).reply(askToRun)
      const presence = Presence.make(true)
      const session = yield* host.open(presence)
      const other = yield* host.attach(session.id)
      yield* session.type("Build it")
      yield* Effect.andThen(other.leave, pass("5 seconds"))
      expect(host.told()).toEqual([])
      yield* how === "leaves" ? session.leave : Effect.sync(() => presence.set(false))
      yield* pass("100 millis")
      expect(host.told()).toEqual([waiting])
    })
  }

  scenario("does not call while its answer is on its way, and does if that answer fails", function* () {
    const [host, backend] = [yield* startHost(), yield* Backend]
    yield* backend.reply(askToRun)
    const session = yield* host.open(Presence.absent)
    yield* session.type("Build it")
    const { requestId } = yield* backend.emitted("PermissionAsked")
    yield* backend.delay("answer", "1 hour")
    yield* Effect.forkScoped(session.answer(requestId, { _tag: "Permission", decision: "once" }))
    yield* pass("3 seconds")
    expect(host.told()).toEqual([])
    yield* pass("5 minutes")
    expect(host.told()).toEqual([waiting])
  })

  scenario("of a delegated child calls under its parent's name, and the child's end is no news", function* () {
    const [host, backend] = [yield* startHost(), yield* Backend]
    const turns = Context.get(host.context, Turns.Turns)
    yield* Context.get(host.context, CommandExecutor.CommandExecutor).register({
      name: "ask",
      execute: (invocation) => Effect.asVoid(turns.delegate(invocation, "Build it")),
    })
    yield* backend.reply(askToRun, "Built.")
    const session = yield* host.open(Presence.absent)
    yield* Effect.andThen(session.type("/ask"), pass("100 millis"))
    expect(yield* host.list).toMatchObject([{ sessionId: session.id, title: "/ask", state: "waiting" }])
    const { requestId } = yield* backend.emitted("PermissionAsked")
    yield* session.answer(requestId, { _tag: "Permission", decision: "once" })
    yield* Effect.andThen(settle, session.leave)
    expect(host.notices).toMatchObject(["waiting", "done"].map((event) => ({ event, sessionId: session.id })))
    expect(yield* host.list).toMatchObject([{ sessionId: session.id, outcome: "done" }])
  })
})

describe("work at rest", () => {
  scenario("calls once for a whole queue, after the editor has left", function* () {
    const [host, gate] = [yield* startHost(), ScriptedBackend.gate()]
    yield* (yield* Backend).reply([gate.wait, "One."], "Two.")
    const session = yield* host.open()
    yield* Effect.all([session.type("first"), session.type("second"), session.leave, gate.open, pass("1 hour")])
    expect(host.told()).toEqual(["done: Two."])
  })

  scenario("calls only once a subagent has ended too", function* () {
    const [host, backend, gate] = [yield* startHost(), yield* Backend, ScriptedBackend.gate()]
    yield* backend.reply([gate.wait, "Delegated."])
    const { id, type } = yield* host.open(Presence.absent)
    yield* type("Work")
    yield* backend.emit(
      { _tag: "ChildStarted", sessionId: id, childId: "child" },
      { _tag: "CycleStarted", sessionId: "child", at: 1 },
    )
    yield* Effect.andThen(gate.open, pass("1 minute"))
    expect([yield* host.list, host.told()]).toMatchObject([[{ state: "background" }], []])
    yield* backend.emit({ _tag: "CycleEnded", sessionId: "child", at: 2, outcome: { _tag: "Completed" } })
    yield* pass("1 minute")
    expect(host.told()).toEqual(["done: Delegated."])
  })

  scenario("calls once for a goal that the backend pursues, and not between its turns", function* () {
    const [host, backend] = [yield* startHost(), yield* Backend]
    const { id, type } = yield* host.open(Presence.absent)
    const goal = (status: "active" | "complete") =>
      Effect.andThen(
        backend.emit({ _tag: "GoalChanged", sessionId: id, goal: { objective: "Pass", status } }),
        pass("1 minute"),
      )
    yield* Effect.all([goal("active"), type("One"), pass("1 minute"), type("Two"), pass("1 minute")])
    expect(host.told()).toEqual([])
    yield* goal("complete")
    expect(host.told()).toEqual(["done: ok"])
  })

  scenario("is no news to a person who followed it, nor after they leave", function* () {
    const host = yield* startHost()
    const session = yield* host.open()
    yield* Effect.all([session.type("Hello"), session.leave, pass("1 hour")])
    expect(host.told()).toEqual([])
    expect(yield* host.list).toMatchObject([{ outcome: "done" }])
  })

  scenario("calls with the cause of a failure, but not with a provider's words on a key", function* () {
    const host = yield* startHost()
    yield* (yield* Backend).reply(
      ScriptedBackend.failure("failed", "It broke."),
      ScriptedBackend.failure("auth", "Bad key sk-1"),
    )
    const session = yield* host.open(Presence.absent)
    yield* Effect.all([session.type("one"), session.type("two")])
    expect(host.told()).toEqual(["failed: It broke.", "failed: The provider needs you to log in."])
  })

  for (const line of ["Go on and on", "/loop 1h check"]) {
    scenario(`after "${line}", a cap is a failure and a Cancel is no news`, function* () {
      const host = yield* startHost()
      if (!line.startsWith("/")) yield* (yield* Backend).reply(Effect.never, Effect.never)
      const cancelled = yield* host.open(Presence.absent)
      yield* Effect.all([cancelled.type(line), cancelled.stop("cancel"), pass("1 second")])
      expect(host.told()).toEqual([])
      const capped = yield* host.open(Presence.absent)
      yield* Effect.all([capped.type("/budget 10m"), capped.type(line), pass("2 hours")])
      expect(host.notices).toMatchObject([
        { event: "failed", sessionId: capped.id, text: expect.stringMatching(/budget/) },
      ])
      expect((yield* host.list).map(({ outcome }) => outcome)).toEqual(["budget", "cancelled"])
    })
  }

  scenario("a loop calls only at its end", function* () {
    const host = yield* startHost()
    const session = yield* host.open()
    yield* Effect.all([session.type("/loop 1m --times 3 check"), session.leave, pass("1 minute")])
    expect(host.told()).toEqual([])
    yield* pass("1 minute")
    expect(host.told()).toEqual(["done: ok"])
  })

  scenario("a loop calls when it gives up, and not when the user ends it", function* () {
    const host = yield* startHost()
    const session = yield* host.open(Presence.absent)
    yield* Effect.all([session.type("/loop 1m check"), session.type("Meanwhile"), session.type("/loop off")])
    yield* (yield* Backend).reply(...[1, 2, 3].map((round) => ScriptedBackend.failure("failed", `Fault ${round}.`)))
    yield* Effect.all([session.type("/loop 1m check"), pass("1 minute"), pass("1 minute")])
    expect(host.told()).toEqual(["failed: Fault 3."])
  })

  scenario("a goal calls only at its end", function* () {
    const host = yield* startHost()
    yield* (yield* Backend).reply("Working.", "NOT MET: more", "Finished.", "MET")
    const session = yield* host.open(Presence.absent)
    yield* Effect.all([session.type("/goal make it pass"), pass("1 second")])
    expect(host.notices).toMatchObject([{ event: "done", title: "make it pass" }])
  })

  scenario("declared work is not at rest between its turns, and its conclusion is the outcome", function* () {
    const host = yield* startHost()
    const ended = yield* Deferred.make<Work.Conclusion>()
    yield* host.sessions.observe(({ beginWork }) =>
      Effect.flatMap(beginWork, ({ conclude }) => Effect.flatMap(Deferred.await(ended), conclude)).pipe(
        Effect.scoped,
        Effect.forkScoped({ startImmediately: true }),
        Effect.asVoid,
      ),
    )
    const session = yield* host.open()
    yield* Effect.all([session.type("Make it pass"), session.leave, pass("1 hour")])
    expect(yield* host.list).toMatchObject([{ state: "background", outcome: undefined }])
    yield* Deferred.succeed(ended, { outcome: "failed", reason: "The check still fails." })
    expect(yield* host.list).toMatchObject([{ state: "idle", outcome: "failed", reason: "The check still fails." }])
    expect(host.told()).toEqual(["failed: The check still fails."])
  })

  scenario("a job calls once, with its own outcome, and not for a request that it refuses itself", function* () {
    const host = yield* startHost()
    const run = (options: Partial<Jobs.Settings>) =>
      Jobs.run({ directory: "/project", prompt: "Make it pass", ...options }).pipe(
        Effect.provideService(Presence.Current, Presence.absent),
        Effect.provideContext(host.context),
      )
    yield* run({ until: () => Effect.succeed("2 tests fail."), maxRounds: 3 })
    yield* (yield* Backend).reply(askToRun)
    yield* Effect.andThen(pass("1 second"), run({}))
    yield* pass("1 minute")
    expect(host.told()).toEqual([
      expect.stringMatching(/^failed: .*2 tests fail/),
      expect.stringMatching(/^failed: .*shell make/),
    ])
    expect(yield* host.list).toMatchObject([{ outcome: "failed" }, { outcome: "failed" }])
  })

  scenario("a job is no news to a person who leaves with its result, before it is stored", function* () {
    const disk = Latch.makeUnsafe(true)
    const host = yield* startHost({ beforeWrite: disk.await })
    yield* Effect.addFinalizer(() => disk.open)
    const until = () => Effect.as(Effect.andThen(settle, disk.close), true)
    yield* Effect.provideContext(Jobs.run({ directory: "/project", prompt: "Work", until }), host.context)
    yield* Effect.all([settle, disk.open])
    expect([yield* host.list, host.told()]).toMatchObject([[{ outcome: "done" }], []])
  })

  scenario("the host's own end is no news", function* () {
    const host = yield* startHost()
    yield* (yield* Backend).reply(Effect.never)
    const [running, looping] = [yield* host.open(Presence.absent), yield* host.open(Presence.absent)]
    yield* Effect.all([running.type("Work"), looping.type("/loop 1h check"), host.kill, settle])
    expect(host.told()).toEqual([])
  })
})

scenario("a pause calls once, also with a person and through its retries and a restart", function* () {
  const [host, backend] = [yield* startHost(), yield* Backend]
  yield* backend.reply(limit(), limit(), limit())
  const session = yield* host.open()
  yield* session.submit({ content: "Work", unattended: true })
  expect(yield* host.list).toMatchObject([
    { state: "paused", pausedUntil: 60_000, reason: expect.stringContaining("No quota") },
  ])
  yield* Effect.all([session.leave, pass("1 minute")])
  expect(host.told()).toEqual([expect.stringMatching(/^paused: Paused until .* No quota is left\.$/)])

  const next = yield* startHost({ disk: yield* host.kill })
  expect(yield* next.list).toMatchObject([
    { state: "paused", title: "Work", reason: expect.stringContaining("No quota") },
  ])
  yield* (yield* next.attach(session.id)).leave
  yield* Effect.all([pass("2 minutes"), pass("4 minutes")])
  expect(next.told()).toEqual(["done: ok"])
})
