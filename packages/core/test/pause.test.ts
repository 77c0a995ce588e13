/** The pause at a usage limit. Loops, goals, budgets and editors are in `packages/unattended/test/pause.test.ts`. */
import { Transcript, type Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Clock, type Duration, Effect, type Scope } from "effect"
import { TestClock } from "effect/testing"
import fixture from "./fixtures/pause-version-1.json" with { type: "json" }
import { modelInputs, newSession, type Options, startHost } from "./process.ts"

const { gate, tool, usageLimit } = ScriptedBackend
const minute = 60_000
const hour = 60 * minute
const goOn = expect.stringContaining("Continue from where you stopped")
const completed = { outcome: { _tag: "Completed" } }
const atLimit = { outcome: { _tag: "Failed", failure: { code: "usage-limit" } } }

type Services = ScriptedBackend.ScriptedBackend | ScriptedBackend.Ports | Scope.Scope

const test = <Yielded extends Effect.Effect<unknown, unknown, Services>>(
  name: string,
  body: () => Generator<Yielded, void, never>,
): void =>
  it.effect(name, () =>
    (Effect.gen(body) as Effect.Effect<void, unknown, Services>).pipe(
      Effect.scoped,
      Effect.provide(ScriptedBackend.layer({ otherwise: () => "ok" })),
    ),
  )

const settle = Effect.repeat(Effect.yieldNow, { times: 150 })
const pass = (duration: Duration.Input) => Effect.andThen(TestClock.adjust(duration), settle)
const transcriptOf = (updates: ReadonlyArray<Turn.Update>) => updates.reduce(Transcript.reduce, Transcript.empty)

const open = Effect.fnUntraced(function* (options?: Options) {
  const [id, host] = [yield* newSession, yield* startHost({ whenUnattended: "continue", ...options })]
  const backend = yield* ScriptedBackend.ScriptedBackend
  const session = yield* host.attach(id)
  /** Submits a turn that is left to run, and lets it meet the limit. */
  const leave = Effect.fnUntraced(function* (resetsAt?: number, request: Partial<Turn.Request> = {}) {
    yield* backend.reply(usageLimit(resetsAt))
    const handle = yield* session.submit({ messageId: "a", content: "a", unattended: true, ...request })
    return yield* Effect.as(settle, handle)
  })
  return { id, host, backend, session, leave }
})

test("a queue waits for the reset with no client, and goes on with the turn that was cut short", function* () {
  const { id, host, backend, session } = yield* open()
  const held = gate()
  yield* backend.reply(tool("edit", {}), [held.wait, usageLimit(hour)])
  for (const text of ["a", "b", "c"]) yield* session.send(text)
  yield* Effect.andThen(held.open, settle)
  const paused = { _tag: "Paused", reason: "usage-limit", until: hour, turnId: "a" }
  expect(transcriptOf(session.updates).state).toMatchObject(paused)
  expect(session.all("Remark")).toMatchObject([
    { text: expect.stringMatching(/^Paused until .*The quota is spent\.$/) },
  ])
  expect(
    transcriptOf((yield* host.attach(id, { history: true }).pipe(Effect.tap((it) => it.detach))).updates).state,
  ).toMatchObject(paused)

  yield* Effect.andThen(session.detach, pass("59 minutes"))
  expect(yield* host.sessions.list).toMatchObject([{ state: paused, working: true, attachments: 0 }])
  expect(yield* modelInputs).toHaveLength(2)
  yield* pass("1 minute")
  expect((yield* modelInputs).slice(2)).toEqual([goOn, "b", "c"])
  expect([yield* host.sessions.list, [...host.disk.keys()].filter((key) => key.includes("pause"))]).toEqual([[], []])

  const { turns, state } = transcriptOf((yield* host.attach(id, { history: true })).updates)
  expect([state, turns]).toMatchObject([{ _tag: "Idle" }, ["a", "b", "c"].map((turnId) => ({ turnId, ...completed }))])
  expect(turns[0]?.items.map(({ _tag }) => _tag)).toEqual(["Prompt", "ToolCall", "Remark", "Remark", "Message"])
})

test("a prompt after one that failed at a limit is not said to be paused", function* () {
  const { backend, session } = yield* open()
  yield* backend.reply(usageLimit(hour))
  expect(yield* session.prompt({ content: "a" })).toMatchObject(atLimit)
  expect(yield* session.prompt({ content: "b" })).toMatchObject(completed)
  expect([session.all("Remark"), session.all("PauseChanged")]).toEqual([[], []])
})

test("the last prompt of a queue waits too, and its caller gets the result after the reset", function* () {
  const { backend, session } = yield* open()
  const held = gate()
  yield* backend.reply(held.wait, usageLimit(hour), "done")
  yield* session.send("a")
  const last = yield* session.send("b")
  yield* held.open.pipe(Effect.andThen(settle), Effect.andThen(pass("1 hour")))
  expect(yield* last.result).toMatchObject({ ...completed, reply: "done" })
  expect(transcriptOf(session.updates).state).toEqual({ _tag: "Idle" })
})

