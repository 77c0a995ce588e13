import { expect, it } from "@effect/vitest"
import { patchOf } from "../../src/internal/v2/patch.ts"

const numbered = (word: string, length: number) => Array.from({ length }, (_, index) => `${word} ${index}\n`)

const hunkLines = (before: Array<string>, after: Array<string>) =>
  patchOf({ path: "/file", oldText: before.join(""), newText: after.join("") })!
    .split(/(?<=\n)/)
    .slice(3)

it("shows only the ends of a large file whose first and last line changed", () => {
  const before = numbered("line", 2100)
  expect(hunkLines(before, before.with(0, "first\n").with(-1, "last\n")).join("")).toBe(
    "@@ -1,4 +1,4 @@\n-line 0\n+first\n line 1\n line 2\n line 3\n" +
      "@@ -2097,4 +2097,4 @@\n line 2096\n line 2097\n line 2098\n-line 2099\n+last\n",
  )
})

// A search without a bound takes minutes for these texts, and so passes the test's time limit.
it("replaces a large text with an unrelated one in bounded time", () => {
  const [before, after] = [numbered("old", 100_000), numbered("new", 100_000)]
  const expected = [
    "@@ -1,100000 +1,100000 @@\n",
    ...before.map((line) => `-${line}`),
    ...after.map((line) => `+${line}`),
  ]
  expect(hunkLines(before, after).join("") === expected.join("")).toBe(true)
})
