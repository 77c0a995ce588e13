import { type Sessions, Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Schema, Scope } from "effect"
import { TestClock } from "effect/testing"
import { settle } from "./host.ts"
import { modelInputs, newSession, type Options, startHost } from "./process.ts"

const { gate, tool, usage } = ScriptedBackend
const completed = { _tag: "Completed" }
const permission = tool("write", { permission: { action: "write" } })
const question = tool("ask", { question: { title: "Which?", fields: [] } })
const dismissal = { _tag: "Dismiss", message: "Nobody can answer." } as const

const setUp = Effect.fnUntraced(function* (options?: Options) {
  return { backend: yield* ScriptedBackend.ScriptedBackend, id: yield* newSession, host: yield* startHost(options) }
})
const scripted = Effect.provide(ScriptedBackend.layer())

describe("two attachments", () => {
  it.effect("get the same updates, also when one of them prompts from inside onUpdate", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp()
      const a = yield* host.attach(id, {
        onUpdate: (update): Effect.Effect<void> =>
          update._tag === "TextDelta" && update.text === "one" ? Effect.ignore(a.send("second")) : Effect.void,
      })
      const b = yield* host.attach(id)
      yield* backend.reply("one", "two")
      yield* b.say("first")
      yield* b.seen("TurnEnded", 2)
      expect(a.updates).toEqual(b.updates)
      expect(b.all("Prompted").map((it) => [it.turnId, a.isOwn(it), b.isOwn(it)])).toEqual([
        ["first", false, true],
        ["second", true, false],
      ])
    }).pipe(scripted),
  )

  it.effect("share one queue, which either may edit, and either may steer and stop", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp()
      const [a, b] = [yield* host.attach(id), yield* host.attach(id)]
      const held = gate()
      yield* backend.reply(held.wait)
      const [running, x] = [yield* a.send("running"), yield* a.send("x"), yield* b.send("y")]
      yield* held.reached
      yield* b.queue.edit("x", { content: "edited" })
      yield* a.queue.move("y", 0)
      yield* a.queue.cancel("y")
      expect(yield* b.steer({ content: "and this" })).toEqual({ _tag: "Injected", turnId: "running" })
      yield* b.stop("cancel")
      for (const turn of [running, x])
        expect((yield* turn.result).outcome).toEqual({ _tag: "Stopped", intent: "cancel" })
      expect(b.all("QueueChanged").map(({ queue }) => queue.map(({ request }) => request.content))).toEqual([
        ["x"],
        ["x", "y"],
        ["edited", "y"],
        ["y", "edited"],
        ["edited"],
        [],
      ])
    }).pipe(scripted),
  )

  it.effect("are both told of a rollback, after which the message can be sent anew", () =>
    Effect.gen(function* () {
      const { id, host } = yield* setUp()
      const [a, b] = [yield* host.attach(id), yield* host.attach(id)]
      yield* Effect.all([a.say("one"), a.say("two")])
      yield* host.history.rollback(id, { last: 1 })
      for (const each of [a, b])
        expect(yield* each.seen("RolledBack")).toEqual({ _tag: "RolledBack", turnIds: ["two"] })
      yield* Effect.all([b.say("one"), b.say("two")])
      expect(yield* modelInputs).toEqual(["one", "two", "two"])
    }).pipe(scripted),
  )

  it.effect("race to answer: the first wins, and both are told", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp()
      const [a, b] = [yield* host.attach(id), yield* host.attach(id)]
      yield* backend.reply(permission)
      const turn = yield* a.send("write")
      const { requestId } = yield* b.seen("PermissionAsked")
      const answers = [
        b.answer(requestId, { _tag: "Permission", decision: "once" }),
        a.answer(requestId, { _tag: "Permission", decision: "reject" }),
      ]
      expect(yield* Effect.all(answers, { concurrency: 2 })).toEqual(["Answered", "AlreadySettled"])
      expect((yield* turn.result).outcome).toEqual(completed)
      for (const each of [a, b]) expect(yield* each.seen("RequestSettled")).toMatchObject({ requestId })
    }).pipe(scripted),
  )

  it.effect("leave a question open until nobody is left who can answer it", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp()
      const [formless, able] = [yield* host.attach(id), yield* host.attach(id)]
      yield* backend.reply(question)
      const turn = yield* formless.send("ask")
      yield* formless.pass((yield* formless.seen("QuestionAsked")).requestId, dismissal)
      yield* settle
      expect((yield* formless.state)._tag).toBe("Waiting")
      yield* able.detach
      expect((yield* turn.result).outcome).toEqual(completed)
    }).pipe(scripted),
  )

  it.effect("cost each other nothing by leaving", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp()
      const [a, b] = [yield* host.attach(id), yield* host.attach(id)]
      const held = gate()
      yield* backend.reply([held.wait, "one"], "two")
      yield* Effect.all([a.send("running"), a.send("queued"), held.reached, a.detach, held.open])
      expect(yield* b.seen("TurnEnded", 2)).toMatchObject({ turnId: "queued", outcome: completed })
      expect(yield* Effect.flip(a.send("late"))).toMatchObject({ reason: "closed" })
    }).pipe(scripted),
  )
})

