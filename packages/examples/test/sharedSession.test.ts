import { expect, it } from "@effect/vitest"
import { emptyDirectory, example, run } from "./support.ts"

it("three clients share one session", async () => {
  const lines: Array<string> = []
  const { code } = await run(example("shared-session", await emptyDirectory()), (line) => lines.push(line)).exited
  expect([code, ...lines]).toEqual([
    0,
    "viewer: > Write my notes",
    "reviewer: Writing notes.txt…",
    "viewer: Writing notes.txt, done.",
    "viewer: Completed",
  ])
})
