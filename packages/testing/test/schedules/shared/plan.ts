/** What a shared schedule may do. Each takes a few things and leaves out the rest, so that they meet each other often. */
import type { Dice } from "../dice.ts"
import type { Version } from "../editor.ts"

export const commandKinds = ["plain", "resumable", "continuing"] as const

export type Plan = ReturnType<typeof makePlan>

export const makePlan = (dice: Dice, version: Version) => ({
  /** The first client speaks this version. In a schedule for v2, a third of the others speak v1. */
  version,
  weather: dice.pick(["calm", "slow"] as const),
  whenUnattended: dice.pick(["disconnect", "continue"] as const),
  commands: commandKinds.filter(() => dice.chance(40)),
  stops: dice.chance(40),
  queueEdits: dice.chance(40),
  questions: dice.chance(35),
  subagents: dice.chance(30),
  stalls: dice.chance(50),
  leaves: dice.chance(60),
  restarts: dice.chance(50),
  outages: dice.chance(35),
  defects: dice.chance(15),
  /** The percentage of the model's steps that last long enough to show a stop that was lost. */
  longSteps: dice.pick([10, 30, 90]),
  /** Each write to the journal's store takes up to 20 ms. */
  slowStore: dice.chance(50),
  bufferedEvents: dice.pick([4, 4096]),
  length: 4 + dice.below(10),
})
