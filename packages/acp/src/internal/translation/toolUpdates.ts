/** The updates that show a tool call. `tools.ts` decides when each of them is due. */
import type { Backend } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Size from "../transport/frameSize.ts"
import { remember, restOf } from "./printing.ts"
import { flattenedChild, type OpenCall, send, type SessionState } from "./state.ts"
import * as Terminals from "./terminals.ts"
import type { CallHints, Output } from "./types.ts"
import { describe, locationsOf, resultOf } from "./views.ts"

/** How a tool call has ended. */
export interface Ending {
  readonly view: Backend.ToolView
  readonly error: string | undefined
  /** True if the call has no result because its cycle was stopped. */
  readonly isCancelled: boolean
}

/** The most new output that one update shows, when the next update is going to replace it. */
const longestUpdate = 16 * 1024

const change = (
  state: SessionState,
  { toolCallId }: OpenCall,
  fields: Omit<Acp.ToolCallUpdate, "toolCallId">,
  hints?: CallHints,
): Output => ({ ...send(state, { sessionUpdate: "tool_call_update", toolCallId, ...fields }), ...(hints && { hints }) })

const textContent = (text: string): Array<Acp.ToolCallContent> => [{ type: "content", content: { type: "text", text } }]

/**
 * The id under which the client sees a call. A client would merge two calls with one id, and some models number their
 * calls from zero in each message. `isReused` says that this fold has seen the `callId` in an earlier message.
 */
export const toolCallIdOf = (
  state: SessionState,
  { messageId, callId }: Pick<OpenCall, "messageId" | "callId">,
  isReused: boolean,
): string => {
  const mayCollide = isReused || state.setup.traits?.foldId !== undefined
  return [flattenedChild(state)?.id, mayCollide && messageId, callId].filter(Boolean).join(":")
}

/** Tells the client of a new call. */
export const introduction = (state: SessionState, call: OpenCall, view: Backend.ToolView): Output =>
  send(state, {
    sessionUpdate: "tool_call",
    toolCallId: call.toolCallId,
    name: call.name,
    status: "pending",
    ...describe(state, view),
    ...(call.terminal && Terminals.opening(call.toolCallId, view.locations[0])),
  })

/** Tells the client that a call is running, and with which input. */
export const running = (state: SessionState, call: OpenCall, view: Backend.ToolView): Output =>
  change(state, call, { status: "in_progress", ...describe(state, view) })

/**
 * Shows the text that a running call has just printed. `call` is the call as it was before that. A client that cannot
 * append gets only the latest lines, because sending all of the output each time would make the bytes quadratic.
 */
export const printed = (state: SessionState, call: OpenCall, text: string): ReadonlyArray<Output> => {
  if (call.terminal) {
    return Size.split(text).map((data) => change(state, call, { _meta: Terminals.output(call.toolCallId, data) }))
  }
  if (state.setup.traits?.readsCallHints) {
    return Size.split(text).map((piece) => change(state, call, { content: textContent(piece) }, { appends: true }))
  }
  const { length, tail } = remember(call.printed, text)
  const latest = text.length > tail.length ? Size.tail(text, longestUpdate) : tail
  return [change(state, call, { content: textContent(latest.length < length ? `…${latest}` : latest) })]
}

/** Shows how a call has ended. An `Update` has no status for a cancelled call other than `failed`. */
export const ended = (state: SessionState, call: OpenCall, { view, error, isCancelled }: Ending): Output => {
  const status = error === undefined ? "completed" : "failed"
  const rawOutput = view.output !== undefined && { rawOutput: Size.raw(view.output) }
  if (!state.setup.traits?.readsCallHints) {
    return change(state, call, {
      status,
      ...(error === undefined ? { locations: locationsOf(state, view) } : describe(state, view)),
      ...(call.terminal ? { _meta: Terminals.closingInWords(call, view, error) } : { content: resultOf(view, error) }),
      ...rawOutput,
    })
  }
  // The terminal has the output, so the content of such a call is only its error.
  const content = resultOf(call.terminal ? { ...view, content: [], diffs: [] } : view, error)
  const terminal = call.terminal && { _meta: Terminals.closing(call, view, restOf(call, view, error)) }
  const fields = { status, ...describe(state, view), content, ...terminal, ...rawOutput } as const
  return change(state, call, fields, { isCancelled, backgroundShellId: view.backgroundShellId })
}
