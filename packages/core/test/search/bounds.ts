/** How far the search goes. */
import { type Act, allActs, type Bound, movesWithin } from "./moves.ts"
import { type Report, walk } from "./walk.ts"
import { start } from "./world.ts"

export interface Scene extends Bound {
  readonly name: string
}

const stop: ReadonlyArray<Act> = ["cancel", "request-cancel", "close"]

function scene(faults: number, ...acts: ReadonlyArray<Act | "stop" | "any">): Scene {
  return {
    name: `${acts.join(", ")}; ${faults} ${faults === 1 ? "fault" : "faults"}`,
    acts: acts.map((act) => (act === "any" ? allActs : act === "stop" ? stop : [act])),
    faults,
  }
}

/** The other acts need a turn or a cycle. Splitting a scene by its first act keeps its memory down. */
const openers: ReadonlyArray<Act> = ["prompt", "command", "deaf command", "cut", "wake", "cancel", "close", "delete"]

/** Smallest first. */
export const quick: ReadonlyArray<Scene> = [
  scene(0, "any", "any"),
  scene(1, "cut", "wake", "steer", "prompt"),
  scene(1, "command", "executor's message", "cancel", "prompt"),
  scene(1, "prompt", "steer", "another client's interrupt"),
  scene(1, "deaf command", "cancel", "executor's message", "prompt"),
  scene(1, "prompt", "cancel", "command"),
  scene(2, "prompt", "steer"),
  scene(1, "any", "any"),
  scene(0, "any", "any", "any"),
]

export const deep: ReadonlyArray<Scene> = [
  scene(2, "any", "any"),
  ...openers.map((first) => scene(1, first, "any", "any")),
  scene(2, "prompt", "cancel", "prompt"),
  scene(1, "prompt", "steer", "cancel", "prompt"),
  scene(1, "prompt", "stop", "stop", "prompt"),
  scene(1, "command", "executor's message", "executor's message", "stop", "prompt"),
  scene(0, "command", "executor's message", "steer", "stop", "prompt"),
  scene(0, "deaf command", "stop", "executor's message", "wake", "prompt"),
]

export const search = (bound: Bound): Report => walk(start, movesWithin(bound))