describe("a consumer that joins in mid-reply", () => {
  for (const history of [true, false]) {
    it.effect(`gets the text so far at once and then the rest, ${history ? "with" : "without"} history`, () =>
      Effect.gen(function* () {
        const { backend, id, host } = yield* setUp()
        const first = yield* host.attach(id)
        const [one, two] = [gate(), gate()]
        yield* backend.reply("Earlier. ", ["So ", "far", one.wait, ", more", two.wait, "."])
        yield* first.say("earlier")
        const [turn] = [yield* first.send("now"), yield* first.send("next")]
        yield* first.seen("TextDelta", 3)

        const joiner = yield* host.attach(id, { history })
        const before = history ? "Earlier. " : ""
        expect(joiner.text()).toBe(`${before}So far`)
        expect(yield* joiner.seen("TurnStarted", history ? 3 : 1)).toMatchObject({ turnId: "now" })
        expect((yield* joiner.seen("QueueChanged")).queue).toMatchObject([{ turnId: "next" }])
        yield* Effect.all([one.open, two.reached, settle])
        expect([first.text(), joiner.text()]).toEqual(["Earlier. So far, more", `${before}So far, more`])
        yield* Effect.all([two.open, turn.result, joiner.seen("TurnEnded", history ? 3 : 2)])
        expect(joiner.text()).toBe(`${before}So far, more.ok`)
        expect(first.all("Replayed")).toEqual([])
      }).pipe(scripted),
    )
  }

  it.effect("finds the request that is open", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp()
      const first = yield* host.attach(id)
      yield* backend.reply(permission)
      const turn = yield* first.send("write")
      yield* first.seen("PermissionAsked")
      const joiner = yield* host.attach(id)
      yield* joiner.answer(joiner.all("PermissionAsked")[0]!.requestId, { _tag: "Permission", decision: "once" })
      expect((yield* turn.result).outcome).toEqual(completed)
    }).pipe(scripted),
  )
})

describe("a stalled consumer", () => {
  const chunk = "x".repeat(1000)
  const withoutDeltas = (updates: ReadonlyArray<Turn.Update>) => updates.filter(({ _tag }) => _tag !== "TextDelta")

  it.effect("holds up no other, buffers a bounded number of bytes, and then gets everything in order", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp({ limits: { bufferedBytes: 10_000 } })
      const [reading, held] = [gate(), gate()]
      const slow = yield* host.attach(id, {
        onUpdate: ({ _tag }) => (_tag === "TurnStarted" ? reading.wait : Effect.void),
      })
      const fast = yield* host.attach(id)
      const chunks = Array.from({ length: 200 }, (_, index) => `${index}${chunk}`)
      yield* backend.reply([...chunks, tool("read", { input: { path: chunk }, output: chunk })], "done", [
        "still ",
        held.wait,
        "going",
      ])
      const own = yield* slow.send("one")
      const second = yield* fast.send("two")
      yield* Effect.all([held.reached, settle])
      expect(fast.text()).toBe(`${chunks.join("")}donestill `)

      const caughtUp = yield* Effect.forkChild(fast.allCaughtUp)
      yield* settle
      expect(caughtUp.pollUnsafe()).toBeUndefined()
      yield* Effect.all([reading.open, Fiber.join(caughtUp), own.result, settle])
      expect(slow.text()).toBe(fast.text())
      yield* Effect.all([held.open, second.result, slow.seen("TurnEnded", 2)])
      expect(slow.text()).toBe(fast.text())
      expect(slow.all("TextDelta").length).toBeLessThan(12)
      expect(withoutDeltas(slow.updates).map(({ _tag }) => _tag)).toEqual(
        withoutDeltas(fast.updates).map(({ _tag }) => _tag),
      )
      for (const tag of ["ToolCalled", "ToolEnded", "TextEnded", "Prompted"] as const)
        expect(slow.all(tag)).toEqual(fast.all(tag))
    }).pipe(scripted),
  )

  it.effect("starts again from a replay once even its placeholders are too many", () =>
    Effect.gen(function* () {
      const { id, host } = yield* setUp()
      const reading = gate()
      const slow = yield* host.attach(id, {
        onUpdate: ({ _tag }) => (_tag === "TurnStarted" ? reading.wait : Effect.void),
      })
      const turn = yield* slow.send("one")
      yield* settle
      let report = Effect.void
      yield* host.sessions.observe(
        (session) => Effect.sync(() => void (report = session.report({ _tag: "GoalChanged", sessionId: id }))),
        { only: [] },
      )
      yield* Effect.repeat(report, { times: 100_000 })
      yield* Effect.all([reading.open, turn.result])
      expect(slow.updates.map(({ _tag }) => _tag)).toEqual(["Replayed", "TurnStarted", "Replayed"])
      expect(slow.text()).toBe("ok")
    }).pipe(scripted),
  )
})

