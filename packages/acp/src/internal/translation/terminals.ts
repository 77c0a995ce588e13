/** The `_meta` fields that show a command's output as a terminal. A call's terminal has the id of the call. */
import type { Backend } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { hasTerminals } from "../editors/editors.ts"
import * as Size from "../transport/frameSize.ts"
import { restOf } from "./printing.ts"
import type { OpenCall, SessionState } from "./state.ts"

type Meta = Record<string, unknown>

/** Whether the client is shown a call as a terminal. */
export const isTerminal = ({ setup }: SessionState, view: () => Backend.ToolView): boolean =>
  (!!setup.traits?.hasTerminals || hasTerminals(setup.capabilities)) && view().kind === "execute"

/** The fields with which a `tool_call` opens its terminal. Zed reads them in no later update. */
export const opening = (terminalId: string, cwd: string | undefined): Pick<Acp.ToolCall, "content" | "_meta"> => ({
  content: [{ type: "terminal", terminalId }],
  _meta: { terminal_info: { terminal_id: terminalId, cwd } },
})

/** The `_meta` that appends text to a terminal. */
export const output = (terminalId: string, data: string): Meta => ({
  terminal_output: { terminal_id: terminalId, data },
})

/** The `_meta` that ends a terminal with its last text and its exit code. */
export const closing = ({ toolCallId }: OpenCall, view: Backend.ToolView, text: string): Meta => ({
  ...(text !== "" && output(toolCallId, Size.whole(text))),
  terminal_exit: { terminal_id: toolCallId, exit_code: view.shell?.exitCode ?? null },
})

/** Ends a terminal, and spells out a failure in its last line. Zed accepts `terminal_exit` and shows nothing of it. */
export const closingInWords = (call: OpenCall, view: Backend.ToolView, error: string | undefined): Meta => {
  const exitCode = view.shell?.exitCode
  const rest = restOf(call, view, error)
  const remark = error ?? (exitCode ? `Exited with code ${exitCode}` : undefined)
  const isOnNewLine = /(^|\n)$/.test((call.printed?.tail ?? "") + rest.slice(-1))
  return closing(call, view, remark === undefined ? rest : `${rest}${isOnNewLine ? "" : "\n"}${remark}`)
}
