import { expect, it } from "vitest"
import { describeBreach, runSchedule } from "./schedule.ts"

for (const from of [0, 100, 200, 300, 400]) {
  it(`the agent keeps its invariants and exact text in schedules ${from} to ${from + 99}`, async () => {
    for (let seed = from; seed < from + 100; seed++) {
      const result = await runSchedule(seed)
      expect(result.breach && describeBreach(result)).toBeUndefined()
    }
  })
}

it("a seed gives the same schedule every time, and another seed a different one", async () => {
  const traces = async () => {
    const all: Array<string> = []
    for (let seed = 0; seed < 30; seed++) all.push((await runSchedule(seed)).trace.join("\n"))
    return all
  }
  const first = await traces()
  expect(await traces()).toEqual(first)
  expect(new Set(first).size).toBe(30)
})
