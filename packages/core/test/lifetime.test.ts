import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { layer, open, settle } from "./host.ts"

const { failure, gate, tool, usage } = ScriptedBackend

describe("a command's lifetime", () => {
  it.effect("streams every cycle in one turn, across a gap of a day", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({
        name: "twice",
        execute: (run) => Effect.all([run.cycle("one"), Effect.sleep("1 day"), run.cycle("two")]),
      })
      yield* host.backend.reply(
        ["A", usage({ input: 1, output: 2 })],
        tool("shell", { permission: { action: "shell" } }),
      )
      yield* host.backend.reply(["B", usage({ input: 10, cacheRead: 5 })])
      const turn = yield* host.run("twice")
      yield* host.seen("CycleEnded")
      yield* TestClock.adjust("23 hours")
      expect(yield* host.session.state).toMatchObject({ _tag: "Running", kind: "command" })

      yield* TestClock.adjust("1 hour")
      const asked = yield* host.seen("PermissionAsked")
      expect((yield* host.session.state)._tag).toBe("Waiting")
      yield* host.port.answer(host.id, asked.requestId, { _tag: "Permission", decision: "once" })
      expect(yield* turn.result).toEqual({
        turnId: turn.turnId,
        outcome: { _tag: "Completed" },
        reply: "B",
        usage: { input: 11, output: 2, reasoning: 0, cacheRead: 5, cacheWrite: 0 },
      })
      expect(host.text()).toBe("AB")
      expect(host.all("TurnStarted")).toHaveLength(1)
      expect(host.updates.at(-1)?._tag).toBe("TurnEnded")
    }).pipe(Effect.provide(layer())),
  )

  for (const ending of ["returns", "throws"]) {
    it.effect(`drains the last cycle of an executor that ${ending} during it`, () =>
      Effect.gen(function* () {
        const host = yield* open()
        const held = gate()
        const end = ending === "returns" ? Effect.void : Effect.fail(new Error("Out of ideas"))
        yield* host.backend.command({ name: "go", execute: (run) => Effect.all([run.admit("go"), held.reached, end]) })
        yield* host.backend.reply(["first ", held.wait, "last"])
        const turn = yield* host.run("go")
        yield* held.reached
        yield* TestClock.adjust("1 hour")
        expect(host.all("TurnEnded")).toEqual([])
        yield* held.open
        const { outcome } = yield* turn.result
        expect(host.text()).toBe("first last")
        expect(outcome).toEqual(
          ending === "returns"
            ? { _tag: "Completed" }
            : { _tag: "Failed", failure: { code: "command", message: "Out of ideas" } },
        )
      }).pipe(Effect.provide(layer())),
    )
  }

  it.effect("waits for a stream that the executor's return has overtaken", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({ name: "template", execute: (run) => run.admit("expanded") })
      yield* host.backend.link.pause
      const turn = yield* host.run("template")
      yield* host.backend.called("barrier")
      yield* settle
      expect(host.all("TurnEnded")).toEqual([])
      yield* host.backend.link.resume
      yield* turn.result
      expect(host.text()).toBe("ok")
    }).pipe(Effect.provide(layer())),
  )

  it.effect("ends at once if it starts no cycle, and leaves a parked input where it is", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({ name: "note", execute: (run) => run.admit("parked", { wake: false }) })
      expect((yield* (yield* host.run("note")).result).outcome).toEqual({ _tag: "Completed" })
      yield* host.say("next")
      expect(yield* host.inputs).toEqual([["parked", "next"]])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("takes the latest cycle's outcome", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({ name: "twice", execute: (run) => Effect.all([run.cycle("one"), run.cycle("two")]) })
      yield* host.backend.reply(failure("quota", "No credit"), "recovered", "fine", failure("quota", "No credit"))
      expect((yield* (yield* host.run("twice")).result).outcome._tag).toBe("Completed")
      expect((yield* (yield* host.run("twice")).result).outcome).toMatchObject({ failure: { message: "No credit" } })
    }).pipe(Effect.provide(layer())),
  )

  it.effect("gives a host's executor the outcome of each cycle that it asks for", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const outcomes: Array<string> = []
      yield* host.commands.register({
        name: "loop",
        execute: Effect.fnUntraced(function* (invocation) {
          for (const text of ["one", "two"]) outcomes.push((yield* host.turns.cycle(invocation, text))._tag)
        }),
      })
      yield* host.backend.reply(failure("quota", "No credit"), "fine")
      expect((yield* (yield* host.run("loop")).result).outcome._tag).toBe("Completed")
      expect(outcomes).toEqual(["Failed", "Completed"])
      expect(yield* host.inputs).toHaveLength(2)
    }).pipe(Effect.provide(layer())),
  )

  it.effect("fails for a name that nobody has", () =>
    Effect.gen(function* () {
      const host = yield* open()
      expect((yield* (yield* host.run("nope")).result).outcome).toMatchObject({ failure: { code: "not-found" } })
    }).pipe(Effect.provide(layer())),
  )
})

