import { readFileSync } from "node:fs"
import { Backend } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { KeyValueStore } from "effect/persistence"
import { TestClock } from "effect/testing"
import { settle, start } from "./host.ts"
import { modelInputs, newSession, type Options, startHost } from "./process.ts"

const { gate } = ScriptedBackend
const completed = { _tag: "Completed" }
const cancelled = { _tag: "Stopped", intent: "cancel" }
const cutOff = { _tag: "Failed", failure: { code: "cut-off" } }
const scripted = Effect.provide(ScriptedBackend.layer())
const diskFull = new KeyValueStore.KeyValueStoreError({ method: "set", message: "The disk is full." })

type Host = Effect.Success<ReturnType<typeof startHost>>

const setUp = Effect.fnUntraced(function* (options?: Options) {
  const [id, host] = [yield* newSession, yield* startHost(options)]
  return { backend: yield* ScriptedBackend.ScriptedBackend, id, host, session: yield* host.attach(id) }
})

/** `/steps` runs two cycles and an hour later a third, and notes their outcomes. */
const registerSteps = (host: Host, options: { resumable?: boolean; outcomes?: Array<string> } = {}) =>
  host.register({
    name: "steps",
    resumable: options.resumable,
    execute: Effect.fnUntraced(function* (invocation) {
      for (const step of ["one", "two", "three"]) {
        if (step === "three") yield* Effect.sleep("1 hour")
        const outcome = yield* host.turns.cycle(invocation, step, step === "two" ? { key: "second" } : undefined)
        options.outcomes?.push(outcome._tag)
      }
    }),
  })

