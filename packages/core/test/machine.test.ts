/** Races that the search has found, in their shortest form. */
import { describe, expect, it } from "vitest"
import type { Action, Input } from "../src/internal/machine/protocol.ts"
import { initial } from "../src/internal/machine/state.ts"
import { transition } from "../src/internal/machine/transition.ts"

function run(...inputs: ReadonlyArray<Input>): ReadonlyArray<Action> {
  let state = initial
  return inputs.flatMap((input) => {
    const [next, actions] = transition(state, input)
    state = next
    return actions
  })
}

describe("the turn machine", () => {
  it("fails a prompt that a restart left unread, though another cycle completed during its turn", () => {
    const actions = run(
      { _tag: "Enqueue", queued: { _tag: "Prompt", id: "p", inputId: "text" } },
      { _tag: "CycleStarted", at: 1 },
      { _tag: "Admitted", inputId: "text", origin: "user", turnId: "p", sender: "this host" },
      { _tag: "Sent" },
      { _tag: "CycleEnded", outcome: { _tag: "Completed" } },
      { _tag: "Resynced", started: 1 },
      { _tag: "BarrierReached", mark: 1 },
      { _tag: "Withdrawn", inputId: "text" },
      { _tag: "StrandedWithdrawn", earlierOutcome: undefined },
    )
    expect(actions.at(-1)).toMatchObject({ _tag: "End", outcome: { failure: { code: "unavailable" } } })
  })

  it("gives the two wakes of one cycle, either side of an outage, different ids", () => {
    const actions = run(
      { _tag: "CycleStarted", at: 1 },
      { _tag: "Worked" },
      { _tag: "Unavailable", failure: { code: "unavailable", message: "down" } },
      { _tag: "Worked" },
    )
    expect(new Set(actions.flatMap((action) => (action._tag === "Start" ? [action.id] : []))).size).toBe(2)
  })
})