test("a plain prompt just fails, and is never sent again", function* () {
  const { host, backend, session } = yield* open()
  yield* backend.reply(usageLimit(hour))
  expect(yield* session.say("a")).toMatchObject({ outcome: { failure: { code: "usage-limit", resetsAt: hour } } })
  expect([yield* session.state, yield* session.resume, session.all("PauseChanged")]).toEqual([
    { _tag: "Idle" },
    false,
    [],
  ])
  yield* Effect.andThen(session.detach, settle)
  expect(yield* host.sessions.list).toEqual([])
  yield* pass("2 hours")
  expect(yield* modelInputs).toEqual(["a"])
})

test("with no known reset the waits grow, and after about 12 hours the pause waits for the user", function* () {
  const { backend, session, leave } = yield* open()
  yield* leave()
  const waits: Array<number> = []
  for (let state = yield* session.state; state._tag === "Paused" && state.until; state = yield* session.state) {
    expect(state.isRepeat).toBe(waits.length > 0 || undefined)
    waits.push((state.until - (yield* Clock.currentTimeMillis)) / minute)
    yield* Effect.andThen(backend.reply(usageLimit()), pass(waits.at(-1)! * minute))
  }
  expect(waits.slice(0, 7)).toEqual([1, 2, 4, 8, 16, 30, 30])
  expect(Math.round((yield* Clock.currentTimeMillis) / hour)).toBe(12)
  expect(yield* session.state).toEqual({
    _tag: "Paused",
    reason: "usage-limit",
    turnId: "a",
    message: expect.stringContaining("still holds"),
  })
})

test("a reset more than 12 hours off waits for the user, and resume tries at once", function* () {
  const { session, leave } = yield* open()
  const turn = yield* leave(13 * hour)
  expect(yield* session.state).not.toHaveProperty("until")
  expect(session.all("Remark")[0]?.text).toMatch(/until you resume.*It resets on /)
  yield* pass("2 days")
  expect([yield* modelInputs, yield* session.resume]).toEqual([["a"], true])
  expect(yield* turn.result).toMatchObject(completed)
})

test("a new prompt tries at once, and fails alone if the limit still holds", function* () {
  const { backend, session, leave } = yield* open()
  yield* leave(hour)
  yield* backend.reply(usageLimit(hour))
  expect(yield* session.steer({ content: "steer" })).toEqual({ _tag: "NoTurn" })
  expect(yield* session.say("b")).toMatchObject(atLimit)
  expect(yield* session.state).toMatchObject({ _tag: "Paused", turnId: "a", until: hour, isRepeat: true })
  expect(yield* session.say("c")).toMatchObject(completed)
  expect(yield* modelInputs).toEqual(["a", goOn, goOn, "c"])
})

test("a new prompt stays in the queue once the attempt that it caused has done some work", function* () {
  const { backend, session, leave } = yield* open()
  yield* leave(hour)
  yield* backend.reply(tool("edit", {}), usageLimit(), usageLimit())
  const turn = yield* session.send("b")
  yield* Effect.all([settle, pass("1 minute"), pass("2 minutes")])
  expect(yield* turn.result).toMatchObject(completed)
})

test("Cancel ends a pause for good", function* () {
  const { id, host, session, leave } = yield* open()
  const turn = yield* leave(hour)
  yield* session.stop("cancel")
  expect(yield* turn.result).toMatchObject({ outcome: { _tag: "Stopped", intent: "cancel" } })
  expect(transcriptOf(session.updates).state).toEqual({ _tag: "Idle" })
  const next = yield* (yield* startHost({ disk: yield* host.crash })).attach(id)
  yield* pass("2 hours")
  expect([yield* modelInputs, yield* next.state]).toEqual([["a"], { _tag: "Idle" }])
})

test("cancelling the turn that was cut short leaves the queue paused", function* () {
  const { backend, session } = yield* open()
  const held = gate()
  yield* backend.reply([held.wait, usageLimit(hour)])
  const first = yield* session.send("a")
  yield* session.send("b")
  yield* Effect.all([held.open, settle, first.cancel, settle])
  expect(transcriptOf(session.updates).state).toEqual(yield* session.state)
  expect([yield* session.state, yield* modelInputs]).toMatchObject([{ _tag: "Paused", until: hour }, ["a"]])
  yield* pass("1 hour")
  expect(yield* modelInputs).toEqual(["a", "b"])
})

