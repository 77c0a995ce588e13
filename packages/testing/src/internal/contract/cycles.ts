/** Sessions, the intake, cycles and interruption. */
import assert from "node:assert/strict"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { gate } from "../../ScriptedBackend.ts"
import { type Check, check, only, outline, refusal, say } from "./probe.ts"

export const cycleChecks: ReadonlyArray<Check> = [
  check("a new session is empty and at rest", function* ({ backend, driver, start }) {
    const session = yield* start()
    assert.equal(session.info.directory, driver.directory)
    yield* backend.interrupt(session.id, { background: true })
    assert.equal(yield* backend.barrier(session.id), 0)
    const { session: info, version: _, ...state } = yield* session.snapshot()
    assert.equal(info.id, session.id)
    assert.deepEqual(state, { events: [], running: false, started: 0, ended: 0, staged: false })
  }),

  check("an input id is stable, and belongs to one session", function* ({ backend, driver, start }) {
    const { id } = yield* start()
    const other = yield* backend.create({ directory: driver.directory })
    assert.equal(backend.inputId(id, "m"), backend.inputId(id, "m"))
    assert.notEqual(backend.inputId(id, "m"), backend.inputId(id, "n"))
    assert.notEqual(backend.inputId(id, "m"), backend.inputId(other.id, "m"))
  }),

  check("an input starts a cycle, which delivers it and streams the reply", function* ({ backend, start }) {
    const session = yield* start(say("héllo"))
    const inputId = yield* session.turn("apple / é ?#%")
    const live = yield* session.live
    assert.deepEqual(outline(live), ["admitted apple / é ?#%", "start", "delivered", "said héllo", "Completed"])
    assert.deepEqual(
      only(live, "InputAdmitted", "InputDelivered").map((event) => event.inputId),
      [inputId, inputId],
    )
    assert.equal(
      only(live, "TextDelta")
        .map((event) => event.text)
        .join(""),
      "héllo",
    )
    assert.equal(yield* backend.barrier(session.id), (yield* session.seen("CycleStarted")).at)
    assert.ok((yield* session.requests)[0]?.includes("apple / é ?#%"))
  }),

  check("marks grow from cycle to cycle, and the model reads the history", function* ({ start }) {
    const session = yield* start(say("walnut"), say("two"), say("three"))
    for (const text of ["apple", "banana", "cherry"]) yield* session.turn(text)
    const live = yield* session.live
    const marks = only(live, "CycleStarted", "CycleEnded").map((event) => event.at)
    assert.deepEqual(
      marks,
      marks.toSorted((a, b) => a - b),
    )
    for (const tag of ["CycleStarted", "CycleEnded"] as const)
      assert.equal(new Set(only(live, tag).flatMap((event) => (event.at > 0 ? [event.at] : []))).size, 3)
    assert.equal(new Set(only(live, "TextEnded").map((event) => event.partId)).size, 3)
    assert.match((yield* session.requests)[2] ?? "", /apple.*walnut.*banana.*cherry/s)
  }),

  check("a running cycle reads new inputs before its next step, and the barrier waits", function* ({ backend, start }) {
    const held = gate()
    const session = yield* start(say("one", held.wait), say("two"))
    yield* session.send("apple")
    const barrier = yield* Effect.forkChild(backend.barrier(session.id))
    yield* session.seen("TextStarted")
    yield* session.send("banana")
    yield* session.send("cherry")
    assert.equal(barrier.pollUnsafe(), undefined)
    yield* held.open
    assert.equal(yield* Fiber.join(barrier), (yield* session.seen("CycleStarted")).at)
    yield* session.rest
    assert.deepEqual(outline(yield* session.live).slice(3), [
      "admitted banana",
      "admitted cherry",
      "said one",
      "delivered",
      "delivered",
      "said two",
      "Completed",
    ])
    assert.match((yield* session.requests)[1] ?? "", /banana.*cherry/s)
  }),

  check("an id that is admitted twice is delivered once", function* ({ start }) {
    const held = gate()
    const session = yield* start(say("one", held.wait), say("two"))
    yield* session.send("apple")
    yield* session.seen("TextStarted")
    yield* session.send("banana")
    yield* session.send("banana")
    yield* held.open
    yield* session.rest
    const live = yield* session.live
    assert.equal(only(live, "InputAdmitted").length, 2)
    assert.equal(only(live, "InputDelivered").length, 2)
  }),

  check("an id that was delivered runs an empty cycle", function* ({ start }) {
    const session = yield* start(say("one"))
    yield* session.turn("apple")
    yield* session.turn("apple")
    assert.deepEqual(outline(yield* session.live).slice(5), ["start", "Completed"])
    assert.equal((yield* session.requests).length, 1)
  }),

  check("a withdrawn input never reaches the model, and withdrawing again succeeds", function* ({ backend, start }) {
    const held = gate()
    const session = yield* start(say("one", held.wait))
    const delivered = yield* session.send("apple")
    yield* session.seen("TextStarted")
    const pending = yield* session.send("banana")
    for (const inputId of [pending, pending, delivered, backend.inputId(session.id, "unknown")])
      yield* backend.withdraw(session.id, inputId)
    yield* held.open
    yield* session.rest
    assert.deepEqual(
      only(yield* session.live, "InputWithdrawn").map((event) => event.inputId),
      [pending],
    )
    assert.equal((yield* session.requests).length, 1)
  }),

  check("an interrupt ends the cycle, and leaves the intake for the next", function* ({ backend, start }) {
    const session = yield* start(say("one", Effect.never), say("two"))
    yield* session.send("apple")
    yield* session.seen("TextStarted")
    const pending = yield* session.send("banana")
    yield* backend.interrupt(session.id, { background: false })
    yield* session.rest
    assert.deepEqual((yield* session.seen("CycleEnded")).outcome, { _tag: "Interrupted", reason: "user" })
    const present = yield* session.snapshot(Infinity)
    assert.equal(present.running, false)
    assert.deepEqual(
      only(present.events, "InputAdmitted").map((event) => event.inputId),
      [pending],
    )
    yield* session.turn("cherry")
    assert.match((yield* session.requests)[1] ?? "", /banana.*cherry/s)
  }),

  check("an input admitted right after an interrupt gets a cycle of its own", function* ({ backend, start }) {
    const session = yield* start(say("one", Effect.never), say("two"))
    yield* session.send("apple")
    yield* session.seen("TextStarted")
    yield* backend.interrupt(session.id, { background: false })
    yield* session.turn("banana")
    const outcomes = only(yield* session.live, "CycleEnded").map((event) => event.outcome._tag)
    assert.deepEqual(outcomes, ["Interrupted", "Completed"])
  }),

  check(
    "a failure ends the cycle with a message, and the session goes on",
    function* ({ start }) {
      const session = yield* start({ _tag: "Failure" }, say("two"))
      yield* session.turn("apple")
      const { outcome } = yield* session.seen("CycleEnded")
      assert.ok(outcome._tag === "Failed" && outcome.failure.code !== "" && outcome.failure.message !== "")
      yield* session.turn("banana")
      assert.deepEqual(outline(yield* session.live).slice(-2), ["said two", "Completed"])
    },
    "failures",
  ),

  check("a removed session is gone, even one that was running", function* ({ backend, start }) {
    const session = yield* start(say("one", Effect.never))
    yield* session.send("apple")
    yield* session.seen("TextStarted")
    yield* backend.remove(session.id)
    yield* session.seen("SessionDeleted")
    yield* backend.remove(session.id)
    assert.equal(yield* refusal(session.snapshot()), "not-found")
    assert.equal(yield* refusal(session.send("banana")), "not-found")
  }),
]
