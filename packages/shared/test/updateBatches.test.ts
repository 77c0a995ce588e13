import { expect, it } from "vitest"
import { BatchReader, batchesOf } from "../src/updateBatches.ts"

const text = (length: number) => ({ _tag: "TextDelta", text: "é".repeat(length) })
const replay = (updates: Array<unknown>) => ({ _tag: "Replayed", history: true, updates })

it("carries replays and live updates whole and in order, in batches that do not grow with them", () => {
  const many = Array.from({ length: 200 }, (_, index) => text(100 * index))
  const updates = [replay(many), text(1), replay([]), replay([text(2)]), ...many]
  const batches = [...batchesOf(updates)]
  expect(Math.max(...batches.map(({ length }) => length))).toBeLessThan(300_000)
  const reader = new BatchReader()
  expect(batches.flatMap((batch) => reader.read(batch))).toEqual(updates)
})

it("reads a text only when its batch is due", () => {
  let reads = 0
  const stored = {
    get text() {
      reads++
      return "x".repeat(1_000_000)
    },
  }
  batchesOf([replay([stored, stored, stored])]).next()
  expect(reads).toBe(1)
})