describe("after a restart on the same store", () => {
  it.effect("the queue runs once, as it was edited, behind the turn that the backend went on with", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp()
      const held = gate()
      yield* backend.reply(held.wait)
      yield* Effect.forEach(["running", "a", "b", "c"], session.send)
      yield* Effect.all([
        held.reached,
        session.queue.edit("a", { content: "A" }),
        session.queue.move("c", 0),
        session.queue.cancel("b"),
      ])

      const next = yield* startHost({ disk: yield* host.crash })
      const again = yield* next.attach(id)
      const retry = yield* again.send("a")
      yield* held.open
      expect((yield* retry.result).outcome).toEqual(completed)
      expect((yield* again.say("running")).outcome).toEqual(completed)
      yield* (yield* startHost({ disk: yield* next.crash })).attach(id)
      yield* settle
      expect(yield* modelInputs).toEqual(["running", "c", "A"])
    }).pipe(scripted),
  )

  for (const when of ["before", "after"] as const) {
    it.effect(`a prompt runs once if the host died just ${when} the backend took it`, () =>
      Effect.gen(function* () {
        const { backend, id, host, session } = yield* setUp()
        const admit = yield* backend.hold("admit", { when })
        yield* Effect.all([backend.link.pause, session.send("only"), admit.reached, settle])
        const next = yield* startHost({ disk: yield* host.crash })
        yield* backend.link.resume
        expect((yield* (yield* next.attach(id)).say("only")).outcome).toEqual(completed)
        expect(yield* modelInputs).toEqual(["only"])
      }).pipe(scripted),
    )
  }

  it.effect("a command that was cut off is reported as such, live, in the history and to a retry", () =>
    Effect.gen(function* () {
      const { id, host, session } = yield* setUp()
      yield* registerSteps(host)
      yield* Effect.all([session.run("steps", "now"), session.send("next"), session.seen("CycleEnded", 2)])

      expect(yield* host.history.turns(id)).toMatchObject([{ turnId: "steps", outcome: undefined }])

      const next = yield* startHost({ disk: yield* host.crash })
      expect(yield* next.history.turns(id)).toMatchObject([{ outcome: cutOff }])
      yield* registerSteps(next)
      const again = yield* next.attach(id)
      expect((yield* again.seen("Remark")).text).toMatch(/^“\/steps now” was cut off/)
      expect((yield* (yield* again.run("steps")).result).outcome).toMatchObject(cutOff)
      yield* again.seen("TurnEnded")
      expect(yield* next.history.turns(id)).toMatchObject([
        { content: [{ text: "/steps now" }], command: { name: "steps", text: "now" }, outcome: cutOff },
        { content: [{ text: "next" }], outcome: completed },
      ])
      const [replayed] = (yield* next.attach(id, { history: true })).updates
      const marks =
        replayed?._tag === "Replayed" ? replayed.updates.filter(({ _tag }) => /Boundary|Remark/.test(_tag)) : []
      expect(marks.map(({ _tag }) => _tag)).toEqual(["Boundary", "Remark", "Boundary"])
      expect(yield* modelInputs).toEqual(["one", "two", "next"])
    }).pipe(scripted),
  )

  it.effect("a resumable command goes on ahead of the queue, and its finished cycles call no model", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp()
      yield* registerSteps(host, { resumable: true })
      yield* backend.reply("ok", ScriptedBackend.failure("quota", "No credit"))
      yield* Effect.all([session.run("steps"), session.send("next")])
      yield* session.seen("CycleEnded", 2)

      const outcomes: Array<string> = []
      const next = yield* startHost({ disk: yield* host.crash })
      yield* registerSteps(next, { resumable: true, outcomes })
      const again = yield* next.attach(id)
      yield* settle
      expect([outcomes, yield* modelInputs]).toEqual([
        ["Completed", "Failed"],
        ["one", "two"],
      ])
      yield* Effect.all([TestClock.adjust("1 hour"), again.seen("TurnEnded", 2)])
      expect(yield* modelInputs).toEqual(["one", "two", "three", "next"])
      expect(yield* again.seen("Boundary")).toMatchObject({ turnId: "next" })
      expect(yield* next.history.turns(id)).toMatchObject([{ turnId: "steps", outcome: completed }, { turnId: "next" }])
    }).pipe(scripted),
  )

  it.effect("a resumable command is resumed after a clean shutdown too, but not after Cancel, nor if it is gone", () =>
    Effect.gen(function* () {
      for (const end of ["shutdown", "cancel", "gone"]) {
        const { id, host, session } = yield* setUp()
        yield* registerSteps(host, { resumable: true })
        yield* Effect.all([session.run("steps"), session.seen("CycleEnded", 2)])
        if (end === "cancel") yield* session.stop("cancel")
        yield* host.shutDown
        const next = yield* startHost({ disk: host.disk })
        const outcomes: Array<string> = []
        if (end !== "gone") yield* registerSteps(next, { resumable: true, outcomes })
        const again = yield* next.attach(id)
        yield* settle
        expect([(yield* again.state)._tag, outcomes]).toEqual(
          end === "shutdown" ? ["Running", ["Completed", "Completed"]] : ["Idle", []],
        )
        if (end !== "shutdown")
          expect(yield* next.history.turns(id)).toMatchObject([{ outcome: end === "gone" ? cutOff : cancelled }])
      }
    }).pipe(scripted),
  )

  it.effect("a resumable command that is cancelled while it waits for its own last cycle is recorded as stopped", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp()
      const held = gate()
      yield* Effect.all([registerSteps(host, { resumable: true }), backend.reply(held.wait)])
      yield* Effect.all([session.run("steps"), held.reached, session.seen("Boundary")])
      const next = yield* startHost({ disk: yield* host.crash })
      yield* registerSteps(next, { resumable: true })
      yield* (yield* next.attach(id)).stop("cancel")
      expect(yield* next.history.turns(id)).toMatchObject([{ turnId: "steps", outcome: cancelled }])
    }).pipe(scripted),
  )

  it.effect("a resumable command that is taken out of the queue takes its own last cycle with it", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp()
      const held = gate()
      yield* Effect.all([registerSteps(host, { resumable: true }), backend.reply(held.wait)])
      yield* Effect.all([session.run("steps"), held.reached, session.seen("Boundary")])
      const next = yield* startHost({ disk: yield* host.crash })
      yield* registerSteps(next, { resumable: true })
      yield* Effect.all([(yield* next.attach(id)).queue.cancel("steps"), settle, held.open])
      expect((yield* backend.emitted("CycleEnded")).outcome._tag).toBe("Interrupted")
    }).pipe(scripted),
  )

  it.effect("a command that was still looking for an earlier run of itself is run, unless it was stopped", () =>
    Effect.gen(function* () {
      for (const isStopped of [false, true]) {
        const { backend, id, host, session } = yield* setUp()
        const [read, announced] = [yield* backend.hold("snapshot"), isStopped && (yield* backend.hold("interrupt"))]
        yield* Effect.all([registerSteps(host), session.run("steps"), read.reached])
        if (announced) yield* Effect.all([start(session.stop("cancel")), announced.reached, settle])
        const disk = new Map(host.disk)
        yield* Effect.all([read.open, announced ? announced.open : Effect.void, host.crash])
        const next = yield* startHost({ disk })
        yield* registerSteps(next)
        const again = yield* next.attach(id)
        yield* settle
        expect((yield* again.state)._tag).toBe(isStopped ? "Idle" : "Running")
      }
    }).pipe(scripted),
  )

  it.effect("a stop is repeated though the host never saw the backend read the stopped prompt", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp()
      const held = gate()
      yield* Effect.all([backend.reply(held.wait), backend.link.pause])
      yield* Effect.all([session.send("work"), held.reached, backend.fail("interrupt", { times: Infinity })])
      yield* Effect.all([start(session.stop("cancel")), TestClock.adjust("6 seconds")])
      const next = yield* startHost({ disk: yield* host.crash })
      yield* Effect.all([backend.heal, backend.link.resume, next.attach(id), settle, held.open])
      expect((yield* backend.emitted("CycleEnded")).outcome._tag).toBe("Interrupted")
    }).pipe(scripted),
  )

  it.effect.each([false, true])(
    "a stop of background work is repeated, unless others have prompted since: %s",
    (hasPrompted) =>
      Effect.gen(function* () {
        const { backend, id, host, session } = yield* setUp()
        const work = (yield* Backend.BackendHistory).activity(id)
        yield* session.say("work")
        yield* Effect.all([backend.background(id), backend.fail("interrupt", { times: Infinity })])
        yield* Effect.all([start(session.stop("cancel", { background: true })), TestClock.adjust("6 seconds")])
        const disk = yield* host.crash
        yield* backend.heal
        if (hasPrompted) yield* (yield* (yield* startHost()).attach(id)).say("theirs")
        expect((yield* work).background).toBe(true)
        const again = yield* (yield* startHost({ disk })).attach(id)
        expect((yield* again.say("next")).outcome).toEqual(completed)
        expect((yield* work).background).toBe(hasPrompted)
      }).pipe(scripted),
  )

  it.effect("a stop that the backend never confirmed is repeated", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp()
      const held = gate()
      yield* backend.reply(held.wait)
      yield* Effect.all([session.send("work"), held.reached, backend.fail("interrupt", { times: Infinity })])
      yield* Effect.all([start(session.stop("cancel")), TestClock.adjust("6 seconds")])
      const next = yield* startHost({ disk: yield* host.crash })
      yield* Effect.all([backend.heal, next.attach(id)])
      expect((yield* backend.emitted("CycleEnded")).outcome._tag).toBe("Interrupted")
    }).pipe(scripted),
  )
})

