/**
 * The output of a call that runs a command. A client with terminals gets each character once. Any other gets the latest
 * lines as the call's content, which replaces the content before it: all of the output each time would be quadratic.
 */
import type { Backend } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { hasTerminals } from "../editors/editors.ts"
import * as Size from "../transport/frameSize.ts"
import { remember, restOf } from "../translation/printing.ts"
import { type OpenCall, send, type SessionState } from "../translation/state.ts"
import type { Output } from "../translation/types.ts"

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

/** Shows the text that a running call has just printed. `call` is as it was before that. */
export const printed = (state: SessionState, call: OpenCall, text: string): ReadonlyArray<Output> => {
  if (call.terminal) return Size.split(text).map((data) => update(state, call, { _meta: toTerminal(call, data) }))
  const { length, tail } = remember(call.printed, text)
  const latest = text.length > tail.length ? Size.tail(text, longestUpdate) : tail
  const shown = latest.length < length ? `…${latest}` : latest
  return [update(state, call, { content: [{ type: "content", content: { type: "text", text: shown } }] })]
}

/** The `_meta` of the update that ends a terminal: the rest of its output, and its exit code. */
export const closing = (call: OpenCall, view: Backend.ToolView, error: string | undefined): Record<string, unknown> => {
  const exitCode = view.shell?.exitCode
  const rest = restOf(call, view, error)
  // Zed takes `terminal_exit` and shows nothing of it, so a failure is also spelled out.
  const remark = error ?? (exitCode ? `Exited with code ${exitCode}` : undefined)
  const isOnNewLine = /(^|\n)$/.test((call.printed?.tail ?? "") + rest.slice(-1))
  const data = Size.whole(remark === undefined ? rest : `${rest}${isOnNewLine ? "" : "\n"}${remark}`)
  return {
    ...(data !== "" && toTerminal(call, data)),
    terminal_exit: { terminal_id: call.toolCallId, exit_code: exitCode ?? null },
  }
}
