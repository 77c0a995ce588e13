import { expect, it } from "@effect/vitest"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { atOnceThenDoubling, Backoff, doubling } from "../src/backoff.ts"
import { pollShell } from "../src/pollShell.ts"

const take = (backoff: Backoff, count: number) => Effect.replicateEffect(backoff.nextMillis, count)

it.effect("doubles up to the longest pause, stays there, and starts again after a reset", () =>
  Effect.gen(function* () {
    const backoff = new Backoff(doubling(100, 500))
    expect(yield* take(backoff, 4)).toEqual([100, 200, 400, 500])
    expect(new Set(yield* take(backoff, 1100))).toEqual(new Set([500]))
    backoff.reset()
    expect(yield* take(backoff, 2)).toEqual([100, 200])
  }),
)

it.effect("can make the first retry without a pause", () =>
  Effect.gen(function* () {
    expect(yield* take(new Backoff(atOnceThenDoubling(100, 300)), 4)).toEqual([0, 100, 200, 300])
  }),
)

it.effect("polls a silent shell less often, until it prints again", () =>
  Effect.gen(function* () {
    const texts = ["", "", "", "", "output", ""]
    const times: Array<number> = []
    const read = Effect.map(Clock.currentTimeMillis, (now) => texts[times.push(now) - 1]!)
    const polling = yield* Effect.forkChild(Stream.runCollect(Stream.take(pollShell(read), texts.length)))
    yield* TestClock.adjust("1 minute")
    expect(yield* Fiber.join(polling)).toEqual(texts)
    expect(times).toEqual([200, 600, 1400, 2400, 3400, 3600])
  }),
)
