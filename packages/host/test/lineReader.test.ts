import { expect, it } from "vitest"
import { framed, headingOf, LineReader } from "../src/internal/store/logFile.ts"

it("reads the same lines at every size of chunk, from memory that is used again", () => {
  const lines = ["Größe 日本語 ✅", "x".repeat(100), "é"]
  const cutShort = framed("A crash has cut this line short.").slice(0, -1)
  const file = Buffer.from(headingOf("s") + framed(lines[0]) + cutShort + lines.slice(1).map(framed).join(""))
  const expected = lines.map((line) => [line, file.lastIndexOf(`${line}\n`)])

  for (let size = 1; size <= file.length; size++) {
    const found = []
    const reader = new LineReader("file", (line, offset) => found.push([line, offset]))
    const chunk = Buffer.alloc(size)
    for (let at = 0; at < file.length; at += size) reader.read(chunk.subarray(0, file.copy(chunk, 0, at)))
    expect(found, `in chunks of ${size} bytes`).toEqual(expected)
  }
})
