import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import { report } from "../src/report.ts"
import { Samples, summarize } from "../src/samples.ts"
import { alone, live, replayed, rowsOf } from "../src/targets.ts"

it("gives the median and the quartiles", () => {
  expect(summarize([40, 10, 30, 20])).toEqual({ low: 17.5, median: 25, high: 32.5 })
  expect(summarize([7])).toEqual({ low: 7, median: 7, high: 7 })
})

it("says whether a target is met", () => {
  const samples = new Samples()
  for (const [series, millis] of Object.entries({ ours: 110, stock: 200, floor: 100 })) {
    samples.add("turn", series, millis)
    samples.add("cancel", series, millis)
  }
  const text = report(rowsOf(live, samples), [])
  expect(text).toMatch(/One short turn.*1\.10 of floor.*\*\*no\*\*/)
  expect(text).toMatch(/Cancel.*0\.55 of stock.*yes/)
})

it("judges a difference and a plain amount in the row's unit", () => {
  const samples = new Samples()
  samples.add("gap", "ours", 5)
  samples.add("gap", "roundTrip", 2.5)
  samples.add("catchUpTime", "many", 400)
  const text = report([], rowsOf(alone, samples))
  expect(text).toMatch(/Cancel in a gap.*2\.5 ms over a round trip.*≤ 2 ms.*\*\*no\*\*/)
  expect(text).toMatch(/working one.*400 ms.*≤ 1000 ms.*yes/)
})

it("runs every measure", { timeout: 300_000 }, async () => {
  const main = join(import.meta.dirname, "..", "src", "main.ts")
  const { stdout } = await promisify(execFile)(process.execPath, [main, "--smoke"])
  for (const { label } of [...live, ...alone, ...replayed]) expect(stdout).toContain(label)
  expect(stdout).toContain("OpenCode, wrapped: one short turn")
})
