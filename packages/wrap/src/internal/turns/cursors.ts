/**
 * Finds where the agent's copy of a conversation has to be cut. An agent reports a cursor before some turns and after
 * others, in the same form, so a cursor's meaning is read from its position among the entries of the history.
 */
import type { CycleEngine } from "@acp-lifetime/model"
import { at, type Fields, stringAt } from "@acp-lifetime/shared/json"

type Entries = CycleEngine.Session["entries"]

/** The memo for a prompt that is sent to the agent's session with this id. */
export const promptMemo = (agentSessionId: string): Fields => ({ isPrompted: true, agentSessionId })

/** `reportedIn` is the agent's session that the cursor belongs to. A fork of that session may not know the cursor. */
export interface Cursor {
  readonly _tag: "Cursor"
  readonly cursorId: string
  readonly reportedIn: string | undefined
}

/** A place in the agent's copy. It is `Unknown` if no cursor is certain to lie there. */
export type Place = Cursor | { readonly _tag: "Start" | "End" | "Unknown" }

/** What the agent was sent or has sent. A `Steer` is an input that was delivered in the middle of a step. */
type Sign = Cursor | { readonly _tag: "Prompt" | "Output" } | { readonly _tag: "Input" | "Steer"; readonly id: string }

const signsOf = (entries: Entries): ReadonlyArray<Sign> => {
  let reportedIn: string | undefined
  let isInStep = false
  return entries.flatMap((entry): ReadonlyArray<Sign> => {
    if (entry._tag === "StepStarted") isInStep = true
    if (entry._tag === "StepEnded" || entry._tag === "CycleEnded") isInStep = false
    if (entry._tag === "InputDelivered") return [{ _tag: isInStep ? "Steer" : "Input", id: entry.inputId }]
    if (entry._tag === "TextEnded" || entry._tag === "ToolStarted") return [{ _tag: "Output" }]
    if (entry._tag !== "Memo") return []
    const cursorId = stringAt(entry.value, "cursorId")
    if (cursorId !== undefined) return [{ _tag: "Cursor", cursorId, reportedIn }]
    if (!at(entry.value, "isPrompted")) return []
    reportedIn = stringAt(entry.value, "agentSessionId")
    return [{ _tag: "Prompt" }]
  })
}

/** Leaves out the inputs that began a step. One that no prompt follows has never reached the agent. */
const withoutInputs = (signs: ReadonlyArray<Sign>): ReadonlyArray<Sign> => signs.filter(({ _tag }) => _tag !== "Input")

/** Whether the input was sent to the agent in one prompt with the input before it. */
const sharesPrompt = (entries: Entries, inputId: string): boolean => {
  const index = entries.findIndex((entry) => entry._tag === "InputAdmitted" && entry.inputId === inputId)
  return entries[index - 1]?._tag === "InputDelivered"
}

/** The place at which the agent's copy ends before this input. Gives `undefined` if the history has no such input. */
export function placeBefore(entries: Entries, inputId: string): Place | undefined {
  const signs = signsOf(entries)
  const index = signs.findIndex((sign) => "id" in sign && sign.id === inputId)
  if (index < 0) return undefined
  if (signs[index]?._tag === "Steer" || sharesPrompt(entries, inputId)) return { _tag: "Unknown" }
  const [earlier, later] = [withoutInputs(signs.slice(0, index)), withoutInputs(signs.slice(index))]
  if (earlier.length === 0) return { _tag: "Start" }
  if (later.length === 0) return { _tag: "End" }

  // A cursor that is all that the agent has sent in a turn may lie on either side of that turn.
  const [prompt, first, next] = later
  const opensTurn = prompt?._tag === "Prompt" && (next?._tag === "Output" || next?._tag === "Cursor")
  if (first?._tag === "Cursor" && opensTurn) return first
  const [previous, last] = [earlier.at(-2), earlier.at(-1)]
  const closesTurn = previous?._tag === "Output" || previous?._tag === "Cursor"
  return last?._tag === "Cursor" && closesTurn ? last : { _tag: "Unknown" }
}