describe("with no attachment", () => {
  it.effect("a command that continues is still a turn: Running when opened again, and a rollback is Busy", () =>
    Effect.gen(function* () {
      const { id, host } = yield* setUp()
      yield* host.register({
        name: "slow",
        onDisconnect: "continue",
        execute: (invocation) =>
          Effect.all([
            host.turns.cycle(invocation, "one"),
            Effect.sleep("1 hour"),
            host.turns.cycle(invocation, "two"),
          ]),
      })
      const first = yield* host.attach(id)
      yield* Effect.all([first.run("slow"), first.seen("CycleEnded"), first.detach])
      expect(yield* Effect.flip(host.history.rollback(id, { last: 1 }))).toMatchObject({ _tag: "Busy" })
      const second = yield* host.attach(id)
      expect(yield* second.state).toEqual({ _tag: "Running", turnId: "slow", kind: "command" })
      yield* Effect.all([second.send("after"), TestClock.adjust("1 hour"), second.seen("TurnEnded", 2)])
      expect(yield* modelInputs).toEqual(["one", "two", "after"])
    }).pipe(scripted),
  )

  it.effect("`continue` runs the queue, keeps a request for the next consumer, and ends the runtime after that", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp({ whenUnattended: "continue" })
      const held = gate()
      yield* backend.reply(held.wait, permission)
      const first = yield* host.attach(id)
      yield* Effect.all([
        first.send("one"),
        first.send("two"),
        first.detach,
        held.open,
        backend.emitted("PermissionAsked"),
        settle,
      ])
      expect(yield* host.sessions.list).toMatchObject([{ state: { _tag: "Waiting" }, attachments: 0, working: true }])
      const second = yield* host.attach(id)
      yield* second.answer(second.all("PermissionAsked")[0]!.requestId, { _tag: "Permission", decision: "once" })
      yield* Effect.all([second.detach, backend.emitted("CycleEnded", 2), settle])
      expect(yield* host.sessions.list).toEqual([])
      expect((yield* host.history.turns(id)).map(({ outcome }) => outcome)).toEqual([completed, completed])
    }).pipe(scripted),
  )

  it.effect("`continue` waits for background work and for an observer's keepAlive, but not for the observer", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp({ whenUnattended: "continue" })
      const log: Array<string> = []
      yield* host.sessions.observe(
        Effect.fnUntraced(function* (session) {
          yield* Effect.addFinalizer(() => Effect.sync(() => log.push("ended")))
          yield* Effect.forkScoped(Effect.scoped(Effect.andThen(session.keepAlive, Effect.sleep("1 minute"))), {
            startImmediately: true,
          })
          return (update: Turn.Update) =>
            Effect.sync(() => {
              if (update._tag === "TurnEnded") log.push(update.kind)
            })
        }),
      )
      yield* (yield* host.attach(id)).detach
      yield* TestClock.adjust("30 seconds")
      const work = yield* backend.background(id)
      yield* TestClock.adjust("1 hour")
      expect(log).toEqual([])
      yield* Effect.all([work.finish("Built"), backend.emitted("CycleEnded"), settle])
      expect(log).toEqual(["wake", "ended"])
    }).pipe(scripted),
  )

  it.effect("a defect in one observer's `when` or finalizer holds up no other observer or session", () =>
    Effect.gen(function* () {
      const { id, host } = yield* setUp()
      const ids = [id, yield* newSession]
      const ended: Array<string> = []
      const scope = yield* Scope.make()
      const { include } = yield* host.sessions.observe(() => Effect.void, {
        when: () => {
          throw new Error("This `when` has a bug.")
        },
      })
      const dying = ({ info }: Sessions.Observed) =>
        Effect.addFinalizer(() => Effect.suspend(() => Effect.die(ended.push(info.id))))
      yield* Scope.provide(host.sessions.observe(dying), scope)
      for (const each of ids) yield* Effect.andThen(host.attach(each), include(each))
      expect(Exit.isFailure(yield* Effect.exit(Scope.close(scope, Exit.void)))).toBe(true)
      expect(ended).toEqual(ids.toReversed())
    }).pipe(scripted),
  )

  it.effect("an observer is left out of the runtimes that it does not want, until it is included", () =>
    Effect.gen(function* () {
      const { id, host } = yield* setUp()
      const wanted = yield* newSession
      const log: Array<string> = []
      const note = (line: string) => Effect.sync(() => void log.push(line))
      const nameOf = (sessionId: string) => (sessionId === wanted ? "wanted" : "other")
      const scope = yield* Scope.make()
      const observer = Effect.fnUntraced(function* ({ info }: Sessions.Observed) {
        yield* Effect.andThen(note(`sets up ${nameOf(info.id)}`), Effect.yieldNow)
        yield* Effect.addFinalizer(() => note(`ends ${nameOf(info.id)}`))
        return (update: Turn.Update) => note("turnId" in update ? `sees ${update.turnId}` : update._tag)
      })
      const { include } = yield* host.sessions
        .observe(observer, {
          only: ["TurnEnded"],
          when: (info) => Effect.as(note(`asks of ${nameOf(info.id)}`), info.id === wanted),
        })
        .pipe(Scope.provide(scope))
      yield* include(id)
      yield* host.attach(wanted)
      const other = yield* host.attach(id)
      yield* other.say("first")
      yield* Effect.all([include(id), include(id), include(wanted)], { concurrency: "unbounded" })
      yield* Effect.andThen(other.say("second"), settle)
      yield* Scope.close(scope, Exit.void)
      yield* include(id)
      expect(log).toEqual([
        "asks of wanted",
        "sets up wanted",
        "asks of other",
        "sets up other",
        "sees second",
        "ends other",
        "ends wanted",
      ])
    }).pipe(scripted),
  )
})

