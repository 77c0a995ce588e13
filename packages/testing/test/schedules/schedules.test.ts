import { expect, it, vi } from "vitest"
import { describeBreach, runSchedule } from "./schedule.ts"

// A schedule runs on TestClock and only computes, so this limit is there for a hang and not for a slow machine.
vi.setConfig({ testTimeout: 600_000 })

const batches = [
  ...[0, 100, 200, 300, 400].map((from) => ({ from, version: 1 as const })),
  ...[200, 400].map((from) => ({ from, version: 2 as const })),
]

for (const { from, version } of batches) {
  it(`the agent keeps its invariants and exact text in v${version}, in schedules ${from} to ${from + 99}`, async () => {
    for (let seed = from; seed < from + 100; seed++) {
      const result = await runSchedule(seed, version)
      expect(result.breach && describeBreach(result)).toBeUndefined()
    }
  })
}

it("sessions on two agents stay apart, and keep their promises on a journal that fails, in schedules 0 to 299", async () => {
  for (let seed = 0; seed < 300; seed++) {
    const result = await runSchedule(seed, "agents")
    expect(result.breach && describeBreach(result)).toBeUndefined()
  }
})

it("in v2, a steer that is read during an outage or a stop is echoed, and not refused", async () => {
  for (const seed of [770, 1134, 1212]) {
    const result = await runSchedule(seed, 2)
    expect(result.breach && describeBreach(result)).toBeUndefined()
  }
})

it("a slow client gets its text though the backend at first refuses to read it back", async () => {
  const result = await runSchedule(3910, 1)
  expect(result.breach && describeBreach(result)).toBeUndefined()
})

it("in v2, the key of a command that a disconnect ended before its first cycle is still known", async () => {
  const result = await runSchedule(12310, 2)
  expect(result.breach && describeBreach(result)).toBeUndefined()
})

it("in a reload, a late message of a turn that has ended is in the turn that showed it live", async () => {
  for (const seed of [380, 538]) {
    const result = await runSchedule(seed, 2)
    expect(result.breach && describeBreach(result)).toBeUndefined()
  }
})

it("a seed gives the same schedule every time, and another seed a different one", async () => {
  const traces = async () => {
    const all: Array<string> = []
    for (let seed = 0; seed < 30; seed++) all.push((await runSchedule(seed, seed < 20 ? 1 : 2)).trace.join("\n"))
    return all
  }
  const first = await traces()
  expect(await traces()).toEqual(first)
  expect(new Set(first).size).toBe(30)
})
