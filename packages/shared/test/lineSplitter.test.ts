import { once } from "node:events"
import { PassThrough } from "node:stream"
import { expect, it } from "@effect/vitest"
import { LineSplitter, readLines } from "../src/lineSplitter.ts"

it("keeps an unfinished line until its end arrives, or until it is taken", () => {
  const splitter = new LineSplitter()
  expect(splitter.push("one\ntw")).toEqual(["one"])
  expect(splitter.push("o\nthree")).toEqual(["two"])
  expect(splitter.unfinishedLength).toBe(5)
  expect(splitter.takeUnfinished()).toBe("three")
  expect(splitter.push("four\n")).toEqual(["four"])
})

it("reads CRLF, blank lines, U+2028 and characters that are split between chunks", async () => {
  const stream = new PassThrough()
  const lines: Array<string> = []
  readLines(stream, (line) => lines.push(line))
  for (const byte of Buffer.from("café\r\n\r\na\u2028b\n")) stream.write(Buffer.of(byte))
  await once(stream.end(), "end")
  expect(lines).toEqual(["café", "a\u2028b"])
})
