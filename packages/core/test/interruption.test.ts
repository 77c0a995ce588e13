import { InterruptionIntent } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { layer, open, settle, start } from "./host.ts"

const { gate, tool } = ScriptedBackend
const stopped = (intent: string) => ({ _tag: "Stopped", intent })

/** A session with the host command `loop`, which runs a cycle every minute. */
const looping = Effect.fnUntraced(function* (onDisconnect?: "continue") {
  const host = yield* open()
  const signals: Array<AbortSignal> = []
  yield* host.commands.register({
    name: "loop",
    onDisconnect,
    execute: (invocation, { signal }) => {
      signals.push(signal)
      return Effect.forever(Effect.andThen(host.turns.cycle(invocation, "again"), Effect.sleep("1 minute")))
    },
  })
  return { ...host, signals }
})

describe("a stop", () => {
  for (const intent of ["cancel", "close", "delete", "request-cancel"] as const) {
    it.effect(`by ${intent} in an idle gap aborts the executor, fires the hook once, and starts no cycle`, () =>
      Effect.gen(function* () {
        const host = yield* looping()
        const turn = yield* host.run("loop")
        yield* host.seen("CycleEnded")
        yield* intent === "request-cancel" ? turn.cancel : host.session.stop(intent)
        expect((yield* turn.result).outcome).toEqual(stopped(intent))
        yield* TestClock.adjust("1 hour")
        expect(host.signals[0]?.reason).toMatchObject({ name: "AbortError", intent })
        expect(host.hooks).toEqual([intent])
        expect(yield* host.inputs).toHaveLength(1)
      }).pipe(Effect.provide(layer())),
    )
  }

  it.effect("during work is answered after the cycle's last updates", () =>
    Effect.gen(function* () {
      const host = yield* looping()
      yield* host.backend.reply(["so far", tool("shell", { permission: { action: "shell" } })])
      const turn = yield* host.run("loop")
      yield* host.seen("PermissionAsked")
      yield* host.session.stop("cancel")
      expect((yield* turn.result).outcome).toEqual(stopped("cancel"))
      const tags = host.updates.map(({ _tag }) => _tag)
      expect(tags).toEqual(expect.arrayContaining(["ToolEnded", "RequestSettled"]))
      expect(tags.slice(-2)).toEqual(["CycleEnded", "TurnEnded"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("aborts a Promise executor's signal, and does not wait for it", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const signals: Array<AbortSignal> = []
      yield* host.commands.register({
        name: "hang",
        execute: (_, { signal }) => new Promise(() => signals.push(signal)),
      })
      const turn = yield* host.run("hang")
      yield* host.session.stop("cancel")
      expect((yield* turn.result).outcome).toEqual(stopped("cancel"))
      expect(signals[0]?.reason.intent).toBe("cancel")
    }).pipe(Effect.provide(layer())),
  )

  it.effect("wakes the drain of an executor that has already returned", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({ name: "template", execute: (run) => run.admit("go") })
      yield* host.backend.reply(["working", gate().wait])
      const turn = yield* host.run("template")
      yield* host.seen("TextDelta")
      yield* host.session.stop("cancel")
      expect((yield* turn.result).outcome).toEqual(stopped("cancel"))
    }).pipe(Effect.provide(layer())),
  )

  it.effect("tells a remote executor why before it drops the command or interrupts the cycle", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const heard: Array<unknown> = []
      yield* host.backend.command({
        name: "wait",
        execute: (run) =>
          Effect.onInterrupt(Effect.never, () => Effect.map(run.intent, (intent) => void heard.push(intent))),
      })
      const announce = yield* host.backend.hold("announce")
      const turn = yield* host.run("wait")
      yield* settle
      yield* turn.cancel
      yield* announce.reached
      yield* settle
      expect([heard, yield* host.calls("interrupt")]).toEqual([[], []])
      yield* announce.open
      yield* turn.result
      expect(heard).toEqual(["request-cancel"])
      expect((yield* host.backend.called("announce")).args.at(-1)).toMatchObject({ turnId: turn.turnId })
    }).pipe(Effect.provide(layer())),
  )

  it.effect("is not followed by another attempt at sending its prompt", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.fail("admit", { reason: "uncertain" })
      const turn = yield* host.session.submit({ content: "hello" })
      yield* Effect.all([host.backend.called("admit"), turn.cancel, settle, TestClock.adjust("1 second")])
      expect((yield* turn.result).outcome).toEqual(stopped("request-cancel"))
      expect((yield* host.backend.calls).filter(({ method }) => method === "admit")).toHaveLength(1)
    }).pipe(Effect.provide(layer())),
  )

  it.effect("that overtakes its remote command keeps the executor from starting", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({ name: "go", execute: (run) => run.cycle("go") })
      const run = yield* host.backend.hold("run")
      const announce = yield* host.backend.hold("announce", { when: "after" })
      const turn = yield* host.run("go")
      yield* Effect.all([turn.cancel, announce.reached, run.open, settle, announce.open])
      expect((yield* turn.result).outcome).toEqual(stopped("request-cancel"))
      expect(yield* host.inputs).toEqual([])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("fires the hooks on an idle session, whatever other hooks do", () =>
    Effect.gen(function* () {
      const intents = yield* InterruptionIntent.InterruptionIntent
      yield* intents.onInterrupt(() => Effect.never)
      yield* intents.onInterrupt(() => Promise.reject(new Error("rejected")))
      yield* intents.onInterrupt(() => {
        throw new Error("thrown")
      })
      const host = yield* open()
      yield* host.session.stop("cancel")
      expect(host.hooks).toEqual(["cancel"])
      expect((yield* host.say("next")).outcome._tag).toBe("Completed")
    }).pipe(Effect.provide(layer())),
  )

  it.effect("fires the hook once if a client cancels both the request and the session", () =>
    Effect.gen(function* () {
      const host = yield* looping()
      const interrupt = yield* host.backend.hold("interrupt")
      const turn = yield* host.run("loop")
      yield* turn.cancel
      const second = yield* start(host.session.stop("cancel"))
      yield* interrupt.open
      yield* Fiber.join(second)
      expect(host.hooks).toEqual(["request-cancel"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("cannot touch the next prompt, whether it comes late or just before", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const first = yield* host.session.submit({ content: "first" })
      yield* first.result
      const held = gate()
      yield* host.backend.reply([held.wait, "second"])
      yield* host.backend.delay("announce", "1 second")
      yield* start(host.session.stop("cancel"))
      const second = yield* host
        .run("nap")
        .pipe(Effect.tap(() => host.commands.register({ name: "nap", execute: (it) => host.turns.cycle(it, "go") })))
      yield* TestClock.adjust("1 second")
      yield* held.reached
      yield* first.cancel
      yield* held.open
      expect((yield* second.result).outcome._tag).toBe("Completed")
      expect([host.hooks, yield* host.calls("interrupt")]).toEqual([["cancel"], []])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("catches a prompt whose admission lands after the interrupt", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const admit = yield* host.backend.hold("admit")
      yield* host.backend.reply(gate().wait)
      const turn = yield* host.session.submit({ content: "slow" })
      yield* turn.cancel
      yield* host.backend.called("interrupt")
      yield* admit.open
      expect((yield* turn.result).outcome).toEqual(stopped("request-cancel"))
      expect((yield* host.port.snapshot(host.id, { after: 0 })).running).toBe(false)
    }).pipe(Effect.provide(layer())),
  )

  for (const method of ["announce", "interrupt", "barrier"] as const) {
    it.effect(`is answered by the deadline if ${method} hangs, and the next prompt works`, () =>
      Effect.gen(function* () {
        const host = yield* open()
        yield* host.backend.reply(["working", gate().wait])
        const turn = yield* host.session.submit({ content: "first" })
        yield* host.seen("TextDelta")
        yield* host.backend.hold(method)
        yield* turn.cancel
        yield* TestClock.adjust("5 seconds")
        expect((yield* turn.result).outcome).toEqual(stopped("request-cancel"))
        yield* TestClock.adjust("5 seconds")
        expect((yield* host.say("second")).outcome._tag).toBe("Completed")
        expect(host.all("TurnStarted").map(({ kind }) => kind)).toEqual(["prompt", "prompt"])
      }).pipe(Effect.provide(layer())),
    )
  }

  it.effect("that the stream shows after its deadline does not cancel the next turn", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.commands.register({ name: "nothing", execute: () => Effect.void })
      yield* Effect.andThen(host.backend.link.pause, host.backend.reply(gate().wait))
      const first = yield* host.session.submit({ content: "first" })
      yield* Effect.andThen(host.backend.requested(), first.cancel)
      const next = yield* host.run("nothing")
      yield* Effect.andThen(TestClock.adjust("5 seconds"), host.backend.link.resume)
      expect((yield* next.result).outcome._tag).toBe("Completed")
    }).pipe(Effect.provide(layer())),
  )

  it.effect("withdraws an executor's message that only a snapshot shows", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const [first, second] = [gate(), gate()]
      yield* host.backend.command({
        name: "two",
        execute: (run) => Effect.all([run.admit("one"), first.wait, run.admit("two"), second.wait]),
      })
      yield* host.backend.reply(["working", gate().wait])
      const turn = yield* host.run("two")
      yield* Effect.all([host.seen("TextDelta"), host.backend.link.cut, first.open, second.reached, turn.cancel])
      yield* Effect.all([settle, TestClock.adjust("1 second"), turn.result, host.say("next")])
      expect(yield* host.inputs).toEqual([["one"], ["next"]])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("is answered by the deadline if the executor cannot be interrupted", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.commands.register({ name: "stuck", execute: () => Effect.uninterruptible(Effect.never) })
      const turn = yield* host.run("stuck")
      yield* turn.cancel
      yield* TestClock.adjust("5 seconds")
      expect((yield* turn.result).outcome).toEqual(stopped("request-cancel"))
      yield* TestClock.adjust("5 seconds")
    }).pipe(Effect.provide(layer())),
  )

  it.effect("spares background work on cancel, and stops it on close", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.reply(gate().wait)
      yield* host.session.submit({ content: "work" })
      yield* host.seen("InputDelivered")
      yield* host.session.stop("cancel")
      yield* host.session.stop("close")
      const interrupts = (yield* host.backend.calls).filter(({ method }) => method === "interrupt")
      expect(interrupts.map(({ args }) => args.at(-1))).toEqual([{ background: false }, { background: true }])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("interrupts what a deaf command starts later, until the user's next message", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({
        name: "deaf",
        onStop: "ignore",
        execute: (run) => Effect.all([run.cycle("one"), Effect.sleep("1 minute"), run.cycle("two")]),
      })
      yield* host.backend.reply("first", gate().wait)
      const turn = yield* host.run("deaf")
      yield* host.seen("CycleEnded")
      yield* turn.cancel
      yield* turn.result
      yield* TestClock.adjust("1 minute")
      expect((yield* host.seen("CycleEnded", 2)).outcome._tag).toBe("Interrupted")
      expect(host.all("TurnStarted")).toHaveLength(1)
      expect(host.hooks).toEqual(["request-cancel"])

      yield* settle
      yield* host.backend.wake(host.id, "a report")
      expect(yield* host.seen("TurnEnded", 2)).toMatchObject({ kind: "wake", outcome: { _tag: "Completed" } })
      expect((yield* host.say("next")).outcome._tag).toBe("Completed")
    }).pipe(Effect.provide(layer({ fence: false }))),
  )
})

