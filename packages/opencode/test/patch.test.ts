import { expect, it } from "vitest"
import * as Patch from "../src/internal/tools/patch.ts"

it.each([
  ["two hunks", "a\nb\nc\nd\ne\n", "A\nb\nc\nd\ne\nf\n", "@@ -1,2 +1,2 @@\n-a\n+A\n b\n@@ -5,1 +5,2 @@\n e\n+f\n"],
  ["an empty file", "", "a\n", "@@ -0,0 +1,1 @@\n+a\n"],
  ["a final line break", "a", "a\n", "@@ -1,1 +1,1 @@\n-a\n\\ No newline at end of file\n+a\n"],
  ["lines that look like headers", "-- a\n", "++ b\n", "--- f\n+++ f\n@@ -1 +1 @@\n--- a\n+++ b\n"],
  ["stripped indentation", "x\n\t\ta\n\t\n\tb\n", "x\n\t\tA\n\n\t\n\tb\n", "@@ -2,3 +2,4 @@\n-\ta\n+\tA\n+\n \n b\n"],
])("a patch with %s gives each side from the other", (_, before, after, patch) => {
  const hunks = Patch.parse(patch)
  expect([Patch.apply(hunks, before, "old"), Patch.apply(hunks, after, "new")]).toEqual([after, before])
})

it.each(["a\nx\n", "a\n", "xa\nxb\n", "  a\nb\n", "a\r\nb\r\n"])("a patch does not fit the changed file %j", (file) => {
  expect(Patch.apply(Patch.parse("@@ -1,2 +1,2 @@\n a\n-b\n+c\n"), file, "old")).toBeUndefined()
})
