/** The history as a step reads it. */
import type { Of } from "@acp-lifetime/core/SessionEvent"
import type { Entry } from "../engine/transcript.ts"
import type { Message, Part } from "./types.ts"

/** What the model reads of these entries. A step that produced nothing is left out. */
export const messagesOf = (entries: ReadonlyArray<Entry>): ReadonlyArray<Message> => {
  const messages: Array<Message> = []
  const results = new Map<string, Of<"ToolEnded">>()
  const inputs = new Map<string, Of<"ToolCalled">["input"]>()
  let step: Array<Of<"TextEnded" | "ToolStarted">> = []
  let memo: unknown

  const partOf = (entry: Of<"TextEnded" | "ToolStarted">): Part => {
    if (entry._tag === "TextEnded") return { _tag: entry.kind === "text" ? "Text" : "Thought", text: entry.text }
    const { callId, name } = entry
    const { content = [], metadata, error } = results.get(callId) ?? {}
    return { _tag: "Tool", callId, name, input: inputs.get(callId) ?? {}, result: { content, metadata, error } }
  }

  for (const entry of entries) {
    if (entry._tag === "InputAdmitted" && entry.origin !== "control")
      messages.push({ _tag: "Input", origin: entry.origin, content: entry.content })
    else if (entry._tag === "TextEnded" || entry._tag === "ToolStarted") step.push(entry)
    else if (entry._tag === "ToolCalled") inputs.set(entry.callId, entry.input)
    else if (entry._tag === "ToolEnded") results.set(entry.callId, entry)
    else if (entry._tag === "Memo") memo = entry.value
    else if (entry._tag === "StepEnded") {
      if (step.length > 0 || memo !== undefined) messages.push({ _tag: "Reply", parts: step.map(partOf), memo })
      step = []
      memo = undefined
    }
  }
  return messages
}
