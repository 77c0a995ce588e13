import { expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import { Backend, BackendHistory, BackendSessions } from "../../core/src/Backend.ts"
import { InProcessBackend, layer, type Services, type Step, type StepContext } from "../src/InProcessBackend.ts"
import { asked, count, create, only, send, settled, snapshot, turn, turnsOf } from "./support.ts"

const test = (
  name: string,
  step: Step,
  body: (id: string) => Generator<Effect.Effect<unknown, unknown, Services>, void, never>,
) =>
  it.effect(name, () =>
    Effect.flatMap(create, (id) => Effect.gen(() => body(id))).pipe(Effect.provide(layer({ step }))),
  )

test("marks grow while the clock stands still", count, function* (id) {
  yield* turn(id, "one")
  yield* turn(id, "two")
  const marks = (yield* snapshot(id)).events.flatMap((e) =>
    e._tag === "CycleStarted" || e._tag === "CycleEnded" ? [e.at] : [],
  )
  expect(marks.map((mark, index) => mark > (marks[index - 1] ?? 0))).toEqual([true, true, true, true])
})

test(
  "a step that throws fails its cycle with the message",
  () => {
    throw new Error("Oops")
  },
  function* (id) {
    expect((yield* turn(id, "one")).outcome).toEqual({ _tag: "Failed", failure: { code: "step", message: "Oops" } })
  },
)

test(
  "a rejected Promise is reported in its own words",
  () => Effect.tryPromise(() => Promise.reject(new Error("No such file"))),
  function* (id) {
    expect((yield* turn(id, "one")).outcome).toMatchObject({ failure: { message: "No such file" } })
  },
)

test(
  "a step that continues for ever can be stopped",
  () => Effect.succeed("continue"),
  function* (id) {
    yield* send(id, "one")
    yield* Effect.yieldNow
    yield* (yield* Backend).interrupt(id, { background: false })
    expect((yield* settled(id)).outcome).toEqual({ _tag: "Interrupted", reason: "user" })
  },
)

const askThenFail: Step = (step) =>
  step.history.length > 1 ? count(step) : Effect.andThen(step.permission({ action: "go" }), Effect.fail("No"))

test("an input that waits behind a failure starts a new cycle", askThenFail, function* (id) {
  yield* send(id, "one")
  const { requestId } = yield* asked(id)
  yield* send(id, "two")
  const backend = yield* Backend
  expect((yield* Effect.flip(backend.answer(id, requestId, { _tag: "Reply", values: {} }))).reason).toBe("invalid")
  yield* backend.answer(id, requestId, { _tag: "Permission", decision: "once" })
  yield* settled(id)
  expect(only((yield* snapshot(id)).events, "CycleEnded").map(({ outcome }) => outcome._tag)).toEqual([
    "Failed",
    "Completed",
  ])
})

const edit: Step = ({ tool }) =>
  Effect.asVoid(
    tool({ name: "edit" }, (call) => Effect.as(call.permission({ action: "edit", resources: ["src/a.ts"] }), "ok")),
  )

test("`always` is asked once in a session", edit, function* (id) {
  yield* send(id, "one")
  yield* (yield* Backend).answer(id, (yield* asked(id)).requestId, { _tag: "Permission", decision: "always" })
  yield* settled(id)
  expect((yield* turn(id, "two")).outcome).toEqual({ _tag: "Completed" })
  const other = yield* create
  yield* send(other, "one")
  expect(yield* asked(other)).toMatchObject({ action: "edit" })
})

test("a fork's last matching rule decides", edit, function* (id) {
  const errorUnder = Effect.fnUntraced(function* (resource: string) {
    const permissions = [
      { action: "*", resource: "*", effect: "allow" },
      { action: "edit", resource, effect: "deny" },
    ] as const
    const fork = yield* (yield* BackendHistory).fork(id, { permissions, directory: "/other" })
    expect(fork.directory).toBe("/other")
    return only((yield* turn(fork.id, "one")).events, "ToolEnded")[0]?.error
  })
  for (const pattern of ["src/*.ts", "src/a.ts", "*/*"]) expect(yield* errorUnder(pattern)).toMatch(/do not allow/)
  for (const pattern of ["src/*.js", "src/a.t.", "src/a.ts*s"]) expect(yield* errorUnder(pattern)).toBeUndefined()
})

test("a cut before a steer keeps the start of its cycle, and a fork renames ids", askThenFail, function* (id) {
  const backend = yield* Backend
  const history = yield* BackendHistory
  yield* (yield* InProcessBackend).post(id, "parked", { wake: false })
  expect((yield* snapshot(id)).running).toBe(false)
  const before = backend.inputId(id, "one")
  yield* turn(id, "one")
  const { events } = yield* snapshot((yield* history.fork(id, { before })).id)
  expect(events.map((event) => event._tag)).toEqual(["CycleStarted", "InputAdmitted", "InputDelivered", "CycleEnded"])
  expect(JSON.stringify((yield* snapshot((yield* history.fork(id, {})).id)).events)).not.toContain(id)
  expect(yield* history.stage(id, { before, files: true })).toMatchObject({
    files: { changed: [], whyNone: expect.stringContaining("no copies") },
  })
})

test("background work wakes the session with its result", count, function* (id) {
  const history = yield* BackendHistory
  const result = yield* Deferred.make<string>()
  yield* (yield* InProcessBackend).background(id, Deferred.await(result))
  yield* (yield* Backend).interrupt(id, { background: false })
  expect(yield* history.activity(id)).toEqual({ running: false, background: true })
  yield* Effect.gen(function* () {
    const events = yield* (yield* Backend).connect
    yield* Deferred.succeed(result, "Built")
    const seen = yield* Stream.runCollect(Stream.takeUntil(events, (event) => event._tag === "CycleEnded"))
    expect(seen[0]).toMatchObject({ origin: "background", content: [{ text: "Built" }] })
  }).pipe(Effect.scoped)
  expect(yield* history.activity(id)).toEqual({ running: false, background: false })
})

test("background work that is stopped sends no report", count, function* (id) {
  const [begun, stopped] = [yield* Latch.make(), yield* Latch.make()]
  const work = Effect.andThen(begun.open, Effect.never).pipe(Effect.onInterrupt(() => stopped.open))
  yield* (yield* InProcessBackend).background(id, work)
  yield* begun.await
  yield* (yield* Backend).interrupt(id, { background: true })
  yield* stopped.await
  expect(yield* turnsOf(id)).toEqual([])
  expect(yield* (yield* BackendHistory).activity(id)).toEqual({ running: false, background: false })
})

const kept: Array<StepContext> = []

test(
  "a context that outlives its step does nothing",
  (step) => Effect.sync(() => void kept.push(step)),
  function* (id) {
    yield* turn(id, "one")
    const before = yield* snapshot(id)
    for (const step of kept) {
      yield* step.text("late")
      expect((yield* Effect.flip(step.permission({ action: "late" }))).message).toMatch(/has ended/)
    }
    expect(kept).toHaveLength(1)
    expect(yield* snapshot(id)).toEqual(before)
  },
)

test("lists in pages, and takes a directory with a trailing slash", count, function* (id) {
  const { list } = yield* BackendSessions
  const ids = [id, ...(yield* Effect.replicateEffect(create, 60))].toReversed()
  yield* (yield* Backend).create({ directory: "/elsewhere" })
  const first = yield* list({ directory: "/project/" })
  const second = yield* list({ directory: "/project/", cursor: first.cursor })
  expect([...first.sessions, ...second.sessions].map((session) => session.id)).toEqual(ids)
  expect(second.cursor).toBeUndefined()
  expect((yield* Effect.flip(list({ cursor: "nonsense" }))).reason).toBe("invalid")
})

test(
  "a subscriber that admits as soon as a cycle ends gets one cycle for it",
  (step) => Effect.andThen(Effect.yieldNow, count(step)),
  function* (id) {
    const seen = yield* Effect.gen(function* () {
      const events = yield* (yield* Backend).connect
      yield* send(id, "one")
      return yield* events.pipe(
        Stream.tap((event) => (event._tag === "CycleEnded" ? send(id, `${event.at}`) : Effect.void)),
        Stream.map((event) => event._tag),
        Stream.filter((tag) => tag.startsWith("Cycle")),
        Stream.take(4),
        Stream.runCollect,
      )
    }).pipe(Effect.scoped)
    expect(seen).toEqual(["CycleStarted", "CycleEnded", "CycleStarted", "CycleEnded"])
  },
)
