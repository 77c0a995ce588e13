import { Backend, type CommandExecutor, InterruptionIntent, Transcript, type Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { layer, open, settle } from "./host.ts"
import { modelInputs, newSession, type Options, startHost } from "./process.ts"

const { gate, tool, usage } = ScriptedBackend
const scripted = Effect.provide(ScriptedBackend.layer())
const guarded = tool("shell", { permission: { action: "shell", resources: ["ls"] } })
const once = { _tag: "Permission", decision: "once" } as const

type Host = Effect.Success<ReturnType<typeof startHost>>
type Execute = (
  turns: Host["turns"],
  invocation: CommandExecutor.Invocation,
) => ReturnType<CommandExecutor.Command["execute"]>

/** A host with the command `/go`, and a session that is attached. */
const setUp = Effect.fnUntraced(function* (execute: Execute, options?: Options) {
  const [id, host] = [yield* newSession, yield* startHost(options)]
  yield* host.register({ name: "go", execute: (invocation) => execute(host.turns, invocation) })
  return { backend: yield* ScriptedBackend.ScriptedBackend, id, host, session: yield* host.attach(id) }
})

const one: Execute = (turns, invocation) => turns.delegate(invocation, "child", { title: "Helper" })
const two: Execute = (turns, invocation) =>
  Effect.forEach(["a", "b"], (text) => turns.delegate(invocation, text), { concurrency: 2 })
const twoPromises: Execute = (turns, invocation) =>
  Promise.all(["a", "b"].map((text) => Effect.runPromise(turns.delegate(invocation, text))))

const isRunning = (sessionId: string) =>
  Backend.Backend.use((port) => Effect.map(port.snapshot(sessionId, { after: Infinity }), ({ running }) => running))

const childIds = (session: { all: (tag: "ChildStarted") => Array<Turn.UpdateOf<"ChildStarted">> }) =>
  session.all("ChildStarted").map(({ childId }) => childId)

describe("a delegated child", () => {
  it.effect("gives its result, shows as a subagent, and counts in the turn's usage", () =>
    Effect.gen(function* () {
      const results: Array<Turn.Result> = []
      const { backend, id, session } = yield* setUp(
        Effect.fnUntraced(function* (turns, invocation) {
          yield* turns.cycle(invocation, "own")
          results.push(yield* turns.delegate(invocation, "child", { title: "Helper" }))
        }),
      )
      yield* backend.reply(["mine", usage({ input: 1 })], ["the child's", usage({ input: 10 })])
      const result = yield* (yield* session.run("go")).result

      expect(results).toMatchObject([{ outcome: { _tag: "Completed" }, usage: { input: 10 } }])
      expect(result).toMatchObject({ outcome: { _tag: "Completed" }, usage: { input: 11 } })
      const [childId] = childIds(session)
      expect(session.all("ChildStarted")).toEqual([{ _tag: "ChildStarted", sessionId: id, childId, title: "Helper" }])
      expect(session.all("TextDelta").map(({ sessionId, text }) => [sessionId, text])).toEqual([
        [id, "mine"],
        [childId, "the child's"],
      ])
      expect([session.all("TurnStarted").length, session.all("TurnEnded").length]).toEqual([1, 1])
    }).pipe(scripted),
  )

  it.effect("asks the parent's user, who may have joined later, and gets the answer", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp(one)
      yield* backend.reply(guarded, "done")
      const turn = yield* session.run("go")
      const { requestId } = yield* session.seen("PermissionAsked")
      expect(yield* session.state).toMatchObject({ _tag: "Waiting" })
      expect(yield* host.sessions.list).toMatchObject([{ info: { id }, requests: [{ requestId }] }])

      const late = yield* host.attach(id)
      expect(childIds(late)).toEqual(childIds(session))
      expect(late.all("PermissionAsked")).toMatchObject([{ requestId }])
      expect(yield* late.answer(requestId, once)).toBe("Answered")
      yield* turn.result
      expect(session.text()).toBe("done")
      expect(session.all("RequestSettled")).toMatchObject([{ requestId }])
    }).pipe(scripted),
  )

  it.effect("is shown once to a consumer that joins in the middle of its reply", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp(one)
      const held = gate()
      yield* backend.reply(["first ", tool("read")], ["second ", held.wait, "third"])
      const turn = yield* session.run("go")
      yield* session.seen("TextDelta", 2)
      const late = [yield* host.attach(id), yield* host.attach(id, { history: true })]
      yield* Effect.all([held.open, turn.result, ...late.map(({ seen }) => seen("CycleEnded"))])
      expect([session, ...late].map(({ text }) => text())).toEqual(Array(3).fill("first second third"))
    }).pipe(scripted),
  )

  it.effect("ends as a subagent if its prompt cannot be sent", () =>
    Effect.gen(function* () {
      const { backend, session } = yield* setUp(one)
      yield* backend.fail("admit")
      yield* (yield* session.run("go")).result
      expect(session.all("CycleEnded")).toMatchObject([
        { sessionId: childIds(session)[0], outcome: { _tag: "Failed" } },
      ])
    }).pipe(scripted),
  )

  it.effect("leaves no work in the background", () =>
    Effect.gen(function* () {
      const { backend, session } = yield* setUp(one)
      const held = gate()
      yield* backend.reply(held.wait)
      const turn = yield* session.run("go")
      const work = yield* backend.background((yield* backend.requested()).sessionId)
      yield* Effect.all([held.open, turn.result, work.finish("report"), settle])
      expect(yield* modelInputs).toEqual(["child"])
    }).pipe(scripted),
  )

  it.effect("is deleted with its parent", () =>
    Effect.gen(function* () {
      const { host, session } = yield* setUp(one)
      yield* (yield* session.run("go")).result
      yield* session.stop("delete")
      expect(yield* Effect.flip(isRunning(childIds(session)[0]!))).toMatchObject({ reason: "not-found" })
      expect([...host.disk.keys()]).toEqual([])
    }).pipe(scripted),
  )
})

