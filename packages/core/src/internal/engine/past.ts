/** Turns that were held elsewhere, as cycles of a history. */
import { beginStep, type Draft } from "./step.ts"
import type { Cycle } from "./transcript.ts"
import type { PastTurn } from "./types.ts"

/** The cycle belongs to no session until it is copied into one. */
export const cycleOfPastTurn = ({ content, reply }: PastTurn, mark: () => number): Cycle => {
  const sessionId = ""
  const started = mark()
  const inputId = `input ${started}`
  const draft: Draft = { entries: [{ _tag: "CycleStarted", sessionId, at: started }] }
  if (content.length > 0) {
    draft.entries.push(
      { _tag: "InputAdmitted", sessionId, inputId, origin: "user", content, at: started },
      { _tag: "InputDelivered", sessionId, inputId },
    )
  }
  const step = beginStep(draft, { sessionId, messageId: `step ${started}` }, () => {})
  reply(step)
  step.end()
  const ended = mark()
  draft.entries.push({ _tag: "CycleEnded", sessionId, at: ended, outcome: { _tag: "Completed" } })
  return { started, ended, entries: draft.entries }
}
