/** What the client is shown of a turn beside its messages: that it is a round, and in a history its command and its outcome. */
import type { Turn } from "@acp-lifetime/core"
import * as Size from "../transport/frameSize.ts"
import { userMessage } from "./inputs.ts"
import { remark } from "./notices.ts"
import { sessionIdOf, type SessionState, type Transition } from "./state.ts"
import type { Input } from "./types.ts"

/** Shows a command of a history that none of its inputs has shown. A command need not send any. */
const showCommand = (state: SessionState): Transition => {
  const { unshownCommand: prompted } = state
  if (!prompted) return [state, []]
  const next = { ...state, unshownCommand: undefined, shownCommand: prompted.turnId }
  return [next, state.shownCommand === prompted.turnId ? [] : userMessage(state, prompted.turnId, prompted)]
}

const lineOf = (outcome: Turn.Outcome): string | undefined => {
  switch (outcome._tag) {
    case "Completed":
      return undefined
    case "Failed":
      // A turn that was cut off has a remark of its own.
      return outcome.failure.code === "cut-off" ? undefined : `The turn failed. ${Size.label(outcome.failure.message)}`
    case "Interrupted":
      return outcome.reason === "declined" ? "The turn ended, because a request was declined." : "The turn was stopped."
    case "Stopped":
      return outcome.intent === "disconnect" ? "The turn ended with its editor." : "The turn was stopped."
  }
}

/** No prompt is open to carry the outcome of a turn in a history, so a line of text tells of one that did not complete. */
const showOutcome = (state: SessionState, { outcome }: Turn.UpdateOf<"TurnEnded">): Transition => {
  const text = lineOf(outcome)
  return text ? remark(state, { _tag: "Remark", sessionId: sessionIdOf(state), text }) : [state, []]
}

/** Follows the turns of a history. Its outputs go before those that the input itself has. */
export const inHistory = (state: SessionState, input: Input): Transition => {
  switch (input._tag) {
    case "TurnStarted":
      return [{ ...state, round: input.round }, []]
    case "Prompted":
      // A message is shown where it is delivered, which is just before this.
      if (!input.command || state.shownCommand === input.turnId) return [{ ...state, round: undefined }, []]
      return [{ ...state, round: undefined, unshownCommand: input }, []]
    case "TurnEnded": {
      const [shown, command] = showCommand(state)
      const [next, outcome] = showOutcome(shown, input)
      return [next, [...command, ...outcome]]
    }
    case "CommandRan":
    case "StepStarted":
    case "Remark":
    case "GoalChanged":
      return input.sessionId === sessionIdOf(state) ? showCommand(state) : [state, []]
    default:
      return [state, []]
  }
}
