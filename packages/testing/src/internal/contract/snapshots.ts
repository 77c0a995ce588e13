/** A snapshot tells the same story as the stream. */
import assert from "node:assert/strict"
import { gate } from "../../ScriptedBackend.ts"
import { type Check, check, only, outline, say } from "./probe.ts"

export const snapshotChecks: ReadonlyArray<Check> = [
  check("a snapshot shows each input where it was delivered, under the live ids", function* ({ start }) {
    const session = yield* start(say("one"), say("two"))
    yield* session.turn("apple")
    yield* session.turn("banana")
    const live = yield* session.live
    const { events, ...state } = yield* session.snapshot()
    assert.deepEqual(outline(events), [
      "start",
      "admitted apple",
      "delivered",
      "said one",
      "Completed",
      "start",
      "admitted banana",
      "delivered",
      "said two",
      "Completed",
    ])
    assert.deepEqual(only(events, "TextStarted", "TextDelta"), [])
    assert.deepEqual(only(events, "TextEnded"), only(live, "TextEnded"))
    const inputs = (from: typeof live) => only(from, "InputAdmitted").map(({ inputId, content }) => [inputId, content])
    assert.deepEqual(inputs(events), inputs(live))
    assert.equal(state.running, false)
    assert.equal(state.started, (yield* session.seen("CycleStarted", 2)).at)
    assert.equal(state.ended, (yield* session.seen("CycleEnded", 2)).at)
    assert.equal(only(events, "CycleStarted").at(-1)?.at, state.started)
  }),

  check("a snapshot after a mark holds only the cycles that ended later", function* ({ start }) {
    const session = yield* start(say("one"), say("two"))
    yield* session.turn("apple")
    yield* session.turn("banana")
    const later = yield* session.snapshot((yield* session.seen("CycleEnded")).at)
    assert.deepEqual(outline(later.events), ["start", "admitted banana", "delivered", "said two", "Completed"])
    assert.deepEqual((yield* session.snapshot(later.ended)).events, [])
    assert.deepEqual((yield* session.snapshot(Infinity)).events, [])
  }),

  check("a snapshot of the last cycles is the end of the whole one", function* ({ start, backend }) {
    const session = yield* start(say("one"), say("two"), say("three"))
    for (const text of ["apple", "banana", "cherry"]) yield* session.turn(text)
    const whole = yield* session.snapshot()
    for (const lastCycles of [1, 2, 3, 4]) {
      const { events, omittedUntil } = yield* backend.snapshot(whole.session.id, { after: 0, lastCycles })
      const cut = whole.events.findIndex((event) => event._tag === "CycleEnded" && event.at === omittedUntil)
      assert.deepEqual(events, whole.events.slice(cut + 1))
      assert.equal(only(events, "CycleEnded").length >= Math.min(3, lastCycles), true)
      assert.equal(cut >= 0, omittedUntil !== undefined)
    }
  }),

  check("a snapshot of the present holds the running cycle, then the intake", function* ({ start }) {
    const held = gate()
    const session = yield* start(say("one"), say("two", held.wait), say("three"))
    yield* session.turn("apple")
    yield* session.send("banana")
    const { partId } = yield* session.seen("TextStarted", 2)
    yield* session.send("cherry")
    const { events, running, started } = yield* session.snapshot(Infinity)
    assert.deepEqual(outline(events), ["start", "admitted banana", "delivered", "admitted cherry"])
    assert.deepEqual(
      only(events, "TextStarted").map((event) => event.partId),
      [partId],
    )
    assert.equal(running, true)
    assert.equal(started, (yield* session.seen("CycleStarted", 2)).at)
    yield* held.open
    yield* session.rest
  }),
]