describe("a prompt", () => {
  it.effect("needs one call to the backend", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const before = (yield* host.backend.calls).length
      expect(yield* host.say("hello")).toMatchObject({ turnId: "hello", outcome: { _tag: "Completed" } })
      expect((yield* host.backend.calls).slice(before).map(({ method }) => method)).toEqual(["admit"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("fails if the backend refuses it, and the next one works", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.fail("admit", { message: "No such model" })
      expect((yield* host.say("one")).outcome).toMatchObject({ failure: { message: "No such model" } })
      expect((yield* host.say("one")).outcome._tag).toBe("Completed")
    }).pipe(Effect.provide(layer())),
  )

  it.effect("succeeds if only the replies to its admission were lost", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.fail("admit", { when: "after", times: Infinity })
      const turn = yield* host.session.submit({ content: "hello" })
      yield* TestClock.adjust("2 seconds")
      expect((yield* turn.result).outcome._tag).toBe("Completed")
      expect(yield* host.inputs).toEqual([["hello"]])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("is not held open by background work, whose report is a turn of its own", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const work = yield* host.backend.background(host.id)
      yield* host.say("hello")
      yield* work.finish("done")
      expect(yield* host.seen("TurnEnded", 2)).toMatchObject({ kind: "wake", outcome: { _tag: "Completed" } })
      expect(host.text()).toBe("okok")
    }).pipe(Effect.provide(layer())),
  )
})

describe("opening a session", () => {
  it.effect("waits for the first update alone, so a consumer may hold up the others until it has the session", () =>
    Effect.gen(function* () {
      const gone = yield* open()
      yield* gone.backend.reply(["working", gate().wait])
      yield* gone.session.submit({ content: "work" })
      yield* Effect.andThen(gone.seen("TextDelta"), gone.disconnect)
      const onUpdate = ({ _tag }: { _tag: string }) => (_tag === "Replayed" ? Effect.void : Effect.never)
      const host = yield* open({ sessionId: gone.id, onUpdate })
      expect(host.updates.map(({ _tag }) => _tag)).toEqual(["Replayed"])
    }).pipe(Effect.provide(layer())),
  )
})

describe("limits", () => {
  it.effect("bound the size of all waiting messages together, but never refuse one that is alone", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const { submit, steer, queue } = host.session
      expect((yield* host.say("x".repeat(20))).outcome._tag).toBe("Completed")
      yield* host.backend.reply(gate().wait)
      yield* Effect.andThen(submit({ content: "123" }), host.seen("InputDelivered", 2))
      yield* Effect.andThen(submit({ messageId: "q", content: "456" }), steer({ messageId: "s", content: "789" }))
      const tooMuch: Array<Effect.Effect<unknown, { reason: string }>> = [
        submit({ content: "ab" }),
        steer({ content: "ab" }),
        queue.edit("q", { content: "456ab" }),
      ]
      for (const call of tooMuch) expect((yield* Effect.flip(call)).reason).toBe("queue-full")
      yield* Effect.andThen(queue.edit("q", { content: "456a" }), steer({ messageId: "s", content: "789" }))
      yield* Effect.andThen(queue.cancel("q"), submit({ content: "abcd" }))
    }).pipe(Effect.provide(layer({}, { queueSize: 10 }))),
  )

  it.effect("refuse a large message, a long queue and too many sessions at once", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const reason = <A>(effect: Effect.Effect<A, { reason: string }, any>) =>
        Effect.map(Effect.flip(effect), (e) => e.reason)
      yield* host.backend.reply(gate().wait)
      expect(yield* reason(host.session.submit({ content: "x".repeat(11) }))).toBe("too-large")
      for (const content of ["running", "one", "two"]) yield* host.session.submit({ content })
      expect(yield* reason(host.session.submit({ content: "three" }))).toBe("queue-full")
      yield* host.seen("InputDelivered")
      for (const content of ["one", "two"]) yield* host.session.steer({ content })
      expect(yield* reason(host.session.steer({ content: "three" }))).toBe("queue-full")
      expect(yield* reason(open())).toBe("too-many-sessions")
      yield* host.disconnect
      expect(yield* reason(host.session.submit({ content: "late" }))).toBe("closed")
      expect(yield* reason(open({ sessionId: "missing" }))).toBe("not-found")
      yield* open()
    }).pipe(Effect.provide(layer({}, { promptSize: 10, queueLength: 2, sessions: 1 }))),
  )
})
