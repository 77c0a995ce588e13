/** The text that the agent shows for a turn that has shown none, if the editor needs text. */
import type { Turn } from "@acp-lifetime/core"
import { excerpt } from "@acp-lifetime/shared/excerpt"
import { commandLine } from "../translation/content.ts"
import { stopReasonOf } from "../translation/outcomes.ts"

/** The reply to a prompt with nothing in it. */
export const toEmptyPrompt = "No new message arrived, so the model was not called. If you wrote one, send it again."

/**
 * Gives the reply for a turn without text. Gives `undefined` if the user stopped the turn, or will be shown the turn's
 * error.
 */
export const toSilentTurn = ({ command }: Turn.Request, outcome: Turn.Outcome): string | undefined => {
  const typed = command && `\`${excerpt(commandLine(command)).replaceAll("`", "'")}\``
  if (outcome._tag === "Completed") return typed ? `Ran ${typed}.` : "The model ended its turn without a reply."
  if (outcome._tag !== "Failed") return undefined
  const { failure } = outcome
  // An executor that fails before showing anything has usually rejected its arguments, which is not an error of the
  // agent.
  if (typed && failure.code === "command") return `Could not run ${typed}. ${failure.message}`
  return stopReasonOf(failure) && `The model stopped without a reply. ${failure.message}`
}
