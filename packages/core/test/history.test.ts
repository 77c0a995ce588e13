import { Content, type History } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { layer, open, settle, start } from "./host.ts"

const { gate } = ScriptedBackend
const ids = (entries: ReadonlyArray<History.Entry>) => entries.map(({ turnId }) => turnId)

/** A session with the turns A, B and C. */
const abc = Effect.gen(function* () {
  const host = yield* open()
  for (const text of ["A", "B", "C"]) yield* host.say(text)
  /** All that the model knew of the user's words at its latest step. */
  const known = Effect.map(host.backend.requests, (requests) =>
    requests.at(-1)!.history.flatMap((message) => (message._tag === "Input" ? [Content.textOf(message.content)] : [])),
  )
  const refusals = Effect.all([
    Effect.flip(host.history.fork(host.id)),
    Effect.flip(host.history.rollback(host.id, { last: 1 })),
  ]).pipe(Effect.map((errors) => errors.map(({ reason }) => reason)))
  return { ...host, known, refusals }
})

describe("turn boundaries", () => {
  it.effect("make one turn of a command with its steers, skip wakes, and survive a restart and a fork", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({
        name: "twice",
        execute: (run) => Effect.all([run.cycle("one"), Effect.sleep("1 minute"), run.cycle("two")]),
      })
      const command = yield* host.run("twice", "command")
      yield* host.seen("CycleEnded")
      yield* host.session.steer({ content: "steer" })
      yield* TestClock.adjust("1 minute")
      yield* command.result
      const held = gate()
      yield* host.backend.reply(held.wait)
      yield* host.backend.wake(host.id, "report")
      const wake = yield* host.seen("TurnStarted", 2)
      yield* host.session.steer({ content: "into the wake" })
      yield* held.open
      yield* host.say("last")
      expect(ids(yield* host.history.turns(host.id))).toEqual(["command", "last"])
      expect((yield* Effect.flip(host.history.rollback(host.id, { before: wake.turnId }))).reason).toBe("unknown-turn")

      const live = host.all("Boundary")
      yield* host.disconnect
      const [replayed] = (yield* open({ sessionId: host.id, history: true })).all("Replayed")
      expect(replayed?.updates.filter(({ _tag }) => _tag === "Boundary")).toEqual(live)
      const forked = yield* host.history.turns((yield* host.history.fork(host.id)).id)
      expect(ids(forked)).toEqual(["command", "last"])
      expect(forked[0]?.inputId).not.toBe(live[0]?.inputId)
    }).pipe(Effect.provide(layer())),
  )

  it.effect("refuse a cut at a turn that is unknown or gone", () =>
    Effect.gen(function* () {
      const { history, id, calls } = yield* abc
      yield* history.rollback(id, { before: "C" })
      expect((yield* Effect.flip(history.fork(id, { at: { after: "C" } }))).reason).toBe("unknown-turn")
      for (const last of [3, -1, 0.5])
        expect((yield* Effect.flip(history.rollback(id, { last }))).reason).toBe("too-few-turns")
      expect(yield* calls("stage", "fork")).toEqual(["stage"])
    }).pipe(Effect.provide(layer())),
  )
})

