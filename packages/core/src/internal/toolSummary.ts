/** How a tool call is shown if the backend knows nothing of its tools. */
import { textOf } from "../Content.ts"
import type { Of, ToolSummary } from "../SessionEvent.ts"

/** The backends of this library begin the error of a call that a stop has cut short with these words. */
const interrupted = "The tool call was interrupted"

/** The text of the result is the output. */
export const plainSummary = (title: string, result?: Pick<Of<"ToolEnded">, "content" | "error">): ToolSummary => ({
  kind: "other",
  title,
  locations: [],
  diffs: [],
  output: textOf(result?.content ?? []),
  ...(result?.error?.startsWith(interrupted) && { isInterrupted: true }),
})
