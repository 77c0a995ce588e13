/** What a schedule on two agents may do. Each takes a few things and leaves out the rest, so that they meet each other often. */
import type { Dice } from "../dice.ts"

export const agentNames = ["north", "south"] as const

export type AgentName = (typeof agentNames)[number]

export const otherThan = (agent: AgentName): AgentName => (agent === "north" ? "south" : "north")

/**
 * A `full` disk fails every write, and can still remove a record. A `nearly full` one fails half of the writes, and has
 * stored some of those all the same. A `read-only` one cannot remove a record either.
 */
export type Disk = "working" | "full" | "nearly full" | "read-only"

export type Plan = ReturnType<typeof makePlan>

export const makePlan = (dice: Dice) => ({
  /** What the disk turns into from time to time. */
  disk: dice.pick<Disk>(["working", "working", "full", "full", "nearly full", "read-only"]),
  /** Each write to the journal's store takes up to 20 ms. */
  slowStore: dice.chance(40),
  stops: dice.chance(70),
  restarts: dice.chance(65),
  freezes: dice.chance(35),
  /** A command hands its work to a child session on the other agent. */
  delegates: dice.chance(35),
  /** An agent's quota is spent from time to time. */
  limits: dice.chance(30),
  loops: dice.chance(35),
  leaves: dice.chance(35),
  creates: dice.chance(25),
  length: 6 + dice.below(12),
})
