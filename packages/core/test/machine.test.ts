/** Races that the search has found, in their shortest form. */
import { describe, expect, it } from "vitest"
import type { Action, Fact } from "../src/internal/machine/protocol.ts"
import { initial, noCleanup } from "../src/internal/machine/state.ts"
import { transition } from "../src/internal/machine/transition.ts"

function run(...inputs: ReadonlyArray<Fact>): ReadonlyArray<Action> {
  let state = initial
  return inputs.flatMap((input) => {
    const [next, actions] = transition(state, input)
    state = next
    return actions
  })
}

const prompt = { _tag: "Prompt", id: "p", inputId: "text" } as const
const sentByUs = { inputId: "text", origin: "user", sender: "this host" } as const
const down = { code: "unavailable", message: "down" }
const signalled = { _tag: "Announced", fenceCommand: false, undelivered: undefined } as const
const opened = {
  _tag: "Opened",
  latestStart: 1,
  cycle: "none",
  cycleIsForeign: false,
  leftInIntake: [],
  staged: false,
  queue: [],
  stopIsUnconfirmed: false,
} as const
const tagsOf = (actions: ReadonlyArray<Action>) => actions.map(({ _tag }) => _tag)

describe("the turn machine", () => {
  it("keeps a prompt that it sends again after a restart, when the stream shows the first copy's withdrawal late", () => {
    const actions = run(
      { ...opened, leftInIntake: ["text"], queue: [prompt] },
      { _tag: "CleanedUp", done: { ...noCleanup, withdraw: ["text"] } },
      { _tag: "BarrierReached", mark: 1 },
      { _tag: "Sent" },
      { _tag: "Withdrawn", inputId: "text" },
    )
    expect(tagsOf(actions)).toEqual(["CleanUp", "Barrier", "Start", "Send"])
  })

  it("starts no turn after a restart until the stream has shown the end of the cycle that it stopped", () => {
    const actions = run(
      { ...opened, cycle: "working", stopIsUnconfirmed: true, queue: [prompt] },
      { _tag: "CleanedUp", done: { ...noCleanup, interrupt: "cycle" } },
    )
    expect(tagsOf(actions)).toEqual(["CleanUp"])
  })

  it("repeats a stop whose cycle the stream shows only after the deadline, while the interrupt is under way", () => {
    const actions = run(
      { _tag: "Enqueue", queued: prompt },
      { _tag: "Stop", intent: "cancel" },
      signalled,
      { _tag: "DeadlinePassed" },
      { _tag: "CycleStarted", at: 1 },
      { _tag: "Delivered", ...sentByUs },
      { _tag: "Halted", withdrawn: [] },
    )
    expect(actions.at(-1)).toMatchObject({ _tag: "CleanUp", cleanup: { interrupt: "cycle" } })
  })

  it("does not take a stopped command's late message for a user's while the stop is still being signalled", () => {
    const actions = run(
      { _tag: "Enqueue", queued: { _tag: "Command", id: "c" } },
      { _tag: "Stop", intent: "cancel" },
      { _tag: "Unavailable", failure: down },
      { _tag: "CycleStarted", at: 1 },
      { _tag: "Delivered", inputId: "late", origin: "user", sender: "unknown" },
      { ...signalled, fenceCommand: true },
    )
    expect(actions.at(-1)?._tag).toBe("Halt")
  })

  it("keeps a cancelled command's fence up until a user's message comes through another host", () => {
    const fenced: ReadonlyArray<Fact> = [
      { _tag: "Enqueue", queued: { _tag: "Command", id: "c" } },
      { _tag: "Stop", intent: "cancel" },
      { ...signalled, fenceCommand: true },
      { _tag: "Halted", withdrawn: [] },
      { _tag: "DeadlinePassed" },
    ]
    const theirs = { inputId: "theirs", origin: "user", sender: "another host" } as const
    const theirCycle: ReadonlyArray<Fact> = [
      { _tag: "Admitted", ...theirs, turnId: "their turn" },
      { _tag: "CycleStarted", at: 1 },
      { _tag: "Delivered", ...theirs },
      { _tag: "CycleEnded", outcome: { _tag: "Completed" } },
    ]
    const fromPlugin = { inputId: "late", origin: "user", sender: "unknown" } as const
    const lastActionAfter = (...before: ReadonlyArray<Fact>) =>
      run(...before, { _tag: "CycleStarted", at: 2 }, { _tag: "Delivered", ...fromPlugin }).at(-1)?._tag
    expect(lastActionAfter(...fenced)).toBe("Halt")
    expect(lastActionAfter(...fenced, ...theirCycle)).toBe("Start")
  })

  it("stops the resumed work of a turn whose request was cancelled just after the backend died under it", () => {
    const actions = run(
      { _tag: "Enqueue", queued: prompt },
      { _tag: "CycleStarted", at: 1 },
      { _tag: "Delivered", ...sentByUs },
      { _tag: "CycleEnded", outcome: { _tag: "Failed", failure: down } },
      { _tag: "CancelRequest", id: "p" },
      { _tag: "Sent" },
      signalled,
      { _tag: "Halted", withdrawn: [] },
      { _tag: "BarrierReached", mark: 1 },
      { _tag: "CycleStarted", at: 2 },
      { _tag: "Worked" },
    )
    expect(tagsOf(actions).slice(-3)).toEqual(["End", "StartDeadline", "Halt"])
  })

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
