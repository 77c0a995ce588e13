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

/** The other acts do nothing in a new session. Splitting a scene by its first act keeps its memory down. */
const openers: ReadonlyArray<Act> = [
  "prompt",
  "command",
  "deaf command",
  "cut",
  "wake",
  "another host's prompt",
  "cancel",
  "close",
  "delete",
]

export const quick: ReadonlyArray<Scene> = [
  scene(0, "any", "any"),
  scene(0, "prompt", "prompt", "command", "move", "edit"),
  scene(0, "command", "prompt", "disconnect that continues", "executor's message", "attach", "cut"),
  scene(0, "prompt", "steer", "disconnect", "attach", "prompt"),
  scene(0, "prompt", "command", "host restart", "stop"),
  scene(0, "prompt", "cancel", "host restart", "command"),
  scene(1, "prompt", "cancel", "outage"),
  scene(0, "prompt", "cancel", "outage", "disconnect", "attach", "prompt"),
  scene(0, "prompt", "resuming restart", "stop", "prompt"),
  scene(1, "prompt", "resuming restart", "cancel"),
  scene(0, "prompt", "stop", "resuming restart", "host restart"),
  scene(0, "another host's prompt", "prompt", "stop"),
  scene(0, "deaf command", "cancel", "another host's prompt", "close"),
  scene(0, "deaf command", "wake", "cancel", "wake"),
  scene(1, "cut", "wake", "steer", "prompt"),
  scene(1, "command", "executor's message", "cancel", "prompt"),
  scene(1, "prompt", "steer", "another client's interrupt"),
  scene(1, "deaf command", "cancel", "executor's message", "prompt"),
  scene(1, "deaf command", "executor's message", "cancel"),
  scene(1, "prompt", "cancel", "command"),
  scene(1, "prompt", "cancel", "wake"),
  scene(1, "wake", "prompt", "cancel"),
  scene(1, "wake", "wake", "cancel"),
  scene(1, "prompt", "another host's prompt", "cancel"),
  scene(1, "deaf command", "cancel", "another host's prompt"),
  scene(0, "another host's prompt", "close", "host restart"),
  scene(0, "prompt", "usage limit", "prompt"),
  scene(0, "prompt", "prompt", "usage limit", "usage limit"),
  scene(0, "unattended prompt", "usage limit", "any"),
  scene(1, "unattended prompt", "usage limit", "host restart"),
  scene(1, "unattended prompt", "usage limit", "steer"),
  scene(1, "prompt", "prompt", "usage limit"),
  scene(0, "command", "executor's message", "prompt", "usage limit"),
  scene(2, "prompt", "steer"),
  scene(2, "prompt", "cancel"),
  scene(1, "any", "any"),
  scene(0, "prompt", "any", "any"),
  scene(0, "command", "any", "any"),
]

export const deep: ReadonlyArray<Scene> = [
  scene(2, "any", "any"),
  ...openers.map((first) => scene(1, first, "any", "any")),
  scene(2, "prompt", "cancel", "prompt"),
  scene(1, "prompt", "steer", "cancel", "prompt"),
  scene(1, "unattended prompt", "usage limit", "any"),
  scene(1, "prompt", "stop", "stop", "prompt"),
  scene(1, "command", "executor's message", "executor's message", "stop", "prompt"),
  scene(0, "command", "executor's message", "steer", "stop", "prompt"),
  scene(0, "deaf command", "stop", "executor's message", "wake", "prompt"),
]

/** `actsReached` is the most acts in any run. A scene whose last act can never happen would check less than it says. */
export function search(bound: Bound): Report & { readonly actsReached: number } {
  const movesOf = movesWithin(bound)
  let actsReached = 0
  const report = walk(start, (world) => {
    actsReached = Math.max(actsReached, world.acts)
    return movesOf(world)
  })
  return { ...report, actsReached }
}
