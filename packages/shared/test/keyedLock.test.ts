import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { makeKeyedLock } from "../src/keyedLock.ts"

const fork = Effect.forkChild({ startImmediately: true })

it.effect("starts at once under a free key, and waits under a held one", () =>
  Effect.gen(function* () {
    const locked = yield* makeKeyedLock
    const release = yield* Latch.make()
    const started: Array<string> = []
    const start = (name: string) => Effect.sync(() => started.push(name))
    yield* fork(locked("a", Effect.andThen(start("first"), release.await)))
    const second = yield* fork(locked("a", start("second")))
    yield* fork(locked("b", start("other key")))
    expect(started).toEqual(["first", "other key"])
    yield* release.open
    yield* Fiber.join(second)
    expect(started).toEqual(["first", "other key", "second"])
  }),
)

it.effect("stays held when a waiter is interrupted, and is freed when its holder is", () =>
  Effect.gen(function* () {
    const locked = yield* makeKeyedLock
    const holder = yield* fork(locked("a", Effect.never))
    yield* Fiber.interrupt(yield* fork(locked("a", Effect.void)))
    const next = yield* fork(locked("a", Effect.succeed("ran")))
    expect(next.pollUnsafe()).toBeUndefined()
    yield* Fiber.interrupt(holder)
    expect(yield* Fiber.join(next)).toBe("ran")
  }),
)
