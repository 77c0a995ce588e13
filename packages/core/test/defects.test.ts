/** What the runtime does when the backend or one of the host's own layers misbehaves. */
import {
  Backend,
  CommandExecutor,
  History,
  InterruptionIntent,
  Lifetime,
  SessionEvents,
  Sessions,
  Turns,
} from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Cause, type Context, Effect, Layer, Logger } from "effect"
import { TestClock } from "effect/testing"
import { layer, open, settle, start } from "./host.ts"

const { gate } = ScriptedBackend
const completed = { _tag: "Completed" }
const cancelled = { _tag: "Stopped", intent: "cancel" }

/** A layer that changes some members of the service beneath it. */
const decorate = <I, S>(key: Context.Service<I, S>, change: (inner: S) => Partial<S>) =>
  Layer.effect(
    key,
    key.useSync((inner) => ({ ...inner, ...change(inner) })),
  )

type Middle = SessionEvents.SessionEvents | CommandExecutor.CommandExecutor | InterruptionIntent.InterruptionIntent

/** The layers put together by hand, with `between` above the three that the runtime is made from. */
const withMiddle = (between: Layer.Layer<never, never, Middle>) =>
  History.layer.pipe(
    Layer.provideMerge([Turns.layer, Sessions.layer]),
    Layer.provideMerge(between),
    Layer.provideMerge([SessionEvents.layer, CommandExecutor.layer]),
    Layer.provideMerge(InterruptionIntent.layer),
    Layer.provideMerge(ScriptedBackend.layer()),
  )

/** Gives a function that makes its effect die the first time, and a layer that collects the log. */
function dyingOnce() {
  const logged: Array<string> = []
  let hasDied = false
  return {
    logged,
    once: <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
      Effect.suspend(() => (hasDied ? effect : ((hasDied = true), Effect.die(new Error("A planted bug"))))),
    logger: Logger.layer([Logger.make(({ cause }) => void logged.push(Cause.pretty(cause)))]),
  }
}

describe("a defect fails one turn, is logged, and the next prompt works", () => {
  const cases = {
    admit: (once) =>
      Layer.provideMerge(
        Lifetime.layer,
        decorate(Backend.Backend, (it) => ({ admit: (input) => once(it.admit(input)) })),
      ),
    barrier: (once) =>
      Layer.provideMerge(
        Lifetime.layer,
        decorate(Backend.Backend, (it) => ({ barrier: (id) => once(it.barrier(id)) })),
      ),
    snapshot: (once) =>
      Layer.provideMerge(
        Lifetime.layer,
        decorate(Backend.Backend, (it) => ({
          snapshot: (id, at) => (at.after === 0 ? once(it.snapshot(id, at)) : it.snapshot(id, at)),
        })),
      ),
    "BackendCommands.run": (once) =>
      Layer.provideMerge(
        Lifetime.layer,
        decorate(Backend.BackendCommands, (it) => ({ run: (...args) => once(it.run(...args)) })),
      ),
    "CommandExecutor.run": (once) =>
      withMiddle(decorate(CommandExecutor.CommandExecutor, (it) => ({ run: (...args) => once(it.run(...args)) }))),
    "a subscription's events": (once) =>
      withMiddle(
        decorate(SessionEvents.SessionEvents, (it) => ({
          subscribe: (...args) =>
            Effect.map(it.subscribe(...args), (subscription) => ({
              ...subscription,
              listen: (listener) =>
                subscription.listen((items) => {
                  if (items.some(({ _tag }) => _tag === "TextDelta")) Effect.runSync(once(Effect.void))
                  listener(items)
                }),
            })),
        })),
      ),
  } satisfies Record<string, (once: ReturnType<typeof dyingOnce>["once"]) => unknown>

  for (const [name, make] of Object.entries(cases)) {
    it.effect(`in ${name}`, () => {
      const { once, logged, logger } = dyingOnce()
      const backend = ScriptedBackend.layer({ commands: [{ name: "remote", execute: (run) => run.cycle("work") }] })
      return Effect.gen(function* () {
        const host = yield* open()
        const first =
          name === "admit" || name.includes("events")
            ? yield* host.session.submit({ content: "work" })
            : yield* host.run("remote", "id")
        expect((yield* first.result).outcome).toMatchObject({
          _tag: "Failed",
          failure: { message: expect.stringContaining("unexpectedly") },
        })
        expect(logged.join()).toContain("A planted bug")
        expect((yield* host.say("next")).outcome).toEqual(completed)
      }).pipe(Effect.provide(make(once).pipe(Layer.provideMerge(backend), Layer.provide(logger))))
    })
  }
})

