import type { Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { layer, open, settle } from "./host.ts"

const { failure, gate, tool, usage } = ScriptedBackend
const asking = tool("shell", { permission: { action: "shell" } })
const allow = { _tag: "Permission", decision: "once" } as const

describe("the event stream", () => {
  it.effect("is one subscription for all sessions, and each gets its own events and its children's", () =>
    Effect.gen(function* () {
      const [one, two] = [yield* open(), yield* open()]
      yield* one.backend.emit(
        { _tag: "ChildStarted", sessionId: one.id, childId: "child" },
        { _tag: "ChildStarted", sessionId: "child", childId: "grandchild" },
        { _tag: "TextEnded", sessionId: "grandchild", messageId: "m", partId: "p", kind: "text", text: "deep" },
      )
      yield* two.say("hello")
      expect([one.text(), two.text()]).toEqual(["deep", "ok"])
      expect(yield* one.calls("connect")).toHaveLength(1)
    }).pipe(Effect.provide(layer())),
  )

  it.effect("does not wait for a consumer that has stopped reading, which still loses nothing", () =>
    Effect.gen(function* () {
      const reading = gate()
      const slow = yield* open({ onUpdate: ({ _tag }) => (_tag === "TurnStarted" ? reading.wait : Effect.void) })
      const chunks = Array.from({ length: 500 }, (_, index) => `${index} `)
      yield* slow.backend.reply(chunks.flatMap((chunk) => [chunk, Effect.yieldNow]))
      const turn = yield* slow.session.submit({ content: "talk" })
      yield* slow.backend.emitted("CycleEnded")
      expect((yield* (yield* open()).say("hello")).outcome._tag).toBe("Completed")
      yield* reading.open
      yield* turn.result
      expect(slow.text()).toBe(chunks.join(""))
      expect(slow.all("TextDelta").length).toBeLessThan(100)
    }).pipe(Effect.provide(layer({}, { bufferedEvents: 32 }))),
  )

  it.effect("gives the exact text after a cut in the middle of it", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const [first, second] = [gate(), gate()]
      yield* host.backend.reply(["one ", first.wait, "two ", second.wait, "three"])
      const turn = yield* host.session.submit({ content: "count" })
      yield* host.seen("TextDelta")
      yield* Effect.all([
        host.backend.link.pause,
        first.open,
        second.reached,
        host.backend.link.cut,
        host.backend.link.resume,
      ])
      yield* TestClock.adjust("1 second")
      yield* second.open
      yield* turn.result
      expect(host.text()).toBe("one two three")
    }).pipe(Effect.provide(layer())),
  )

  it.effect("gives whole missed cycles, their usage and the true outcome", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({ name: "twice", execute: (run) => Effect.all([run.cycle("one"), run.cycle("two")]) })
      yield* host.backend.reply(["A", usage({ output: 3 })], ["B", failure("quota", "No credit")])
      yield* host.backend.link.pause
      const turn = yield* host.run("twice")
      yield* host.backend.emitted("CycleEnded", 2)
      yield* Effect.all([host.backend.link.cut, host.backend.link.resume, TestClock.adjust("1 second")])
      expect(yield* turn.result).toMatchObject({ outcome: { failure: { code: "quota" } }, usage: { output: 3 } })
      expect(host.text()).toBe("AB")
    }).pipe(Effect.provide(layer())),
  )

  it.effect("repeats nothing that both the snapshot and the new stream hold", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const held = gate()
      yield* host.backend.reply(["one ", held.wait, "two ", asking], "three")
      const turn = yield* host.session.submit({ content: "count" })
      yield* host.seen("TextDelta")
      const snapshot = yield* host.backend.hold("snapshot")
      yield* Effect.all([host.backend.link.cut, TestClock.adjust("1 second"), snapshot.reached, held.open])
      const { requestId } = yield* host.backend.emitted("PermissionAsked")
      yield* Effect.all([snapshot.open, host.seen("PermissionAsked"), settle])
      yield* host.port.answer(host.id, requestId, allow)
      yield* turn.result
      expect(host.text()).toBe("one two three")
      for (const tag of ["PermissionAsked", "RequestSettled", "ToolStarted", "ToolEnded", "CycleEnded"] as const) {
        expect(host.all(tag), tag).toHaveLength(1)
      }
    }).pipe(Effect.provide(layer())),
  )

  for (const [bufferedEvents, reads] of [
    [4096, 1],
    [32, 2],
  ] as const) {
    it.effect(`holds up to ${bufferedEvents} events while it reads a snapshot, and treats more as a gap`, () =>
      Effect.gen(function* () {
        const host = yield* open()
        const held = gate()
        const chunks = Array.from({ length: 100 }, (_, index) => `${index} `)
        yield* host.backend.reply(["first ", held.wait, ...chunks])
        const turn = yield* host.session.submit({ content: "count" })
        yield* host.seen("TextDelta")
        const before = (yield* host.calls("snapshot")).length
        const snapshot = yield* host.backend.hold("snapshot")
        yield* Effect.all([host.backend.link.cut, TestClock.adjust("1 second"), snapshot.reached, held.open])
        yield* Effect.all([host.backend.emitted("CycleEnded"), settle, snapshot.open, turn.result, settle])
        expect(host.text()).toBe(`first ${chunks.join("")}`)
        // Each gap is followed by one more read, which looks for a rollback.
        expect((yield* host.calls("snapshot")).length - before).toBe(2 * reads)
      }).pipe(Effect.provide(layer({}, { bufferedEvents }))),
    )
  }

  it.effect("fails open turns after a long outage, and asks an open request again once it is back", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.reply(asking)
      const turn = yield* host.session.submit({ content: "work" })
      const { requestId } = yield* host.seen("PermissionAsked")
      yield* Effect.all([host.backend.link.refuse, host.backend.link.cut, TestClock.adjust("9 seconds")])
      expect(host.all("TurnEnded")).toEqual([])
      yield* TestClock.adjust("1 second")
      expect((yield* turn.result).outcome).toMatchObject({ failure: { code: "unavailable" } })
      expect(yield* host.calls("interrupt")).toEqual([])

      yield* Effect.all([host.backend.link.accept, TestClock.adjust("2 seconds"), host.seen("PermissionAsked", 2)])
      yield* host.port.answer(host.id, requestId, allow)
      expect(yield* host.seen("TurnEnded", 2)).toMatchObject({ kind: "wake" })
      expect(host.text()).toBe("ok")
    }).pipe(Effect.provide(layer())),
  )

  it.effect("never asks a request that came during a failed stop, and stops its cycle once it can", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.reply(asking, "next")
      const interrupt = yield* host.backend.hold("interrupt")
      const announce = yield* host.backend.hold("announce")
      yield* host.backend.link.pause
      const turn = yield* host.session.submit({ content: "work" })
      yield* Effect.all([settle, turn.cancel, TestClock.adjust("500 millis"), announce.open])
      yield* TestClock.adjust("4500 millis")
      expect((yield* turn.result).outcome._tag).toBe("Stopped")
      yield* Effect.all([host.backend.link.resume, settle])
      expect(host.all("PermissionAsked")).toEqual([])

      yield* Effect.all([TestClock.adjust("1 second"), settle, interrupt.open])
      yield* host.say("more")
      expect(host.all("TurnStarted").map(({ kind }) => kind)).toEqual(["prompt", "prompt"])
      expect([host.all("PermissionAsked"), host.text()]).toEqual([[], "next"])
    }).pipe(Effect.provide(layer())),
  )
})

describe("opening a running session", () => {
  for (const again of [false, true]) {
    it.effect(`gives its history, then the rest, with nothing repeated${again ? ", also if it is open" : ""}`, () =>
      Effect.gen(function* () {
        const first = yield* open()
        const held = gate()
        yield* first.backend.reply("past ", ["present ", held.wait, "future"])
        yield* first.say("one")
        yield* first.session.submit({ content: "two" })
        yield* first.seen("TextDelta", 2)
        yield* again ? first.session.replay : first.disconnect
        const host = again ? first : yield* open({ sessionId: first.id, history: true })
        const from = host.updates.findLastIndex(({ _tag }) => _tag === "Replayed")
        yield* held.open
        yield* host.seen("TurnEnded", again ? 2 : 1)
        const shown = host.updates
          .slice(from)
          .flatMap((update): ReadonlyArray<Turn.Update> => (update._tag === "Replayed" ? update.updates : [update]))
        expect(shown.map((update) => (update._tag === "TextDelta" ? update.text : "")).join("")).toBe(
          "past present future",
        )
      }).pipe(Effect.provide(layer())),
    )
  }
})
