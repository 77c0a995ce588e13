/**
 * The output of a call that runs a command. A client with terminals gets each character once. Any other gets the latest
 * lines as the call's content, which replaces the content before it: all of the output each time would be quadratic.
 */
import { type Backend, Content } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { hasTerminals } from "../editors.ts"
import * as Size from "../size.ts"
import { type OpenCall, type Printed, send, type SessionState } from "./state.ts"
import type { Output } from "./types.ts"

/** How much earlier output an update repeats at most, in characters. */
const tailLength = 1024

/** How much new output an update shows at most. Nobody reads more before the next replaces it. */
const longestUpdate = 16 * 1024

/** Whether the client is shown this call as a terminal, which then has the call's id. */
export const isTerminal = (state: SessionState, view: () => Backend.ToolView): boolean =>
  hasTerminals(state.setup.capabilities) && view().kind === "execute"

/** The fields with which a `tool_call` opens its terminal. Zed reads them in no later update. */
export const opening = ({ toolCallId }: OpenCall, view: Backend.ToolView): Pick<Acp.ToolCall, "content" | "_meta"> => ({
  content: [{ type: "terminal", terminalId: toolCallId }],
  _meta: { terminal_info: { terminal_id: toolCallId, cwd: view.locations[0] } },
})

const update = (state: SessionState, { toolCallId }: OpenCall, fields: Partial<Acp.ToolCallUpdate>): Output =>
  send(state, { sessionUpdate: "tool_call_update", toolCallId, ...fields })

const toTerminal = (call: OpenCall, data: string): Record<string, unknown> => ({
  terminal_output: { terminal_id: call.toolCallId, data },
})

/** What is remembered of a call's output after this further text. */
export const remember = ({ length, tail }: Printed = { length: 0, tail: "" }, text: string): Printed => ({
  length: length + text.length,
  tail: Size.tail(tail + text, tailLength),
})

/** Shows the text that a running call has just printed. `call` is as it was before that. */
export const printed = (state: SessionState, call: OpenCall, text: string): ReadonlyArray<Output> => {
  if (call.terminal) return Size.split(text).map((data) => update(state, call, { _meta: toTerminal(call, data) }))
  const { length, tail } = remember(call.printed, text)
  const latest = text.length > tail.length ? Size.tail(text, longestUpdate) : tail
  const shown = latest.length < length ? `…${latest}` : latest
  return [update(state, call, { content: [{ type: "content", content: { type: "text", text: shown } }] })]
}

/** The part of a result that the terminal lacks. The result of a long output may hold only its end. */
const unseen = (output: string, { length, tail }: Printed): string => {
  if (output.startsWith(tail, length - tail.length)) return output.slice(length)
  const overlap = output.lastIndexOf(tail)
  return overlap < 0 ? `\n[…]\n${output}` : output.slice(overlap + tail.length)
}

/** The `_meta` of the update that ends a terminal: the rest of its output, and its exit code. */
export const closing = (call: OpenCall, view: Backend.ToolView, error: string | undefined): Record<string, unknown> => {
  const { output, exitCode } = view.shell ?? { output: error === undefined ? Content.textOf(view.content) : "" }
  const rest = call.printed && output !== "" ? unseen(output, call.printed) : output
  // Zed takes `terminal_exit` and shows nothing of it, so a failure is also spelled out.
  const remark = error ?? (exitCode ? `Exited with code ${exitCode}` : undefined)
  const isOnNewLine = /(^|\n)$/.test((call.printed?.tail ?? "") + rest.slice(-1))
  const data = Size.whole(remark === undefined ? rest : `${rest}${isOnNewLine ? "" : "\n"}${remark}`)
  return {
    ...(data !== "" && toTerminal(call, data)),
    terminal_exit: { terminal_id: call.toolCallId, exit_code: exitCode ?? null },
  }
}
