import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { noteIfUntested, tested } from "../src/opencode/testedVersions.ts"

it.each([
  ["2.0.9", "is older than"],
  ["2.1.1", "is older than"],
  ["2.2.6", "is newer than"],
  ["2.2.10", "is newer than"],
  ["2.10.0-beta.1", "is newer than"],
  ["3.0.0", "is newer than"],
  ["0.0.0-dev-202701", "is not a release"],
  ["local", "is not a release"],
])("says that OpenCode %s %s", (version, words) => {
  expect(noteIfUntested(version)).toMatchObject([{ status: "note", text: expect.stringContaining(words) }])
})

it.each(["2.1.2", "2.1.10", "2.2.5", "2.2.5+build"])("says nothing of OpenCode %s", (version) => {
  expect(noteIfUntested(version)).toEqual([])
})

it("names the releases that the docs list as tested", () => {
  const page = readFileSync(new URL("../../../docs/reference/agents.md", import.meta.url), "utf8")
  expect(page.match(/(?<=^\| )\d+\.\d+\.\d+/gm)).toEqual([tested.newest, tested.oldest])
})
