/** The frames of ACP v2 for what the translation tracks. `report.ts` adds each session's state. */
import type { Backend } from "@acp-lifetime/core"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import * as Effect from "effect/Effect"
import * as Size from "../transport/frameSize.ts"
import * as Permissions from "../translation/permissions.ts"
import { restOf } from "../translation/printing.ts"
import { type Ending, type OpenCall, type Permission, type Rendering } from "../translation/state.ts"
import { sessionIdOf, type SessionState } from "../translation/state.ts"
import type { Output } from "../translation/types.ts"
import { contentOf, describe, resultOf, viewOf } from "../translation/views.ts"
import { terminalChunks, terminalExited, terminalOpened, update } from "./frames.ts"
import { contentItemOf } from "./patch.ts"
import { relayed } from "./relayed.ts"

type Outputs = ReadonlyArray<Output>

const send = (state: SessionState, frame: V2.SessionUpdate): Output => update(sessionIdOf(state), frame, state.child)

const changeCall = (
  state: SessionState,
  { toolCallId }: OpenCall,
  fields: Omit<V2.ToolCallUpdate, "toolCallId">,
): Output => send(state, { sessionUpdate: "tool_call_update", toolCallId, ...fields })

/** A call's terminal opens with its first output, so a call that never runs, or goes to the background, has none. */
const openTerminal = (state: SessionState, call: OpenCall, view: Backend.ToolView): Output =>
  send(state, { sessionUpdate: "terminal_update", ...terminalOpened(call.toolCallId, view.title, view.locations[0]) })

const printing = (state: SessionState, { toolCallId }: OpenCall, text: string): Outputs =>
  terminalChunks(toolCallId, text).map((chunk) => send(state, chunk))

/** What a call that has ended shows, and the frames that must come before that. */
interface Result {
  readonly before: Outputs
  readonly content: Array<V2.ToolCallContent>
}

const inBackground = (state: SessionState, call: OpenCall, view: Backend.ToolView, id: string): Result => {
  const shell = { id, sessionId: sessionIdOf(state), command: view.title, directory: view.locations[0] }
  // The shell's own terminal takes over, and shows the output from its start.
  const closed = call.printed ? [send(state, terminalExited(call.toolCallId, undefined))] : []
  return { before: [...closed, { _tag: "FollowShell", shell }], content: [{ type: "terminal", terminalId: id }] }
}

const asTerminal = (state: SessionState, call: OpenCall, { view, error }: Ending): Result => {
  const rest = Size.whole(restOf(call, view, error))
  const explanation = error === undefined ? [] : resultOf({ ...view, content: [], diffs: [] }, error).map(contentItemOf)
  if (error !== undefined && !call.printed && rest === "") return { before: [], content: explanation }
  return {
    before: [
      ...(call.printed ? [] : [openTerminal(state, call, view)]),
      ...printing(state, call, rest),
      send(state, terminalExited(call.toolCallId, view.shell?.exitCode)),
    ],
    content: [{ type: "terminal", terminalId: call.toolCallId }, ...explanation],
  }
}

const permissionOf = (
  state: SessionState,
  { call, title, reason, view, options }: Permission,
): V2.RequestPermissionRequest => {
  const request = { sessionId: sessionIdOf(state), title, ...(reason && { description: reason }), options }
  if (!call) return request
  // The client applies the subject as an update. So it has no status, and it leaves a running terminal in its place.
  const content = call.printed ? [] : contentOf(view).map(contentItemOf)
  const toolCall = { toolCallId: call.toolCallId, ...describe(state, view), ...(content.length > 0 && { content }) }
  return { ...request, subject: { type: "tool_call", toolCall } }
}

/** What a rendering needs to know beyond its fold. */
export interface Options {
  /** Differs from fold to fold, since a client may still hold the messages of an earlier one. */
  readonly foldId: string
  /** Whether the backend can follow and stop background work. */
  readonly hasBackground: boolean
}

/** The rendering for a client that speaks v2. */
export const makeRendering = ({ foldId, hasBackground }: Options): Rendering => ({
  ...relayed,

  // A resume without a replay does not show which ids were used before, so each id must be unique by itself.
  toolCallId: (_state, { messageId, callId }) => `${messageId}:${callId}`,

  remarkId: (count) => `remark_${foldId}_${count}`,

  isTerminal: (_state, view) => view().kind === "execute",

  userMessage: (state, message) => {
    // A command is answered with its turn's id, before it has sent any input.
    const messageId = message.commandTurnId ?? message.messageId
    const blocks = message.blocks as Array<V2.ContentBlock>
    if (Size.fits(blocks)) return [send(state, { sessionUpdate: "user_message", messageId, content: blocks })]
    return [
      send(state, { sessionUpdate: "user_message", messageId, content: [] }),
      ...blocks.map((content) => send(state, { sessionUpdate: "user_message_chunk", messageId, content })),
    ]
  },

  // A new call is `pending` by itself, and one that the client holds already must not go back to that.
  callAnnounced: (state, call, view) => [changeCall(state, call, { name: call.name, ...describe(state, view) })],

  callRunning: (state, call, view) => [changeCall(state, call, { status: "in_progress", ...describe(state, view) })],

  callPrinted: (state, call, text) => {
    if (!call.terminal) {
      const { toolCallId } = call
      return Size.split(text).map((piece) => {
        const content = { type: "content", content: { type: "text", text: piece } } as const
        return send(state, { sessionUpdate: "tool_call_content_chunk", toolCallId, content })
      })
    }
    if (call.printed) return printing(state, call, text)
    return [
      openTerminal(state, call, viewOf(state, call)),
      changeCall(state, call, { content: [{ type: "terminal", terminalId: call.toolCallId }] }),
      ...printing(state, call, text),
    ]
  },

  callEnded: (state, call, ending) => {
    const { view, error, isCancelled } = ending
    const shellId = hasBackground ? view.backgroundShellId : undefined
    let result: Result
    if (shellId !== undefined) result = inBackground(state, call, view, shellId)
    else if (call.terminal) result = asTerminal(state, call, ending)
    else result = { before: [], content: resultOf(view, error).map(contentItemOf) }
    const fields = {
      status: error === undefined ? "completed" : isCancelled ? "cancelled" : "failed",
      ...describe(state, view),
      content: result.content,
      ...(view.output !== undefined && { rawOutput: Size.raw(view.output) }),
    } as const
    return [...result.before, changeCall(state, call, fields)]
  },

  plan: (state, plan) => [
    send(state, { sessionUpdate: "plan_update", plan: { type: "items", planId: "plan", ...plan } }),
  ],

  askPermission: (state, requestId, permission) => ({
    _tag: "AskPermissionV2",
    sessionId: sessionIdOf(state),
    requestId,
    child: state.child,
    request: Effect.map(permission, (shown) => permissionOf(state, shown)),
    answer: Permissions.answerOf,
  }),

  subagentChanged: ({ state: { child } }, before) =>
    before?.state.child === child
      ? []
      : [update(child.parentId, { sessionUpdate: "subagent_update", sessionId: child.id, title: child.title }, child)],
})