describe("a second host on the same session", () => {
  it.effect("is shown the first's prompts, and neither its close nor its lack of forms touches the first's turn", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp()
      const [first, second] = [yield* host.attach(id), yield* (yield* startHost()).attach(id)]
      yield* backend.reply(question)
      const turn = yield* first.send("ask")
      const { requestId } = yield* second.seen("QuestionAsked")
      expect(second.all("Prompted")).toMatchObject([{ turnId: "ask", content: [{ text: "ask" }] }])
      yield* Effect.all([second.pass(requestId, dismissal), second.stop("close"), second.detach, settle])
      expect(yield* first.answer(requestId, { _tag: "Reply", values: {} })).toBe("Answered")
      expect((yield* turn.result).outcome).toEqual(completed)
    }).pipe(scripted),
  )

  it.effect("does not take the other's command for the one that it has fenced", () =>
    Effect.gen(function* () {
      const { backend, id, host } = yield* setUp()
      const [first, second] = [yield* host.attach(id), yield* (yield* startHost()).attach(id)]
      yield* backend.command({
        name: "deaf",
        onStop: "ignore",
        execute: (run) => Effect.andThen(run.cycle("one"), Effect.never),
      })
      yield* backend.command({ name: "other", execute: (run) => Effect.all([run.cycle("a"), run.cycle("b")]) })
      yield* Effect.all([first.run("deaf"), first.seen("CycleEnded"), first.stop("cancel")])
      yield* backend.reply([settle, "A"], [settle, "B"])
      expect((yield* (yield* second.run("other", "now")).result).outcome).toEqual(completed)
      yield* settle
      expect([first.text(), first.all("Prompted").at(-1)?.command]).toEqual(["okAB", { name: "other", text: "now" }])
    }).pipe(Effect.provide(ScriptedBackend.layer({ fence: false }))),
  )
})

it.effect("updates, results and requests survive JSON", () =>
  Effect.gen(function* () {
    const { backend, id, host } = yield* setUp()
    const session = yield* host.attach(id)
    yield* backend.reply(["text", usage({ input: 1 }), permission], ScriptedBackend.failure("quota", "No credit"))
    const request = { messageId: "m", content: [{ _tag: "Link", uri: "file:///a" }] } as const
    const turn = yield* session.submit(request)
    yield* Effect.all([session.run("missing"), session.remark("Hello")])
    yield* session.answer((yield* session.seen("PermissionAsked")).requestId, { _tag: "Permission", decision: "once" })
    const result = yield* turn.result
    yield* Effect.all([session.seen("TurnEnded", 2), session.replay, host.history.rollback(id, { last: 1 })])

    const throughJson = <A>(schema: Schema.Codec<A>, value: A) =>
      Schema.decodeUnknownSync(schema)(JSON.parse(JSON.stringify(value)))
    expect(throughJson(Turn.Request, request)).toEqual(request)
    expect(throughJson(Turn.Result, result)).toEqual(result)
    expect(session.updates.map((update) => throughJson(Turn.Update, update))).toEqual(session.updates)
    const own = ["Replayed", "Boundary", "TurnStarted", "TurnEnded", "Prompted", "QueueChanged", "RolledBack", "Remark"]
    expect(session.updates.map(({ _tag }) => _tag)).toEqual(expect.arrayContaining(own))
    expect(Schema.is(Turn.Update)({ _tag: "TurnEnded", turnId: "t" })).toBe(false)
  }).pipe(scripted),
)
