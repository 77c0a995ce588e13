/** Where a session's stored messages are divided when the server died and left no `idle` message. */
import { expect, it } from "vitest"
import { cyclesOf } from "../src/internal/history/cycles.ts"

const tokens = { input: 1, output: 1, reasoning: 0, cache: { read: 0, write: 0 } }
const user = (created: number) => ({ type: "user", time: { created } })
const step = (created: number, completed: number) => ({ type: "assistant", content: [], time: { created, completed } })
const wholeStep = (created: number, completed: number) => ({ ...step(created, completed), tokens })
const idle = (created: number) => ({ type: "idle", outcome: "succeeded", time: { created } })
const next = [user(51), wholeStep(52, 55), idle(56)]

it.each([
  { name: "between two steps", first: [user(1), wholeStep(2, 3)], busy: 50, known: [], ends: ["Failed 3"] },
  { name: "before the first step", first: [user(1)], busy: 50, known: [], ends: ["Failed 1"] },
  { name: "in a step that the next one closed", first: [user(1), step(2, 53)], busy: 0, known: [], ends: ["Failed 2"] },
  {
    name: "at an end that was read before",
    first: [user(1), wholeStep(2, 3)],
    busy: 0,
    known: [3],
    ends: ["Failed 3"],
  },
  { name: "nowhere, and a steer was read", first: [user(1), wholeStep(2, 3)], busy: 1, known: [56], ends: [] },
  { name: "nowhere, and the clock was set back", first: [user(60), wholeStep(2, 3)], busy: 50, known: [], ends: [] },
])("finds the cycles if the server died $name", ({ first, busy, known, ends }) => {
  const state = { session: { time: { busy, idle: 56 } }, messages: [...first, ...next], inbox: [], active: false }
  const cycles = cyclesOf({ ...state, isKnownEnd: (time: number) => known.some((end) => end === time) } as never)
  expect(cycles.map(({ end }) => `${end?.outcome._tag} ${end?.at}`)).toEqual([...ends, "Completed 56"])
})