describe("a message that is sent again after the session was opened anew", () => {
  it.effect("gives its true outcome, from the journal or else from the history", () =>
    Effect.gen(function* () {
      const { backend, id, host, session } = yield* setUp()
      const [prompt, command] = [gate(), gate()]
      yield* registerSteps(host)
      yield* backend.reply(prompt.wait, command.wait)
      yield* Effect.all([session.send("work"), prompt.reached, session.stop("cancel")])
      yield* Effect.all([session.run("steps"), command.reached, session.stop("cancel"), session.detach])

      const forgetful = yield* startHost()
      yield* registerSteps(forgetful)
      for (const [each, outcome] of [
        [host, cancelled],
        [forgetful, { _tag: "Interrupted", reason: "user" }],
      ] as const) {
        const again = yield* each.attach(id)
        expect([(yield* again.say("work")).outcome, (yield* (yield* again.run("steps")).result).outcome]).toEqual([
          outcome,
          outcome,
        ])
        yield* again.detach
      }
      expect(yield* modelInputs).toEqual(["work", "one"])
    }).pipe(scripted),
  )

  it.effect("knows of a command that was stopped in a gap, of which the backend knows nothing", () =>
    Effect.gen(function* () {
      const { id, host, session } = yield* setUp()
      yield* registerSteps(host)
      yield* Effect.all([session.run("steps"), session.seen("CycleEnded", 2), session.stop("cancel"), session.detach])
      expect((yield* (yield* (yield* host.attach(id)).run("steps")).result).outcome).toEqual(cancelled)
    }).pipe(scripted),
  )
})

