import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import { report } from "../src/report.ts"
import { Samples, summarize } from "../src/samples.ts"
import { all } from "../src/targets.ts"
import { expectIn, Tally, timedText } from "../src/timing.ts"

it("gives the median and the quartiles", () => {
  expect(summarize([40, 10, 30, 20])).toEqual({ low: 17.5, median: 25, high: 32.5 })
  expect(summarize([7])).toEqual({ low: 7, median: 7, high: 7 })
})

it("says whether a target is met", () => {
  const samples = new Samples()
  for (const [series, millis] of Object.entries({ ours: 110, stock: 100 })) {
    samples.add("turn", series, millis)
    samples.add("cancel", series, millis)
  }
  samples.add("flushes", "ours", 2.04)
  samples.add("notice", "ours", 100)
  const text = report(samples)
  expect(text).toMatch(/One short turn.*1\.10 of stock.*\*\*no\*\*/)
  expect(text).toMatch(/Cancel.*1\.10 of stock.*yes/)
  expect(text).toMatch(/flushes.*2\.04.*\*\*no\*\*/)
  expect(text).toMatch(/its notice.*yes/)
})

it("fails a measure whose text did not all arrive", async () => {
  const text = new Tally()
  await expect(timedText(text, 5, async () => text.add(4))).rejects.toThrow("Expected 5 characters")
  expect(() => expectIn("one, three", "one", "two")).toThrow('Expected "two"')
})

it("runs every measure", { timeout: 300_000 }, async () => {
  const main = join(import.meta.dirname, "..", "src", "main.ts")
  // Most steps wait for one process to start, so two halves at once take little longer than one.
  const halves = ["targets", "replay,ways"].map((only) =>
    promisify(execFile)(process.execPath, [main, "--smoke", "--only", only]),
  )
  await Promise.allSettled(halves)
  const stdout = (await Promise.all(halves)).map(({ stdout }) => stdout).join("")
  const isSkipped = (label: string): boolean => label.startsWith("Page") && stdout.includes("no Chromium")
  for (const { label } of all) if (!isSkipped(label)) expect(stdout).toContain(label)
})
