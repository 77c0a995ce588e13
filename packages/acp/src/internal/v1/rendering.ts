/** The frames of ACP v1. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { editorOf } from "../editors/editors.ts"
import * as Size from "../transport/frameSize.ts"
import * as Permissions from "../translation/permissions.ts"
import { permissionAnswer } from "../translation/relayed.ts"
import {
  clientSessionId,
  flattenedChild,
  type Permission,
  type Rendering,
  send,
  sessionIdOf,
  type SessionState,
  type ShownSubagent,
} from "../translation/state.ts"
import { contentOf, describe, locationsOf, resultOf } from "../translation/views.ts"
import * as Shell from "./shell.ts"

const reportedState = ({ status, state }: ShownSubagent): Acp.StateUpdate => {
  switch (status._tag) {
    case "Completed":
      return { state: "idle", stopReason: "end_turn" }
    case "Interrupted":
      return { state: "idle", stopReason: "cancelled" }
    case "Failed":
      return {
        state: "idle",
        stopReason: "error",
        error: { code: -32603, message: Size.label(status.failure.message) },
      }
    default:
      return { state: state.openRequests.length > 0 ? "requires_action" : "running" }
  }
}

/**
 * A v1 request has no field for a reason, so the reason leads the call's content. It follows the title instead where content
 * would replace a terminal, and for an editor that shows only titles and diffs.
 */
const withReason = (
  state: SessionState,
  { call, title, reason, view }: Permission,
): Pick<Permission, "title" | "view"> => {
  if (reason === undefined) return { title, view }
  if (!call?.terminal && !editorOf(state.setup.clientInfo).bindsOptionsByKind)
    return { title, view: { ...view, content: [{ _tag: "Text", text: reason }, ...view.content] } }
  // The title may be shown as a command, so the reason takes the form of a shell's comment.
  return { title: Size.label(`${title}  # ${reason.replaceAll(/[\s\p{Cc}]+/gu, " ")}`), view }
}

/** The rendering for a client that speaks v1. */
export const rendering: Rendering = {
  // A client would merge two calls of one id, and some models number their calls from zero in each message.
  toolCallId: (state, { messageId, callId }, isReused) =>
    [flattenedChild(state)?.id, isReused && messageId, callId].filter(Boolean).join(":"),

  remarkId: (count) => `remark_${count}`,

  isTerminal: Shell.isTerminal,

  userMessage: (state, { messageId, blocks }) =>
    blocks.map((content) => send(state, { sessionUpdate: "user_message_chunk", messageId, content })),

  callAnnounced: (state, call, view) => [
    send(state, {
      sessionUpdate: "tool_call",
      toolCallId: call.toolCallId,
      name: call.name,
      status: "pending",
      ...describe(state, view),
      ...(call.terminal && Shell.opening(call, view)),
    }),
  ],

  callRunning: (state, { toolCallId }, view) => [
    send(state, { sessionUpdate: "tool_call_update", toolCallId, status: "in_progress", ...describe(state, view) }),
  ],

  callPrinted: Shell.printed,

  // ACP v1 has no status for a call that never finished, other than `failed`.
  callEnded: (state, call, { view, error }) => [
    send(state, {
      sessionUpdate: "tool_call_update",
      toolCallId: call.toolCallId,
      ...(error === undefined
        ? { status: "completed", locations: locationsOf(state, view) }
        : { status: "failed", ...describe(state, view) }),
      ...(call.terminal ? { _meta: Shell.closing(call, view, error) } : { content: resultOf(view, error) }),
      ...(view.output !== undefined && { rawOutput: Size.raw(view.output) }),
    }),
  ],

  plan: (state, plan) => [send(state, { sessionUpdate: "plan", ...plan })],

  askPermission: (state, requestId, permission) => ({
    _tag: "AskPermission",
    sessionId: sessionIdOf(state),
    requestId,
    child: state.child,
    request: Effect.map(permission, (shown): Acp.RequestPermissionRequest => {
      const { call, name, options } = shown
      const { title, view } = withReason(state, shown)
      const content = contentOf(view)
      const toolCall: Acp.ToolCallUpdate = {
        toolCallId: call?.toolCallId ?? requestId,
        name,
        status: "pending",
        ...describe(state, view),
        title,
        ...(content.length > 0 && { content }),
      }
      return { sessionId: clientSessionId(state), toolCall, options }
    }),
    answer: Permissions.answerOf,
  }),

  // An `Update` has room for nothing beside the update itself, such as the notification's own `_meta`.
  relayedUpdate: (state, params) => [
    Object.keys(params).length === 1
      ? send(state, params.update as Acp.SessionUpdate)
      : { _tag: "Notify", method: "session/update", params: { sessionId: sessionIdOf(state), ...params } },
  ],

  relayedPermission: (state, requestId, params) => ({
    _tag: "AskPermission",
    sessionId: sessionIdOf(state),
    requestId,
    request: Effect.succeed({ sessionId: sessionIdOf(state), ...params } as Acp.RequestPermissionRequest),
    answer: (response) => permissionAnswer(params, response),
  }),

  subagentChanged: (subagent, before) => {
    const { child, setup } = subagent.state
    const state = reportedState(subagent)
    const isNews = before?.state.child !== child || reportedState(before).state !== state.state
    if (!setup.capabilities.subagents || !isNews) return []
    const update = { sessionUpdate: "subagent_update" as const, sessionId: child.id, title: child.title, state }
    return [{ _tag: "Update", sessionId: child.parentId, update, child }]
  },
}
