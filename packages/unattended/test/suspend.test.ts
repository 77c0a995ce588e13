import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Clock, Duration, Effect } from "effect"
import { scenario, start } from "./support.ts"

/** Starts a host on a machine whose time of day can jump while its timers stand still, as they do in a suspend. */
const startOnLaptop = Effect.gen(function* () {
  const clock = yield* Clock.Clock
  let offset = 0
  const now = () => clock.currentTimeMillisUnsafe() + offset
  const laptop: Clock.Clock = Object.assign(Object.create(clock), {
    currentTimeMillisUnsafe: now,
    currentTimeMillis: Effect.sync(now),
  })
  const host = yield* Effect.provideService(start(), Clock.Clock, laptop)
  return {
    ...host,
    suspend: (duration: Duration.Input) => void (offset += Duration.toMillis(duration)),
    setClockBack: (duration: Duration.Input) => void (offset -= Duration.toMillis(duration)),
  }
})

scenario("a loop that fell due in a suspend runs one round within a minute of waking", function* () {
  const { type, pass, inputs, suspend } = yield* startOnLaptop
  yield* type("/loop 8h tick")
  suspend("20 hours")
  yield* pass("1 minute")
  expect(yield* inputs).toHaveLength(2)
  yield* pass("7 hours")
  expect(yield* inputs).toHaveLength(2)
  yield* pass("1 hour")
  expect(yield* inputs).toHaveLength(3)
})

scenario("a suspend within a round counts towards the interval", function* () {
  const { busy, pass, inputs, suspend } = yield* startOnLaptop
  const round = yield* busy("round", "/loop 8h tick")
  suspend("7 hours")
  yield* round.finish
  yield* pass("59 minutes")
  expect(yield* inputs).toHaveLength(1)
  yield* pass("1 minute")
  expect(yield* inputs).toHaveLength(2)
})

scenario("a clock that is set back delays no round", function* () {
  const { type, pass, inputs, setClockBack } = yield* startOnLaptop
  yield* type("/loop 10m tick")
  setClockBack("1 day")
  yield* pass("10 minutes")
  expect(yield* inputs).toHaveLength(2)
})

scenario("a cap on time that runs out in a suspend stops the turn within a minute of waking", function* () {
  const { type, busy, pass, text, suspend } = yield* startOnLaptop
  yield* type("/budget 8h")
  yield* busy()
  suspend("20 hours")
  yield* pass("1 minute")
  expect(text()).toMatch(/The work was stopped.*20h 30s of 8h/)
})

scenario("a round that fell due in a suspend does not run once the cap on time has run out", function* () {
  const { type, pass, inputs, suspend } = yield* startOnLaptop
  yield* type("/budget 1h")
  yield* type("/loop 10s tick")
  suspend("20 hours")
  yield* pass("10 seconds", 6)
  expect(yield* inputs).toHaveLength(1)
})

scenario("a suspend of an idle session spends no time", function* () {
  const { type, pass, suspend } = yield* startOnLaptop
  yield* type("/budget 1h")
  suspend("20 hours")
  yield* pass("1 minute")
  expect(yield* type("/budget")).toBe("Budget: 0s of 1h spent.")
})

scenario("a pause whose reset fell into a suspend ends within a minute of waking", function* () {
  const { backend, type, pass, inputs, suspend } = yield* startOnLaptop
  yield* backend.reply(ScriptedBackend.usageLimit(5 * 3_600_000))
  yield* type("/bg work")
  suspend("6 hours")
  yield* pass("1 minute")
  expect(yield* inputs).toHaveLength(2)
})