describe("the store", () => {
  it.effect("has a prompt before it is acknowledged or sent", () =>
    Effect.gen(function* () {
      const write = gate()
      const { backend, session } = yield* setUp({ beforeWrite: () => write.wait })
      const submitting = yield* start(session.send("one"))
      yield* Effect.all([write.reached, settle])
      expect([submitting.pollUnsafe(), yield* backend.requests]).toEqual([undefined, []])
      yield* Effect.all([write.open, session.seen("TurnEnded")])
    }).pipe(scripted),
  )

  it.effect("that cannot be written refuses new prompts, and keeps those that it acknowledged", () =>
    Effect.gen(function* () {
      let full = false
      const { backend, session } = yield* setUp({ beforeWrite: () => (full ? Effect.fail(diskFull) : Effect.void) })
      const held = gate()
      const notStored = { reason: "not-stored", message: expect.stringContaining("The disk is full.") }
      full = true
      expect(yield* Effect.flip(session.send("first"))).toMatchObject(notStored)
      full = false
      yield* backend.reply(held.wait)
      const [, kept] = [yield* session.send("running"), yield* session.send("kept"), yield* held.reached]
      full = true
      expect(yield* Effect.flip(session.send("refused"))).toMatchObject(notStored)
      full = false
      yield* Effect.all([held.open, kept.result, settle])
      expect(yield* modelInputs).toEqual(["running", "kept"])
    }).pipe(scripted),
  )

  it.effect("never runs a command that it refused, though the disk has room a moment later", () =>
    Effect.gen(function* () {
      let full = false
      const { backend, id, host, session } = yield* setUp({
        beforeWrite: () => (full ? Effect.fail(diskFull) : Effect.void),
      })
      yield* registerSteps(host)
      // The turn has begun when it is refused, and is still looking for an earlier run of its message id.
      const lookUp = yield* backend.hold("snapshot")
      full = true
      const refused = yield* Effect.flip(session.run("steps"))
      expect(refused.reason).toBe("not-stored")
      yield* lookUp.reached
      full = false
      yield* Effect.andThen(TestClock.adjust("1 second"), settle)
      const next = yield* startHost({ disk: new Map(host.disk) })
      yield* Effect.all([registerSteps(next), lookUp.open, settle, next.attach(id), settle])
      expect(yield* modelInputs).toEqual([])
      expect((yield* session.say("next")).outcome).toEqual(completed)
    }).pipe(scripted),
  )

  it.effect("is left as it is if a record is damaged or from a newer release", () =>
    Effect.gen(function* () {
      const id = yield* newSession
      for (const record of ['{"version":1,"que', '{"version":2}']) {
        const disk = new Map([[`acp-lifetime.journal.turns.${id}`, record]])
        const refused = yield* Effect.flip((yield* startHost({ disk })).attach(id))
        expect(refused).toMatchObject({ reason: "not-stored", message: expect.stringContaining(id) })
        expect([...disk.values()]).toEqual([record])
      }
    }).pipe(scripted),
  )

  it.effect("holds nothing of a plain prompt that has completed, or of a deleted session", () =>
    Effect.gen(function* () {
      const { host, session } = yield* setUp()
      yield* Effect.all([session.prompt({ content: "plain" }), settle])
      expect(host.disk.size).toBe(0)
      yield* Effect.all([session.say("named"), settle])
      expect(host.disk.size).toBe(1)
      yield* session.stop("delete")
      expect(host.disk.size).toBe(0)
    }).pipe(scripted),
  )

  it.effect("opens version 1", () =>
    Effect.gen(function* () {
      const id = yield* newSession
      const stored: Record<string, unknown> = JSON.parse(
        readFileSync(new URL("fixtures/journal-version-1.json", import.meta.url), "utf8"),
      )
      const disk = new Map(
        Object.entries(stored).map(([key, record]) => [key.replace("SESSION", id), JSON.stringify(record)]),
      )
      const session = yield* (yield* startHost({ disk })).attach(id)
      yield* session.seen("TurnEnded")
      expect(yield* session.say("stopped")).toMatchObject({ outcome: cancelled, usage: { input: 3 } })
      expect((yield* session.say("goal")).outcome).toMatchObject(cutOff)
      expect(yield* modelInputs).toEqual(["Café?"])
    }).pipe(scripted),
  )
})