describe("a stop during an outage", () => {
  it.effect("is repeated until the backend is back, also after its consumer has gone", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const held = gate()
      yield* host.backend.reply(held.wait)
      const turn = yield* host.session.submit({ content: "work" })
      yield* held.reached
      for (const call of ["announce", "interrupt", "barrier"] as const)
        yield* host.backend.fail(call, { reason: "unavailable", times: Infinity })
      yield* Effect.all([host.backend.link.refuse, host.backend.link.cut, start(host.session.stop("cancel"))])
      yield* TestClock.adjust("8 seconds")
      expect((yield* turn.result).outcome).toEqual(cancelled)
      yield* Effect.all([
        host.disconnect,
        host.backend.heal,
        host.backend.link.accept,
        TestClock.adjust("5 seconds"),
        settle,
      ])
      expect((yield* host.backend.emitted("CycleEnded")).outcome._tag).toBe("Interrupted")
      expect([host.hooks, yield* (yield* Sessions.Sessions).list]).toEqual([["cancel"], []])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("reaches the executor of a backend's command with its intent", () =>
    Effect.gen(function* () {
      const host = yield* open()
      yield* host.backend.command({
        name: "deaf",
        onStop: "ignore",
        execute: (run) => Effect.forever(Effect.andThen(run.cycle("again"), Effect.sleep("1 minute"))),
      })
      yield* Effect.all([
        host.run("deaf"),
        host.seen("CycleEnded"),
        host.backend.fail("announce", { reason: "unavailable", times: 3 }),
      ])
      yield* Effect.all([host.session.stop("cancel"), TestClock.adjust("10 minutes")])
      expect(yield* host.calls("announce")).toHaveLength(4)
      expect(yield* host.inputs).toEqual([["again"]])
    }).pipe(Effect.provide(layer())),
  )
})

describe("a command's lifetime", () => {
  it.effect("drains the final cycle before the executor's own finalizers run, and ends the turn after them", () =>
    Effect.gen(function* () {
      const host = yield* open()
      const [model, finalizer] = [gate(), gate()]
      const log: Array<string> = []
      yield* host.backend.reply([model.wait, Effect.sync(() => log.push("cycle")), "done"])
      yield* host.commands.register({
        name: "leave",
        execute: Effect.fnUntraced(function* (invocation) {
          yield* Effect.addFinalizer(() =>
            Effect.andThen(
              Effect.sync(() => log.push("finalizer")),
              finalizer.wait,
            ),
          )
          // A copy of the invocation is enough, since the turn is in the context. This fiber outlives the executor's body.
          yield* Effect.forkScoped(Effect.forever(host.turns.cycle({ ...invocation }, "work")))
          yield* model.reached
        }),
      })
      const turn = yield* host.run("leave")
      yield* Effect.all([model.reached, settle, model.open, finalizer.reached, settle])
      expect([log, host.all("TurnEnded"), host.text()]).toEqual([["cycle", "finalizer"], [], "done"])
      yield* finalizer.open
      expect([(yield* turn.result).outcome, yield* host.inputs]).toEqual([completed, [["work"]]])
    }).pipe(Effect.provide(layer())),
  )

  for (const onDisconnect of ["abort", "continue"] as const) {
    it.effect(`never starts if Cancel comes while a decorated CommandExecutor waits (${onDisconnect})`, () =>
      Effect.gen(function* () {
        const host = yield* open()
        let runs = 0
        yield* host.commands.register({ name: "count", onDisconnect, execute: () => void (runs += 1) })
        const turn = yield* host.run("count")
        yield* Effect.all([settle, host.session.stop("cancel"), TestClock.adjust("1 second")])
        expect([(yield* turn.result).outcome, runs]).toEqual([cancelled, 0])
        yield* Effect.all([host.run("count"), settle, TestClock.adjust("1 second")])
        expect(runs).toBe(1)
      }).pipe(
        Effect.provide(
          withMiddle(
            decorate(CommandExecutor.CommandExecutor, (it) => ({
              run: (...args) => Effect.delay(it.run(...args), "200 millis"),
            })),
          ),
        ),
      ),
    )
  }
})