describe("a disconnect", () => {
  it.effect("aborts the executor, but interrupts nothing and fires no hook", () =>
    Effect.gen(function* () {
      const host = yield* looping()
      const held = gate()
      yield* host.backend.reply(held.wait)
      const turn = yield* host.run("loop")
      const queued = yield* host.session.submit({ content: "queued" })
      yield* held.reached
      yield* host.disconnect
      expect([(yield* turn.result).outcome, (yield* queued.result).outcome]).toEqual([
        stopped("disconnect"),
        stopped("disconnect"),
      ])
      expect(host.signals[0]?.reason.intent).toBe("disconnect")
      yield* held.open
      expect((yield* host.backend.emitted("CycleEnded")).outcome._tag).toBe("Completed")
      expect([host.hooks, yield* host.calls("interrupt", "announce", "withdraw")]).toEqual([[], []])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("lets a command that opted in carry on, until a later stop", () =>
    Effect.gen(function* () {
      const host = yield* looping("continue")
      const held = gate()
      yield* host.backend.reply([held.wait, "ok"])
      yield* host.run("loop")
      yield* held.reached
      yield* host.disconnect
      yield* held.open
      yield* settle
      yield* TestClock.adjust("150 seconds")
      expect(yield* host.inputs).toEqual([["again"], ["again"], ["again"]])

      yield* (yield* open({ sessionId: host.id })).session.stop("cancel")
      yield* TestClock.adjust("1 hour")
      expect(host.signals[0]?.reason.intent).toBe("cancel")
      expect(yield* host.inputs).toHaveLength(3)
    }).pipe(Effect.provide(layer())),
  )

  it.effect("lets a stop that is under way finish", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.reply(gate().wait)
      const announce = yield* host.backend.hold("announce")
      const turn = yield* host.session.submit({ content: "work" })
      yield* host.seen("InputDelivered")
      yield* turn.cancel
      const closing = yield* start(host.disconnect)
      yield* announce.open
      yield* Fiber.join(closing)
      expect((yield* host.backend.emitted("CycleEnded")).outcome._tag).toBe("Interrupted")
    }).pipe(Effect.provide(layer())),
  )
})
