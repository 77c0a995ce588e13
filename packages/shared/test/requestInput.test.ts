import { expect, it } from "vitest"
import { inputBeyondDiffs } from "../src/requestInput.ts"

const view = { kind: "edit", diffs: [{ path: "/a", oldText: "Ann", newText: "Bea" }] }
const input = { path: "/a", old: "Ann", new: "Bea", everywhere: true }

it("gives what a wrapped agent's diff leaves out, and nothing beside a backend's own preview", () => {
  expect(inputBeyondDiffs({ view, native: { toolCall: {} } }, input)).toEqual([["everywhere", true]])
  expect(inputBeyondDiffs({ view }, input)).toEqual([])
})
