/** What the client is shown of a turn beside its messages: that it is a round, and in a history its command and its failure. */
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

/** No prompt is open to carry the failure of a turn in a history, so a line of text does. A cut-off turn has its remark. */
const showFailure = (state: SessionState, { outcome }: Turn.UpdateOf<"TurnEnded">): Transition => {
  if (outcome._tag !== "Failed" || outcome.failure.code === "cut-off") return [state, []]
  const text = `The turn failed. ${Size.label(outcome.failure.message)}`
  return remark(state, { _tag: "Remark", sessionId: sessionIdOf(state), text })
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
      const [next, failure] = showFailure(shown, input)
      return [next, [...command, ...failure]]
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