describe.each([
  ["an Effect executor", two],
  ["a Promise executor", twoPromises],
])("the children of %s", (_, execute) => {
  it.effect.each(["cancel", "request-cancel", "close"] as const)("stop with the intent %s", (intent) =>
    Effect.gen(function* () {
      const { backend, turns, commands, run, session, all } = yield* open()
      const heard: Array<[string, string]> = []
      yield* InterruptionIntent.InterruptionIntent.use(({ onInterrupt }) =>
        onInterrupt(({ sessionId, intent }) => void heard.push([sessionId, intent])),
      )
      yield* commands.register({ name: "go", execute: (invocation) => execute(turns, invocation) })
      const held = gate()
      yield* backend.reply(tool("slow", { wait: held.wait }), tool("slow", { wait: held.wait }))
      const turn = yield* run("go")
      yield* backend.requested(2)
      yield* intent === "request-cancel" ? turn.cancel : session.stop(intent)

      expect((yield* turn.result).outcome).toEqual({ _tag: "Stopped", intent })
      const children = childIds({ all })
      expect(yield* Effect.forEach(children, isRunning)).toEqual([false, false])
      expect(children.map((childId) => heard.find(([id]) => id === childId)?.[1])).toEqual([intent, intent])
      yield* Effect.andThen(held.open, settle)
      expect(yield* backend.requests).toHaveLength(2)
    }).pipe(Effect.provide(layer())),
  )

  it.effect.each(["a disconnect", "a crash"])("go on after %s, and a later Cancel stops them", (cause) =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp(execute)
      yield* backend.reply(guarded, guarded)
      yield* session.run("go")
      yield* session.seen("PermissionAsked", 2)
      const next = cause === "a crash" ? yield* startHost({ disk: yield* host.crash }) : host
      yield* Effect.andThen(session.detach, settle)
      expect(yield* Effect.forEach(childIds(session), isRunning)).toEqual([true, true])
      expect((yield* backend.calls).map(({ method }) => method)).not.toContain("interrupt")

      const again = yield* next.attach(id)
      expect(again.all("PermissionAsked")).toHaveLength(2)
      expect(yield* next.sessions.list).toMatchObject([{ info: { id } }])
      yield* again.stop("cancel")
      yield* again.seen("CycleEnded", 2)
      expect(yield* Effect.forEach(childIds(session), isRunning)).toEqual([false, false])
    }).pipe(scripted),
  )
})

