/** What the agent says for a turn that has shown no text, to an editor that needs some. */
import type { Turn } from "@acp-lifetime/core"
import { excerpt } from "@acp-lifetime/shared/excerpt"
import { commandLine } from "../translation/content.ts"
import { stopReasonOf } from "../translation/outcomes.ts"

/** The reply to a prompt with nothing in it. */
export const toEmptyPrompt = "No new message arrived, so the model was not called. If you wrote one, send it again."

/** The reply, or `undefined` if the prompt's answer says enough: the user stopped the turn, or gets its error. */
export const toSilentTurn = ({ command }: Turn.Request, outcome: Turn.Outcome): string | undefined => {
  const typed = command && `\`${excerpt(commandLine(command)).replaceAll("`", "'")}\``
  if (outcome._tag === "Completed") return typed ? `Ran ${typed}.` : "The model ended its turn without a reply."
  if (outcome._tag !== "Failed") return undefined
  const { failure } = outcome
  // An executor that fails before anything is shown has mostly refused its arguments, which is no fault of the agent's.
  if (typed && failure.code === "command") return `Could not run ${typed}. ${failure.message}`
  return stopReasonOf(failure) && `The model stopped without a reply. ${failure.message}`
}
