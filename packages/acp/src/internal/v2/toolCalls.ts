/** Encodes tool calls. In v2 a terminal is an item of its own, which the call refers to by its id. */
import type { Backend } from "@acp-lifetime/core"
import { at, numberAt, stringAt } from "@acp-lifetime/shared/json"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import { reasonKey } from "../translation/permissions.ts"
import type { CallHints } from "../translation/types.ts"
import { terminalChunks, terminalExited, terminalOpened } from "./frames.ts"
import { contentItemOf } from "./patch.ts"

type Fields = Omit<V2.ToolCallUpdate, "toolCallId">
type Updates = ReadonlyArray<V2.SessionUpdate>

/** The terminal of a call that has not ended. It opens with its first output, so a call that never runs has none. */
interface Terminal {
  command: string
  directory: string | undefined
  isOpen: boolean
}

/** The tool calls of one fold. */
export interface ToolCalls {
  readonly encode: (sessionId: string, call: V1.ToolCallUpdate, hints: CallHints | undefined) => Updates
  readonly encodePermission: (requestId: string, request: V1.RequestPermissionRequest) => V2.RequestPermissionRequest
}

/** Gives the updates that open the terminal of a shell which a call has left running, or `undefined` if it cannot be followed. */
export type OpenShell = (shell: Backend.BackgroundShell) => Updates | undefined

const withoutKeys = (meta: object | null | undefined, keys: ReadonlyArray<string>): Pick<Fields, "_meta"> => {
  const kept = Object.entries(meta ?? {}).filter(([key]) => !keys.includes(key))
  return kept.length > 0 ? { _meta: Object.fromEntries(kept) } : {}
}

/**
 * Gives a call's fields without its terminal. A `null` is left out, because `null` leaves a field unchanged in v1 but
 * clears the field in v2.
 */
const fieldsOf = ({ toolCallId: _, content, _meta, ...rest }: V1.ToolCallUpdate): Fields => ({
  ...Object.fromEntries(Object.entries(rest).filter(([, value]) => value !== null)),
  ...(content && { content: content.filter(({ type }) => type !== "terminal").map(contentItemOf) }),
  ...withoutKeys(_meta, ["terminal_info", "terminal_output", "terminal_exit"]),
})

const keyOf = (sessionId: string, toolCallId: string): string => `${sessionId}\n${toolCallId}`

/** Makes the encoder of one fold's tool calls. */
export const make = (openShell: OpenShell): ToolCalls => {
  const terminals = new Map<string, Terminal>()

  /** Notes what an update says of its call's terminal, and returns that terminal if the call has one. */
  const track = (sessionId: string, call: V1.ToolCallUpdate): Terminal | undefined => {
    const { toolCallId, title, locations, status, _meta } = call
    const key = keyOf(sessionId, toolCallId)
    const directory = locations?.[0]?.path ?? stringAt(_meta, "terminal_info", "cwd")
    const terminal =
      terminals.get(key) ?? (at(_meta, "terminal_info") ? { command: "", directory, isOpen: false } : undefined)
    if (!terminal) return undefined
    terminal.command = title ?? terminal.command
    terminal.directory = directory ?? terminal.directory
    if (status === "completed" || status === "failed") terminals.delete(key)
    else terminals.set(key, terminal)
    return terminal
  }

  const encode: ToolCalls["encode"] = (sessionId, call, { appends, isCancelled, backgroundShellId } = {}) => {
    const { toolCallId, status, _meta } = call
    const terminal = track(sessionId, call)
    const fields: Fields = { ...fieldsOf(call), ...(status === "failed" && isCancelled && { status: "cancelled" }) }
    const content = fields.content ?? []
    const change = (changed: Fields): V2.SessionUpdate => ({
      ...changed,
      sessionUpdate: "tool_call_update",
      toolCallId,
    })

    if (appends) return content.map((item) => ({ sessionUpdate: "tool_call_content_chunk", toolCallId, content: item }))

    if (backgroundShellId !== undefined) {
      const directory = call.locations?.[0]?.path
      const opened = openShell({ id: backgroundShellId, sessionId, command: call.title ?? "", directory })
      // The shell's own terminal replaces the call's, and shows the output from its start.
      const closed = terminal?.isOpen ? [terminalExited(toolCallId, undefined)] : []
      const shown = change({ ...fields, content: [{ type: "terminal", terminalId: backgroundShellId }] })
      if (opened) return [...closed, ...opened, shown]
    }
    if (!terminal) return [change(fields)]

    const reference = { type: "terminal", terminalId: toolCallId } as const
    const chunks = terminalChunks(toolCallId, stringAt(_meta, "terminal_output", "data") ?? "")
    const opening = terminal.isOpen ? [] : [terminalOpened(toolCallId, terminal.command, terminal.directory)]
    if (status === "completed" || status === "failed") {
      if (status === "failed" && !terminal.isOpen && chunks.length === 0) return [change(fields)]
      const exited = terminalExited(toolCallId, numberAt(_meta, "terminal_exit", "exit_code"))
      return [...opening, ...chunks, exited, change({ ...fields, content: [reference, ...content] })]
    }
    const { content: _, ...described } = fields
    const changed = Object.keys(described).length > 0 ? [change(described)] : []
    if (terminal.isOpen || chunks.length === 0) return [...changed, ...chunks]
    terminal.isOpen = true
    return [...changed, ...opening, change({ content: [reference] }), ...chunks]
  }

  const encodePermission: ToolCalls["encodePermission"] = (requestId, { sessionId, toolCall, _meta, ...rest }) => {
    const { toolCallId } = toolCall
    const reason = stringAt(_meta, reasonKey)
    const request = {
      sessionId,
      title: toolCall.title ?? "Allow this?",
      ...(reason && { description: reason }),
      ...rest,
      ...withoutKeys(_meta, [reasonKey]),
    }
    // A request that belongs to no call has its own id in place of a call's.
    if (toolCallId === requestId) return request
    // The client applies the subject as an update, which must change no status and must not replace an open terminal.
    const { status: _, name: __, content, ...fields } = fieldsOf(toolCall)
    const hasContent = content && !terminals.get(keyOf(sessionId, toolCallId))?.isOpen
    const subject = { toolCallId, ...fields, ...(hasContent && { content }) }
    return { ...request, subject: { type: "tool_call", toolCall: subject } }
  }

  return { encode, encodePermission }
}
