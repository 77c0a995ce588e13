/** Keeps what a result needs from a session's updates. Unlike a transcript, it does not grow with the work. */
import type { Usage } from "@acp-lifetime/core/SessionEvent"
import type { Outcome, Update, UpdateOf } from "@acp-lifetime/core/Turn"
import { sumOf } from "@acp-lifetime/shared/usage"
import { type Ending, endingOf, type Result } from "../../Job.ts"

export interface Tally {
  /** Whether the tally covers the session from its start. */
  readonly isWhole: boolean
  /** Whether the tally has the latest reply and outcome. It may then still lack the usage, the cost and the count of turns. */
  readonly hasEnd: boolean
  readonly turns: number
  /** How the latest turn ended. */
  readonly outcome?: Outcome | undefined
  readonly reply: string
  /** The message that `reply` is the text of. */
  readonly partId?: string | undefined
  readonly usage?: Usage | undefined
  readonly cost?: number | undefined
  /** Whether the session has run a tool or a command, without which it has no work in the background. */
  readonly hasActed: boolean
}

/** The tally of a session in which nothing has happened. */
export const emptyTally: Tally = { isWhole: true, hasEnd: true, turns: 0, reply: "", hasActed: false }

/** The tally of a session whose past has not been read. */
export const unreadTally: Tally = { ...emptyTally, isWhole: false, hasEnd: false }

/** The kinds of update that a tally reads. */
export const tallyUpdates = [
  "Replayed",
  "TurnStarted",
  "TurnEnded",
  "TextDelta",
  "TextEnded",
  "ToolStarted",
  "StepEnded",
  "RolledBack",
  "Restored",
] as const

const cutOff: Ending = { outcome: "failed", reason: "The work was cut off before its turn had ended." }

/** How the latest turn ended, in a session where none runs. */
export const endingOfTally = ({ outcome, turns }: Tally): Ending =>
  outcome ? endingOf(outcome) : turns > 0 ? cutOff : { outcome: "done" }

/** The result of work of which nothing is known but its ending. */
export const bareResult = (sessionId: string, ending: Ending): Result => ({
  sessionId,
  ...ending,
  reply: "",
  requests: [],
  refused: [],
  rounds: 0,
})

/** The result of work that is no job. */
export const resultOfTally = (sessionId: string, { reply, usage, cost, isWhole }: Tally, ending: Ending): Result => ({
  ...bareResult(sessionId, ending),
  reply,
  ...(isWhole && usage && { usage }),
  ...(isWhole && cost !== undefined && { cost }),
})

/** The result of a session that is at rest, from a `Replayed` with history. Only the whole history gives the totals. */
export function resultOfHistory(sessionId: string, replayed: Update): Result {
  const tally = count(sessionId, emptyTally, replayed)
  return resultOfTally(sessionId, tally, endingOfTally(tally))
}

function tallyOfReplay(sessionId: string, { updates, hasEarlierTurns }: UpdateOf<"Replayed">): Tally {
  const tally = updates.reduce((soFar, each) => count(sessionId, soFar, each), emptyTally)
  if (!hasEarlierTurns) return tally
  // After nothing but wakes, the reply may be that of an earlier turn.
  const hasEnd = tally.reply !== "" || updates.some((each) => each._tag === "TurnStarted" && each.kind !== "wake")
  return { ...tally, isWhole: false, hasEnd, hasActed: true }
}

/** Gives the tally after an update. */
export function count(sessionId: string, tally: Tally, update: Update): Tally {
  switch (update._tag) {
    case "Replayed":
      if (!update.history || (update.hasEarlierTurns && tally.isWhole)) return tally
      return tallyOfReplay(sessionId, update)
    case "TurnStarted": {
      // The reply stays through a wake in which the model writes nothing.
      const reply = update.kind === "wake" ? tally.reply : ""
      const hasActed = tally.hasActed || update.kind !== "prompt"
      return { ...tally, turns: tally.turns + 1, outcome: undefined, reply, partId: undefined, hasActed }
    }
    case "TurnEnded":
      return { ...tally, outcome: update.outcome }
    case "TextDelta":
    case "TextEnded": {
      const { partId, text } = update
      if (update.sessionId !== sessionId || update.kind !== "text" || text === "") return tally
      const continues = update._tag === "TextDelta" && partId === tally.partId
      return { ...tally, partId, reply: continues ? tally.reply + text : text }
    }
    case "ToolStarted":
      return { ...tally, hasActed: true }
    case "StepEnded":
      return {
        ...tally,
        usage: update.usage ? sumOf(tally.usage, update.usage) : tally.usage,
        cost: update.cost === undefined ? tally.cost : (tally.cost ?? 0) + update.cost,
      }
    case "RolledBack":
    case "Restored":
      return { ...tally, isWhole: false, hasEnd: false }
    default:
      return tally
  }
}
