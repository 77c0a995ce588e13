import { expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Logger from "effect/Logger"
import * as Scope from "effect/Scope"
import * as TestClock from "effect/testing/TestClock"
import { type Problem, problem } from "../src/internal/launcher/problem.ts"
import { keepRunning, restartSchedule } from "../src/internal/launcher/keepRunning.ts"

/** A resource whose value is the number of its start. */
const setup = Effect.fnUntraced(function* (options: { readonly broken?: boolean; readonly slow?: boolean } = {}) {
  const world = { broken: options.broken ?? false, starts: 0, released: 0, logs: [] as Array<unknown> }
  const ready = Latch.makeUnsafe(!options.slow)
  let lost = Deferred.makeUnsafe<Problem>()
  const start = Effect.gen(function* () {
    const value = ++world.starts
    yield* Effect.addFinalizer(() => Effect.sync(() => world.released++))
    yield* ready.await
    if (world.broken) return yield* problem("Broken.")
    lost = Deferred.makeUnsafe()
    return { value, lost: Deferred.await(lost) }
  })
  const logger = Logger.layer([Logger.make(({ message }) => world.logs.push(message))])
  const get = yield* keepRunning(start, restartSchedule).pipe(Effect.provide(logger))
  const crash = Effect.suspend(() => Deferred.succeed(lost, problem("Crashed."))).pipe(
    Effect.andThen(TestClock.adjust(0)),
  )
  return { world, ready, get, crash }
})

it.effect("starts for its first caller, and shares the start even if that one gives up", () =>
  Effect.gen(function* () {
    const { world, ready, get } = yield* setup({ slow: true })
    expect(world.starts).toBe(0)
    yield* Fiber.interrupt(yield* Effect.forkChild(get, { startImmediately: true }))
    expect(yield* Effect.all([get, get, ready.open], { concurrency: "unbounded" })).toEqual([1, 1, true])
  }),
)

it.effect("releases what was lost, and starts again only for a caller", () =>
  Effect.gen(function* () {
    const { world, get, crash } = yield* setup()
    yield* get
    yield* crash
    yield* TestClock.adjust("1 hour")
    expect(world).toMatchObject({ starts: 1, released: 1, logs: [["Crashed."]] })
    expect(yield* get).toBe(2)
  }),
)

it.effect("slows down under a caller that never stops, logs the cause once, and recovers", () =>
  Effect.gen(function* () {
    const { world, get } = yield* setup({ broken: true })
    const caller = yield* Effect.ignore(get).pipe(Effect.delay("100 millis"), Effect.forever, Effect.forkChild)
    yield* TestClock.adjust("2 minutes")
    yield* Fiber.interrupt(caller)
    expect(world.starts).toBe(10)
    expect(world.logs).toEqual([["Broken."]])

    world.broken = false
    yield* TestClock.adjust("1 minute")
    expect(yield* get).toBe(11)
  }),
)

it.effect("refuses during a long pause, and forgets crashes after a stable run", () =>
  Effect.gen(function* () {
    const { get, crash } = yield* setup()
    for (const pause of [0, 0, 250, 500, 1000, 2000, 4000]) {
      yield* Effect.all([get, TestClock.adjust(pause)], { concurrency: 2 })
      yield* crash
    }
    expect((yield* Effect.flip(get)).message).toBe("Crashed. The next try is in 8 seconds.")

    yield* TestClock.adjust("8 seconds")
    yield* get
    yield* TestClock.adjust("30 seconds")
    yield* crash
    expect(yield* get).toBe(9)
  }),
)

it.effect("answers a waiting caller when its scope closes", () =>
  Effect.gen(function* () {
    const scope = yield* Scope.make()
    const { world, get } = yield* Scope.provide(setup({ slow: true }), scope)
    const caller = yield* Effect.forkChild(Effect.flip(get), { startImmediately: true })
    yield* Scope.close(scope, Exit.void)
    expect((yield* Fiber.join(caller)).message).toContain("shutting down")
    expect(world.released).toBe(1)
  }),
)
