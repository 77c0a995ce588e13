import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { layer, open, settle, start } from "./host.ts"

const { gate, tool } = ScriptedBackend

/** A session whose first turn is inside a slow tool call. */
const working = Effect.gen(function* () {
  const host = yield* open()
  const held = gate()
  yield* host.backend.reply(tool("shell", { wait: held.wait }))
  const turn = yield* host.session.submit({ messageId: "first", content: "first" })
  yield* host.seen("ToolCalled")
  return { ...host, held, turn }
})

describe("a steer", () => {
  it.effect("is not taken for an earlier run of the command that it joins", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.commands.register({ name: "go", execute: (invocation) => host.turns.cycle(invocation, "own") })
      yield* host.backend.delay("snapshot", "1 second")
      const turn = yield* host.run("go", "id")
      const steer = yield* start(host.session.steer({ content: "steer" }))
      yield* Effect.all([settle, TestClock.adjust("1 second"), Fiber.join(steer), turn.result])
      expect((yield* host.inputs).flat().toSorted()).toEqual(["own", "steer"])
    }).pipe(Effect.scoped, Effect.provide(layer())),
  )

  it.effect("joins the turn at its next step, in order, even if the first is slow to be accepted", () =>
    Effect.gen(function* () {
      const host = yield* working
      yield* host.backend.delay("admit", "1 second")
      const steers = [
        yield* start(host.session.steer({ content: "a" })),
        yield* start(host.session.steer({ content: "b" })),
      ]
      yield* TestClock.adjust("1 second")
      expect(yield* Fiber.joinAll(steers)).toEqual(steers.map(() => ({ _tag: "Injected", turnId: "first" })))
      yield* host.held.open
      yield* host.turn.result
      expect(yield* host.inputs).toEqual([["first"], ["a", "b"]])
      expect([host.all("CycleEnded").length, host.all("TurnEnded").length, yield* host.calls("interrupt")]).toEqual([
        1,
        1,
        [],
      ])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("joins a command in its idle gap", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({
        name: "nap",
        execute: (run) => Effect.all([run.cycle("one"), Effect.sleep("1 hour")]),
      })
      const turn = yield* host.run("nap")
      yield* host.seen("CycleEnded")
      expect(yield* host.session.steer({ content: "in the gap" })).toEqual({ _tag: "Injected", turnId: turn.turnId })
      yield* TestClock.adjust("1 hour")
      yield* turn.result
      expect(yield* host.inputs).toEqual([["one"], ["in the gap"]])
      expect(host.all("TurnStarted")).toHaveLength(1)
    }).pipe(Effect.provide(layer())),
  )

  it.effect("that misses its cycle keeps the turn open for the next one", () =>
    Effect.gen(function* () {
      const host = yield* working
      const admit = yield* host.backend.hold("admit")
      yield* start(host.session.steer({ content: "late" }))
      yield* host.held.open
      yield* host.seen("CycleEnded")
      yield* settle
      expect(host.all("TurnEnded")).toEqual([])
      yield* admit.open
      yield* host.turn.result
      expect([host.all("CycleEnded").length, host.all("TurnStarted").length, host.text()]).toEqual([2, 1, "okok"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("is not sent when there is no turn", () =>
    Effect.gen(function* () {
      const host = yield* open()
      expect(yield* host.session.steer({ content: "hello" })).toEqual({ _tag: "NoTurn" })
      expect(yield* host.calls("admit")).toEqual([])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("that the backend refuses fails alone, and can be sent again", () =>
    Effect.gen(function* () {
      const host = yield* working
      yield* host.backend.fail("admit")
      yield* Effect.flip(host.session.steer({ messageId: "s", content: "steer" }))
      yield* host.session.steer({ messageId: "s", content: "steer" })
      yield* host.held.open
      expect((yield* host.turn.result).outcome._tag).toBe("Completed")
      expect(yield* host.inputs).toEqual([["first"], ["steer"]])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("that a stop leaves in the intake is withdrawn", () =>
    Effect.gen(function* () {
      const host = yield* working
      yield* host.session.steer({ content: "stranded" })
      yield* host.session.stop("cancel")
      yield* host.say("next")
      expect(yield* host.inputs).toEqual([["first"], ["next"]])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("that cannot be withdrawn blocks prompts until it can", () =>
    Effect.gen(function* () {
      const host = yield* working
      yield* host.session.steer({ content: "stranded" })
      yield* host.backend.fail("withdraw", { times: Infinity })
      yield* host.session.stop("cancel")
      expect((yield* host.say("blocked")).outcome).toMatchObject({
        failure: { message: expect.stringContaining("Nothing was sent") },
      })
      yield* host.backend.heal
      yield* host.say("next")
      expect(yield* host.inputs).toEqual([["first"], ["next"]])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("that another client's interrupt strands is withdrawn", () =>
    Effect.gen(function* () {
      const host = yield* working
      yield* host.session.steer({ content: "stranded" })
      yield* host.port.interrupt(host.id, { background: false })
      expect((yield* host.turn.result).outcome).toEqual({ _tag: "Interrupted", reason: "user" })
      yield* host.say("next")
      expect(yield* host.inputs).toEqual([["first"], ["next"]])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("that is stranded is withdrawn before its turn ends, so that no wake can read it", () =>
    Effect.gen(function* () {
      const host = yield* working
      yield* host.session.steer({ content: "stranded" })
      const withdraw = yield* host.backend.hold("withdraw")
      yield* Effect.all([host.port.interrupt(host.id, { background: false }), withdraw.reached, settle])
      expect(host.all("TurnEnded")).toEqual([])
      yield* Effect.all([withdraw.open, host.turn.result, host.backend.wake(host.id, "report")])
      expect((yield* host.backend.requested(2)).inputs).toEqual(["report"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("is not sent into a wake that runs during a cut", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.reply(gate().wait)
      const during = Effect.andThen(
        Effect.all([host.backend.wake(host.id, "report"), host.seen("TurnStarted")]),
        host.session.steer({ content: "steer" }),
      )
      expect(yield* host.history.withCanRedo(host.id, () => during)).toEqual({ _tag: "NoTurn" })
      expect(yield* host.calls("admit")).toEqual([])
    }).pipe(Effect.provide(layer())),
  )

  for (const stoppedBy of ["another client", "the next host"]) {
    it.effect(`left by a host that is gone does not leak after a stop by ${stoppedBy}`, () =>
      Effect.gen(function* () {
        const gone = yield* working
        yield* gone.session.steer({ content: "stranded" })
        yield* gone.disconnect
        if (stoppedBy === "another client") {
          yield* Effect.andThen(gone.port.interrupt(gone.id, { background: false }), gone.port.barrier(gone.id))
        }
        const host = yield* open({ sessionId: gone.id })
        if (stoppedBy === "the next host") yield* host.session.stop("cancel")
        yield* host.say("next")
        expect(yield* host.inputs).toEqual([["first"], ["next"]])
      }).pipe(Effect.provide(layer())),
    )
  }
})

describe("a steer from a host that is gone", () => {
  it.effect("does not leak if another client stops its cycle after the next host has opened the session", () =>
    Effect.gen(function* () {
      const gone = yield* working
      yield* Effect.andThen(gone.session.steer({ content: "stranded" }), gone.disconnect)
      const host = yield* open({ sessionId: gone.id })
      yield* Effect.andThen(host.port.interrupt(host.id, { background: false }), host.seen("TurnEnded"))
      yield* host.say("next")
      expect(yield* host.inputs).toEqual([["first"], ["next"]])
    }).pipe(Effect.provide(layer())),
  )
})

describe("a retry", () => {
  it.effect("of a command does not run it again after a restart", () =>
    Effect.gen(function* () {
      const first = yield* open()
      yield* first.backend.command({ name: "once", execute: (run) => run.cycle("work") })
      yield* (yield* first.run("once", "id")).result
      yield* first.disconnect
      const second = yield* open({ sessionId: first.id })
      expect((yield* (yield* second.run("once", "id")).result).outcome._tag).toBe("Completed")
      expect(yield* second.inputs).toEqual([["work"]])
    }).pipe(Effect.provide(layer())),
  )

  it.effect.each(["wake:1", "at:1"])("cannot be confused with the library's own turn %s", (messageId) =>
    Effect.gen(function* () {
      const host = yield* open()
      expect(yield* Effect.flip(host.say(messageId))).toMatchObject({ reason: "reserved-id" })
    }).pipe(Effect.provide(layer())),
  )

  it.effect("of a prompt or steer adds nothing, during the turn or after it", () =>
    Effect.gen(function* () {
      const host = yield* working
      const steer = host.session.steer({ messageId: "s", content: "steer" })
      const again = yield* start(host.say("first"))
      yield* Effect.all([steer, steer])
      yield* host.held.open
      const result = yield* host.turn.result
      expect([yield* Fiber.join(again), yield* host.say("first")]).toEqual([result, result])
      expect(yield* steer).toEqual({ _tag: "Injected", turnId: "first" })
      expect([(yield* host.calls("admit")).length, host.all("TurnStarted").length]).toEqual([2, 1])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("after a restart lands on the same input, and the same id in another session does not", () =>
    Effect.gen(function* () {
      const first = yield* open()
      yield* first.say("hello")
      yield* first.disconnect
      const host = yield* open({ sessionId: first.id })
      expect((yield* host.say("hello")).outcome._tag).toBe("Completed")
      expect(yield* host.history.turns(host.id)).toHaveLength(1)
      expect(yield* host.inputs).toHaveLength(1)
      yield* (yield* open()).say("hello")
      expect(yield* host.inputs).toHaveLength(2)
    }).pipe(Effect.provide(layer())),
  )
})

describe("the queue", () => {
  it.effect("can be listed, edited, reordered and cancelled, and each prompt runs as its own turn", () =>
    Effect.gen(function* () {
      const host = yield* working
      const { queue } = host.session
      const [a, b, c] = yield* Effect.forEach(["a", "b", "c"], (id) =>
        host.session.submit({ messageId: id, content: id }),
      )
      yield* queue.cancel("b")
      yield* queue.edit("a", { content: "edited" })
      yield* queue.move("c", 0)
      expect((yield* queue.list).map(({ request }) => request.content)).toEqual(["c", "edited"])
      expect((yield* b!.result).outcome).toEqual({ _tag: "Stopped", intent: "request-cancel" })
      expect((yield* Effect.flip(queue.cancel("first"))).reason).toBe("not-queued")
      expect(yield* host.calls("admit")).toHaveLength(1)

      yield* host.held.open
      yield* Effect.all([a!.result, c!.result])
      expect(yield* host.inputs).toEqual([["first"], [], ["c"], ["edited"]])
      expect([host.all("TurnEnded").map(({ turnId }) => turnId), host.hooks]).toEqual([["first", "c", "a"], []])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("is answered by a cancel, which spares what comes after it", () =>
    Effect.gen(function* () {
      const host = yield* working
      const before = yield* host.session.submit({ content: "before" })
      yield* start(host.session.stop("cancel"))
      const after = yield* host.session.submit({ content: "after" })
      expect([(yield* before.result).outcome._tag, (yield* after.result).outcome._tag]).toEqual([
        "Stopped",
        "Completed",
      ])
      expect(yield* host.inputs).toEqual([["first"], ["after"]])
    }).pipe(Effect.provide(layer())),
  )
})
