/** A shell command that the user ran in another of OpenCode's clients. The model reads its output, so a history shows it. */
import type { SessionEvent } from "@acp-lifetime/core"
import { originOf } from "../events/convert.ts"
import type * as Wire from "../transport/wire.ts"

/** The form in which OpenCode tells the model of the command and its output. */
const note =
  /<shell [^\n]*? command="(?<command>.*?)">\n(?<output>.*?)(?:\n\n(?<exit>Exited with code \d+))?\n<\/shell>$/s

/** The command as a finished tool call, if this input is OpenCode's note on one. */
export const userShellCall = (
  sessionId: string,
  { id, type, payload }: Pick<Wire.InboxItem, "id" | "type" | "payload">,
): ReadonlyArray<SessionEvent.SessionEvent> => {
  if (payload.metadata?.source !== "shell" || originOf(type, payload) !== "synthetic") return []
  const { command, output = "", exit } = note.exec(payload.text ?? "")?.groups ?? {}
  if (command === undefined) return []
  const call = { sessionId, messageId: id, callId: id }
  // As in the result of the model's own calls, a failure's exit code is a text of its own.
  const content = [output, ...(exit ? [exit] : [])].map((text) => ({ _tag: "Text" as const, text }))
  return [
    { _tag: "ToolStarted", ...call, name: "shell" },
    { _tag: "ToolCalled", ...call, input: { command } },
    { _tag: "ToolEnded", ...call, content, metadata: payload.metadata },
  ]
}
