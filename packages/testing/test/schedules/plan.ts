/** What a schedule may do. Each takes a few things and leaves out the rest, so that they meet each other often. */
import type { Dice } from "./dice.ts"
import type { Version } from "./editor.ts"

export interface Plan {
  readonly version: Version
  /**
   * `slow` delays and reorders replies, loses some, and holds and cuts the stream, all within the deadlines. `hostile`
   * also refuses calls, never answers some, and keeps the stream down.
   */
  readonly weather: "calm" | "slow" | "hostile"
  /** In hostile weather, these calls fail half of the time. */
  readonly frail: ReadonlyArray<string>
  readonly commands: ReadonlyArray<"host" | "remote" | "deaf">
  readonly steers: boolean
  readonly stops: boolean
  readonly wakes: boolean
  readonly tools: boolean
  /** Of the model and of executors. */
  readonly failures: boolean
  readonly cuts: boolean
  /** The client disconnects or closes the session, and a new one loads it. */
  readonly reloads: boolean
  readonly fence: boolean
  readonly bufferedEvents: number
  readonly length: number
}

export function makePlan(dice: Dice, version: Version): Plan {
  const history = dice.pick(["cuts", "reloads", "neither"])
  // Nothing can keep a deaf executor from writing to a session that is being cut.
  const kinds = history === "cuts" ? (["host", "remote"] as const) : (["host", "remote", "deaf"] as const)
  return {
    version,
    weather: dice.pick(["calm", "slow", "slow", "hostile", "hostile"]),
    frail: dice.pick([[], ["admit"], ["withdraw"], ["interrupt"], ["barrier"], ["snapshot"], ["commit", "clear"]]),
    commands: kinds.filter(() => dice.chance(45)),
    steers: dice.chance(60),
    stops: dice.chance(75),
    wakes: dice.chance(35),
    tools: dice.chance(50),
    failures: dice.chance(25),
    cuts: history === "cuts",
    reloads: history === "reloads",
    fence: dice.chance(50),
    bufferedEvents: dice.pick([4, 4096, 4096]),
    length: 4 + dice.below(14),
  }
}
