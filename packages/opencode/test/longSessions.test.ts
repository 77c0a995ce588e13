/** The end of a long session is read from the real server in one page, and is the same as in the whole history. */
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { scriptOn, startHost } from "./host.ts"
import { startWorld, type World } from "./world.ts"

let world: World
beforeAll(async () => {
  world = await startWorld()
})
afterAll(() => world[Symbol.asyncDispose]())

it.live("the last cycles, an undo and a redo need one page of messages each time", () =>
  Effect.gen(function* () {
    const script = scriptOn(world, (_, index) => `reply ${index + 1}`)
    const limits: Array<number> = []
    const { backend, history, create, turnIds } = yield* startHost(world, ({ url, urlParams }) => {
      const limit = /limit\D+(\d+)/.exec(url + JSON.stringify(urlParams))?.[1]
      if (url.includes("/message") && limit) limits.push(Number(limit))
      return false
    })
    const s = yield* create(script.marker)
    const names = Array.from({ length: 12 }, (_, index) => `turn ${index + 1}`)
    yield* Effect.forEach(names, s.say)

    const expectSameEnd = Effect.gen(function* () {
      const whole = (yield* backend.snapshot(s.id, { after: 0 })).events
      limits.length = 0
      const { events, omittedUntil } = yield* backend.snapshot(s.id, { after: 0, lastCycles: 2 })
      expect(limits).toEqual([20])
      expect(events.filter(({ _tag }) => _tag === "CycleEnded")).toHaveLength(2)
      expect(whole.slice(-events.length - 1)).toEqual([expect.objectContaining({ at: omittedUntil }), ...events])
    })
    yield* expectSameEnd
    const { removed } = yield* history.undo(s.id, { last: 1 }, { withKept: false })
    expect([removed.map(({ turnId }) => turnId), limits.filter((limit) => limit > 50)]).toEqual([["turn 12"], []])
    yield* expectSameEnd
    expect((yield* history.redo(s.id))?.restored).toEqual(removed)
    expect(yield* turnIds(s.id)).toEqual(names)
  }),
)