for (const end of ["crash", "shutDown"] as const) {
  test(`a pause survives a ${end} of its host, twice`, function* () {
    const { id, host, leave } = yield* open()
    yield* leave(hour)
    const restart = Effect.fnUntraced(function* (old: typeof host) {
      const next = yield* startHost({ disk: (yield* old[end]) ?? old.disk, whenUnattended: "continue" })
      return { next, session: yield* next.attach(id, { history: true }) }
    })
    const { session } = yield* restart((yield* restart(host)).next)
    yield* pass("59 minutes")
    expect([transcriptOf(session.updates).state, yield* modelInputs]).toMatchObject([
      { _tag: "Paused", until: hour },
      ["a"],
    ])
    yield* pass("1 minute")
    expect(yield* modelInputs).toEqual(["a", goOn])
    expect(transcriptOf(session.updates).turns).toMatchObject([{ turnId: "a", ...completed }])
    expect(session.all("Remark").map(({ text }) => text)).toEqual([
      expect.stringMatching(/^Paused until/),
      expect.stringMatching(/^Trying again/),
    ])
  })
}

test("version 1 of the stored pause is read", function* () {
  const id = yield* newSession
  const records = Object.entries(fixture).map(
    ([name, record]) => [`acp-lifetime.journal.${name}.${id}`, JSON.stringify(record)] as const,
  )
  const session = yield* (yield* startHost({ disk: new Map(records) })).attach(id)
  expect(yield* session.state).toEqual({ _tag: "Paused", ...fixture.pause.pause })
  yield* (yield* ScriptedBackend.ScriptedBackend).reply(usageLimit())
  yield* pass("1 hour")
  expect(yield* session.state).toMatchObject({ _tag: "Paused", turnId: "later", until: hour + 16 * minute })
})

test("an outage during a pause loses nothing", function* () {
  const { backend, leave } = yield* open()
  const turn = yield* leave(hour)
  yield* Effect.all([
    backend.link.refuse,
    backend.link.cut,
    settle,
    pass("20 minutes"),
    backend.link.accept,
    pass("20 minutes"),
    pass("20 minutes"),
  ])
  expect(yield* turn.result).toMatchObject(completed)
})

for (const resumable of [false, true]) {
  test(`a ${resumable ? "resumable" : "plain"} command's cycle waits only if the command was left to run`, function* () {
    const { host, backend, session, leave } = yield* open()
    const outcomes: Array<string> = []
    yield* host.register({
      name: "go",
      resumable,
      execute: (invocation) =>
        Effect.forEach(["one", "two"], (text) =>
          Effect.map(host.turns.cycle(invocation, text), ({ _tag }) => outcomes.push(_tag)),
        ),
    })
    const turn = yield* leave(hour, { content: [], command: { name: "go", text: "" } })
    expect([outcomes, yield* session.state]).toMatchObject([[], { _tag: "Paused" }])
    yield* pass("1 hour")
    expect(yield* turn.result).toMatchObject(completed)
    expect([outcomes.splice(0), yield* modelInputs]).toEqual([
      ["Completed", "Completed"],
      ["one", goOn, "two"],
    ])

    yield* backend.reply(usageLimit(3 * hour))
    yield* (yield* session.run("go")).result
    expect(outcomes).toEqual(["Failed", "Completed"])
  })
}

test("a resumable command goes on with its cycle after a restart in the pause", function* () {
  const { id, host, backend, session } = yield* open()
  const register = (on: typeof host) =>
    on.register({
      name: "go",
      resumable: true,
      execute: (it) => Effect.forEach(["one", "two"], (text) => on.turns.cycle(it, text)),
    })
  yield* Effect.andThen(register(host), backend.reply("ok", usageLimit(hour)))
  yield* Effect.andThen(session.submit({ content: [], command: { name: "go", text: "" }, unattended: true }), settle)
  const next = yield* startHost({ disk: yield* host.crash })
  yield* Effect.all([register(next), next.attach(id), pass("59 minutes")])
  expect(yield* modelInputs).toEqual(["one", "two"])
  yield* pass("1 minute")
  expect(yield* modelInputs).toEqual(["one", "two", goOn])
})

test("a parent pauses at the limit of its child, and the child goes on at the reset", function* () {
  const { host, backend, session, leave } = yield* open()
  const results: Array<Turn.Result> = []
  yield* host.register({
    name: "go",
    execute: (it) => Effect.map(host.turns.delegate(it, "child"), (result) => results.push(result)),
  })
  const go = { content: [], command: { name: "go", text: "" } }
  const turn = yield* leave(hour, go)
  expect(yield* session.state).toMatchObject({ _tag: "Paused", until: hour })
  yield* pass("1 hour")
  expect([yield* turn.result, results, yield* modelInputs]).toMatchObject([completed, [completed], ["child", goOn]])
  expect(new Set((yield* backend.requests).map(({ sessionId }) => sessionId)).size).toBe(1)

  const stopped = yield* leave(3 * hour, { ...go, messageId: "b" })
  yield* Effect.andThen(session.stop("cancel"), pass("3 hours"))
  expect([yield* stopped.result, (yield* modelInputs).slice(2)]).toMatchObject([
    { outcome: { _tag: "Stopped" } },
    ["child"],
  ])
})