describe("one call of delegate", () => {
  it.effect("stops its own child when it loses a race", () =>
    Effect.gen(function* () {
      const [slow, fast, afterRace] = [gate(), gate(), gate()]
      const { backend, session } = yield* setUp((turns, invocation) =>
        Effect.race(turns.delegate(invocation, "a"), turns.delegate(invocation, "b")).pipe(
          Effect.andThen(afterRace.wait),
        ),
      )
      yield* backend.reply(slow.wait, fast.wait)
      const turn = yield* session.run("go")
      yield* Effect.all([slow.reached, fast.reached, fast.open, afterRace.reached])
      expect(yield* Effect.forEach(childIds(session), isRunning)).toEqual([false, false])
      yield* afterRace.open
      expect((yield* turn.result).outcome).toEqual({ _tag: "Completed" })
    }).pipe(scripted),
  )

  it.effect("that the executor does not wait for ends with the executor's scope", () =>
    Effect.gen(function* () {
      const held = gate()
      const { backend, session } = yield* setUp((turns, invocation) => {
        void Effect.runPromise(turns.delegate(invocation, "a"))
        return Effect.runPromise(held.reached)
      })
      yield* backend.reply(held.wait)
      yield* (yield* session.run("go")).result
      expect(yield* Effect.forEach(childIds(session), isRunning)).toEqual([false])
    }).pipe(scripted),
  )

  it.effect("sends nothing if Cancel comes while the child is being created", () =>
    Effect.gen(function* () {
      const { backend, session } = yield* setUp(one)
      const creating = yield* backend.hold("create")
      const turn = yield* session.run("go")
      yield* Effect.all([creating.reached, session.stop("cancel"), turn.result, creating.open, settle])
      expect(yield* modelInputs).toEqual([])
    }).pipe(scripted),
  )

  it.effect("is refused once the turn is over", () =>
    Effect.gen(function* () {
      const invocations: Array<CommandExecutor.Invocation> = []
      const { host, session } = yield* setUp((_, invocation) => void invocations.push(invocation))
      yield* (yield* session.run("go")).result
      expect(yield* Effect.flip(host.turns.delegate(invocations[0]!, "late"))).toMatchObject({ reason: "closed" })
    }).pipe(scripted),
  )

  it.effect("is refused at once past the limit on children, and works again when one is over", () =>
    Effect.gen(function* () {
      const refusals: Array<unknown> = []
      const { session } = yield* setUp(
        Effect.fnUntraced(function* (turns, invocation) {
          const attempt = (text: string) =>
            Effect.catch(turns.delegate(invocation, text), (error) => Effect.sync(() => refusals.push(error)))
          yield* Effect.forEach(["a", "b", "c"], attempt, { concurrency: 3 })
          yield* attempt("d")
        }),
        { limits: { children: 2 } },
      )
      yield* (yield* session.run("go")).result
      expect(refusals).toMatchObject([{ reason: "too-many-sessions" }])
      expect(new Set(yield* modelInputs)).toEqual(new Set(["a", "b", "d"]))
    }).pipe(scripted),
  )

  it.effect("is refused past the limit on depth, and the root sees and stops every level", () =>
    Effect.gen(function* () {
      const refusals: Array<string> = []
      const { backend, id, session } = yield* setUp(
        (turns, invocation) =>
          Effect.catch(turns.delegate(invocation, [], { command: { name: "go", text: "" } }), ({ message }) => {
            refusals.push(message)
            return turns.cycle(invocation, "deepest")
          }),
        { limits: { childDepth: 2 } },
      )
      yield* backend.reply(guarded)
      yield* session.run("go")
      const asked = yield* session.seen("PermissionAsked")
      const [child, grandchild] = childIds(session)
      expect(refusals).toEqual([expect.stringContaining("childDepth")])
      expect(session.all("ChildStarted").map(({ sessionId }) => sessionId)).toEqual([id, child])
      expect(asked.sessionId).toBe(grandchild)
      yield* session.stop("cancel")
      expect(yield* isRunning(grandchild!)).toBe(false)
    }).pipe(scripted),
  )
})

describe("after a restart", () => {
  it.effect("a history has each child in its place in the turn", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp(
        Effect.fnUntraced(function* (turns, invocation) {
          yield* turns.delegate(invocation, "plan")
          yield* turns.cycle(invocation, "write")
          yield* turns.delegate(invocation, "review")
          yield* turns.cycle(invocation, "mend")
        }),
      )
      yield* backend.reply("0", "1", "2", "3", "4", "5")
      yield* session.say("before")
      yield* (yield* session.run("go")).result
      yield* session.say("after")

      const next = yield* startHost({ disk: yield* host.crash })
      const loaded = yield* next.attach(id, { history: true })
      expect(loaded.text()).toBe("012345")
      const turnsOf = ({ updates }: typeof session) => updates.reduce(Transcript.reduce, Transcript.empty).turns
      expect(turnsOf(loaded)).toEqual(turnsOf(session))
      expect(loaded.all("ChildStarted")).toEqual(session.all("ChildStarted"))
      expect(yield* next.sessions.parentOf(childIds(loaded)[0]!)).toBe(id)

      yield* next.history.rollback(id, { last: 2 })
      expect((yield* next.attach(id, { history: true })).text()).toBe("0")
    }).pipe(scripted),
  )

  it.effect("a child whose prompt was never sent is not shown as at work", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp(one)
      yield* backend.fail("admit")
      yield* (yield* session.run("go")).result
      const next = yield* startHost({ disk: yield* host.crash })
      const loaded = yield* next.attach(id, { history: true })
      expect(loaded.all("CycleEnded")).toMatchObject([{ sessionId: childIds(session)[0], outcome: { _tag: "Failed" } }])
    }).pipe(scripted),
  )

  it.effect("version 1 of the record is read", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp(one)
      const childId = yield* newSession
      yield* backend.reply("parent, ", "child")
      yield* session.say("turn")
      yield* (yield* host.attach(childId)).say("work")
      const disk = yield* host.crash
      const children = `[{"sessionId":"${childId}","title":"Helper","turnId":"turn","afterMark":9e15,"outcome":{"_tag":"Completed"}}]`
      disk.set(`acp-lifetime.journal.delegation.${id}`, `{"version":1,"children":${children}}`)
      disk.set(
        `acp-lifetime.journal.delegation.${childId}`,
        `{"version":1,"parent":{"sessionId":"${id}","depth":1},"children":[]}`,
      )

      const next = yield* startHost({ disk })
      expect((yield* next.attach(id, { history: true })).text()).toBe("parent, child")
      expect((yield* next.attach(childId)).info.parentId).toBe(id)
    }).pipe(scripted),
  )
})