describe("a fork", () => {
  it.effect("knows nothing later than its turn, gets the target's directory and rules, and leaves the source", () =>
    Effect.gen(function* () {
      const host = yield* abc
      const permissions = [{ action: "shell", resource: "*", effect: "deny" }] as const
      const fork = yield* host.history.fork(host.id, { at: { after: "A" }, directory: "/other", permissions })
      expect(fork.directory).toBe("/other")
      expect((yield* host.backend.called("fork")).args.at(-1)).toMatchObject({ permissions })
      yield* (yield* open({ sessionId: fork.id })).say("D")
      expect(yield* host.known).toEqual(["A", "D"])
      yield* host.say("E")
      expect(yield* host.known).toEqual(["A", "B", "C", "E"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("of a subagent's session is refused", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.emit({ _tag: "ChildStarted", sessionId: host.id, childId: "child" })
      yield* host.backend.emit({ _tag: "CycleEnded", sessionId: "child", at: 1, outcome: { _tag: "Completed" } })
      expect(yield* Effect.flip(host.history.fork("child"))).toMatchObject({ _tag: "NoSuchCut", reason: "subagent" })
    }).pipe(Effect.provide(layer())),
  )
})

describe("a rollback", () => {
  for (const loaded of [true, false]) {
    it.effect(`of a session that is ${loaded ? "open" : "not open"} lists the kept turns and leaves files alone`, () =>
      Effect.gen(function* () {
        const host = yield* abc
        if (!loaded) yield* host.disconnect
        const { kept, removed } = yield* host.history.rollback(host.id, { last: 2 })
        expect([ids(kept), ids(removed)]).toEqual([["A"], ["B", "C"]])
        expect((yield* host.backend.called("stage")).args.at(-1)).toMatchObject({ files: false })
        yield* (loaded ? host : yield* open({ sessionId: host.id })).say("B")
        expect(yield* host.known).toEqual(["A", "B"])
        yield* host.history.rollback(host.id, { last: 1 }, { restoreFiles: true })
        expect((yield* host.backend.called("stage", 2)).args.at(-1)).toMatchObject({ files: true })
      }).pipe(Effect.provide(layer())),
    )
  }

  it.effect("succeeds if only the reply to its commit was lost", () =>
    Effect.gen(function* () {
      const host = yield* abc
      yield* host.backend.fail("commit", { when: "after" })
      expect(ids((yield* host.history.rollback(host.id, { last: 1 })).removed)).toEqual(["C"])
    }).pipe(Effect.provide(layer())),
  )

  for (const fault of ["stage fails", "commit fails", "stage hangs", "commit hangs", "caller leaves"]) {
    it.effect(`is cleared if its ${fault}, and the clear is no wake`, () =>
      Effect.gen(function* () {
        const host = yield* abc
        if (fault === "stage fails") yield* host.backend.fail("stage", { when: "after" })
        else if (fault === "commit fails") yield* host.backend.fail("commit")
        else if (fault === "stage hangs") yield* host.backend.hold("stage", { when: "after" })
        else yield* host.backend.hold("commit")
        const rollback = yield* start(host.history.rollback(host.id, { before: "B" }))
        yield* settle
        yield* fault === "caller leaves" ? Fiber.interrupt(rollback) : TestClock.adjust("30 seconds")
        expect((yield* Fiber.await(rollback))._tag).toBe("Failure")
        expect((yield* host.port.snapshot(host.id, { after: 0 })).staged).toBe(false)
        yield* host.say("D")
        expect(yield* host.known).toEqual(["A", "B", "C", "D"])
        expect(host.all("TurnStarted")).toHaveLength(4)
      }).pipe(Effect.provide(layer())),
    )
  }

  for (const restart of [false, true]) {
    it.effect(`that cannot be cleared blocks prompts until it can${restart ? ", also after a restart" : ""}`, () =>
      Effect.gen(function* () {
        const first = yield* abc
        yield* first.backend.fail("commit")
        yield* first.backend.fail("clear", { times: Infinity })
        yield* Effect.flip(first.history.rollback(first.id, { before: "B" }))
        if (restart) yield* first.disconnect
        const host = restart ? yield* open({ sessionId: first.id }) : first
        expect((yield* host.say("blocked")).outcome._tag).toBe("Failed")
        yield* host.backend.heal
        yield* host.say("D")
        expect(yield* first.known).toEqual(["A", "B", "C", "D"])
      }).pipe(Effect.provide(layer())),
    )
  }
})

describe("the gate", () => {
  it.effect("makes a prompt, and an opening, wait for a rollback", () =>
    Effect.gen(function* () {
      const host = yield* abc
      const stage = yield* host.backend.hold("stage")
      yield* start(host.history.rollback(host.id, { before: "C" }))
      const prompt = yield* start(host.say("D"))
      yield* settle
      expect(yield* host.calls("admit")).toHaveLength(3)
      yield* stage.open
      yield* Fiber.join(prompt)
      expect(yield* host.known).toEqual(["A", "B", "D"])

      yield* host.disconnect
      const commit = yield* host.backend.hold("commit")
      yield* start(host.history.rollback(host.id, { before: "B" }))
      const opening = yield* start(open({ sessionId: host.id, history: true }))
      yield* Effect.andThen(settle, commit.open)
      const [replayed] = (yield* Fiber.join(opening)).all("Replayed")
      expect(replayed?.updates.filter(({ _tag }) => _tag === "Boundary")).toHaveLength(1)
    }).pipe(Effect.provide(layer())),
  )

  it.effect("refuses a cut in a command's idle gap", () =>
    Effect.gen(function* () {
      const host = yield* abc
      yield* host.backend.command({ name: "nap", execute: () => Effect.sleep("1 hour") })
      yield* host.run("nap")
      expect(yield* host.refusals).toEqual(["turn", "turn"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("refuses a cut during a wake, and asks the backend about a session that is not open", () =>
    Effect.gen(function* () {
      const host = yield* abc
      yield* host.backend.reply(gate().wait)
      yield* host.backend.wake(host.id, "report")
      yield* host.seen("TurnStarted", 4)
      expect(yield* host.refusals).toEqual(["wake", "wake"])
      yield* host.disconnect
      expect(yield* host.refusals).toEqual(["foreign-run", "foreign-run"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("asks the backend after a stop that timed out", () =>
    Effect.gen(function* () {
      const host = yield* abc
      yield* host.backend.reply(gate().wait)
      yield* host.backend.fail("interrupt", { times: Infinity })
      const turn = yield* host.session.submit({ content: "D" })
      yield* host.seen("InputDelivered", 4)
      yield* turn.cancel
      yield* TestClock.adjust("5 seconds")
      yield* turn.result
      expect(yield* host.refusals).toEqual(["foreign-run", "foreign-run"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("refuses a rollback, but not a fork, while background work is pending", () =>
    Effect.gen(function* () {
      const host = yield* abc
      yield* host.backend.background(host.id)
      expect((yield* Effect.flip(host.history.rollback(host.id, { last: 1 }))).reason).toBe("background")
      expect((yield* host.history.fork(host.id)).id).not.toBe(host.id)
    }).pipe(Effect.provide(layer())),
  )
})
