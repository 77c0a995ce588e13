import { describe, expect, it } from "vitest"
import { quick, search } from "./bounds.ts"
import { describeViolation, type Move, Violation, walk } from "./walk.ts"

describe("the turn machine keeps its invariants in every order of", () => {
  for (const scene of quick) {
    // The walk is synchronous, so a time limit could not stop it, and would only fail it on a slow machine.
    it(scene.name, { timeout: 0 }, () => {
      const { actsReached, violation } = search(scene)
      expect(violation && describeViolation(violation)).toBeUndefined()
      expect(actsReached).toBe(scene.acts.length)
    })
  }
})

describe("the walk", () => {
  type Counter = { n: number }
  const add = (amount: number, modulus = Infinity): Move<Counter> => [
    `+${amount}`,
    (state) => void (state.n = (state.n + amount) % modulus),
  ]

  it("visits each state once", () => {
    expect(walk({ n: 0 }, ({ n }) => (n < 9 ? [add(1), add(2)] : []))).toEqual({ states: 11, moves: 18 })
  })

  it("gives the shortest path to a violation", () => {
    const { violation } = walk({ n: 0 }, ({ n }) => {
      if (n === 11) throw new Violation("odd", "eleven")
      return [add(1), add(5)]
    })
    expect(violation).toEqual({ check: "odd", message: "eleven", path: ["+1", "+5", "+5"] })
  })

  it("reports a run that goes round, or on, for ever", () => {
    expect(walk({ n: 0 }, () => [add(1, 3)]).violation?.message).toContain("round")
    expect(walk({ n: 0 }, () => [add(1)]).violation?.message).toContain("never ends")
  })
})
