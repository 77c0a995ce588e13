/** Permission requests and questions. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { editorOf } from "../editors/editors.ts"
import * as Size from "../transport/frameSize.ts"
import * as Choices from "./choices.ts"
import * as Form from "./form.ts"
import { notice } from "./notices.ts"
import { safeFields } from "./secrets.ts"
import * as Permissions from "./permissions.ts"
import {
  flattenedChild,
  type OpenCall,
  sessionIdOf,
  type SessionState,
  clientSessionId,
  type Transition,
  titleFor,
} from "./state.ts"
import * as Tools from "./tools.ts"
import type { Output } from "./types.ts"
import { contentOf, describe, plainView, toolCallOf } from "./views.ts"

const cannotAsk =
  "The question couldn't be shown to the user in this client. Continue without an answer: make reasonable " +
  "assumptions and state them, or ask the user in your reply if you can't proceed."

/** Editors show the title of an `execute` call as the command that would run, so nothing is put before it. */
const permissionTitle = (state: SessionState, name: string, view: Backend.ToolView): string => {
  const child = flattenedChild(state)
  if (!child || view.kind === "execute") return Size.label(view.title)
  return view.title === name ? Size.label(child.title) : titleFor(state, view.title)
}

/**
 * Adds the reason for asking. A request has no field for a reason, so the reason goes at the start of the call's
 * content. It is appended to the title instead if content would replace a terminal, or if the editor shows only titles
 * and diffs.
 */
const withReason = (
  state: SessionState,
  call: OpenCall | undefined,
  view: Backend.ToolView,
  reason: string | undefined,
): Backend.ToolView => {
  if (reason === undefined) return view
  if (!call?.terminal && !editorOf(state.setup.clientInfo).bindsOptionsByKind)
    return { ...view, content: [{ _tag: "Text", text: reason }, ...view.content] }
  // The title may be shown as a command, so the reason takes the form of a shell's comment.
  return { ...view, title: Size.label(`${view.title}  # ${reason.replaceAll(/[\s\p{Cc}]+/gu, " ")}`) }
}

const asking = ([state, before]: Transition, requestId: string, ask: Output): Transition => [
  { ...state, openRequests: [...state.openRequests, requestId] },
  [...before, ask],
]

/** Asks for a permission, with a preview of what it would allow. */
export const permission = (state: SessionState, event: SessionEvent.Of<"PermissionAsked">): Transition => {
  const { requestId } = event
  if (state.openRequests.includes(requestId)) return [state, []]
  const native = event.native && state.setup.nativeFrames?.permission(event, event.native)
  if (native) return asking([state, []], requestId, native)
  const open = Tools.find(state, event)
  const call = toolCallOf(state, open ?? { name: event.action, input: {} })
  const editor = editorOf(state.setup.clientInfo)
  const preview =
    state.setup.tools?.preview(event, call) ??
    Effect.succeed({ ...plainView(call), title: [event.action, ...event.resources].join(" ") })
  const reason = event.reason && Size.label(event.reason)
  const showsReasons = state.setup.traits?.showsReasons
  const request = Effect.map(preview, (previewed): Acp.RequestPermissionRequest => {
    const title = Permissions.withGrant(permissionTitle(state, call.name, previewed), event, editor)
    const view = withReason(state, open, { ...previewed, title }, showsReasons ? undefined : reason)
    const content = contentOf(view)
    const toolCall: Acp.ToolCallUpdate = {
      toolCallId: open?.toolCallId ?? requestId,
      name: call.name,
      status: "pending",
      ...describe(state, view),
      title: view.title,
      ...(content.length > 0 && { content }),
    }
    return {
      sessionId: clientSessionId(state),
      toolCall,
      options: Permissions.optionsOf(event, editor),
      ...(showsReasons && reason && { _meta: { [Permissions.reasonKey]: reason } }),
    }
  })
  const ask: Output = {
    _tag: "AskPermission",
    sessionId: sessionIdOf(state),
    requestId,
    child: state.child,
    request,
    answer: Permissions.answerOf,
  }
  return asking(open ? Tools.introduce(state, open) : [state, []], requestId, ask)
}

/**
 * Makes a stand-in tool call for a question that no tool call has asked, because a permission request must name a call.
 */
const ownCall = (state: SessionState, requestId: string): SessionEvent.Of<"ToolStarted"> => ({
  _tag: "ToolStarted",
  sessionId: sessionIdOf(state),
  messageId: requestId,
  callId: requestId,
  name: "question",
})

const asChoices = (
  state: SessionState,
  event: SessionEvent.Of<"QuestionAsked">,
  fields: Choices.Fields,
): Transition => {
  const { sessionId, requestId } = event
  const asker = Tools.find(state, event)
  const [next, before] = asker ? Tools.introduce(state, asker) : Tools.started(state, ownCall(state, requestId), "live")
  const exchange = Choices.ask(
    {
      sessionId: clientSessionId(state),
      toolCallId: (asker ?? Tools.find(next, ownCall(state, requestId)))?.toolCallId ?? requestId,
      title: (words) => titleFor(state, words ?? event.title),
    },
    fields,
  )
  return asking([next, before], requestId, {
    _tag: "AskPermission",
    sessionId,
    requestId,
    child: state.child,
    ...exchange,
  })
}

/** Asks a question as a form, or else as choices. One that cannot be asked is dismissed, and the model goes on. */
export const question = (state: SessionState, event: SessionEvent.Of<"QuestionAsked">): Transition => {
  const { sessionId, requestId } = event
  if (state.openRequests.includes(requestId)) return [state, []]
  const native = event.native && state.setup.nativeFrames?.question(event, event.native)
  if (native) return asking([state, []], requestId, native)
  const fields = Size.fits(event.fields) ? safeFields(event) : []
  const hasForms = !!state.setup.capabilities.elicitation?.form
  if (!hasForms && editorOf(state.setup.clientInfo).namesOptions && Choices.canAsk(fields)) {
    return asChoices(state, event, fields)
  }
  if (!hasForms || fields.length === 0) {
    const dismiss: Output = { _tag: "Answer", sessionId, requestId, answer: { _tag: "Dismiss", message: cannotAsk } }
    const title = "A question could not be shown"
    return [state, [...notice(state, { id: requestId, severity: "info", title, detail: event.title }), dismiss]]
  }
  const open = Tools.find(state, event)
  const request: Acp.CreateElicitationRequest = {
    mode: "form",
    sessionId: clientSessionId(state),
    ...(open && !flattenedChild(state) && { toolCallId: open.toolCallId }),
    message: titleFor(state, event.title),
    requestedSchema: Form.schemaOf(fields),
  }
  return asking(open ? Tools.introduce(state, open) : [state, []], requestId, {
    _tag: "AskQuestion",
    sessionId,
    requestId,
    child: state.child,
    request: Effect.succeed(request),
    answer: (response) => Form.answerOf(fields, response),
  })
}

const withdrawal = (state: SessionState, requestId: string): Output => ({
  _tag: "Withdraw",
  sessionId: sessionIdOf(state),
  requestId,
})

/** Takes back a request that needs no answer any more. */
export const settled = (state: SessionState, requestId: string): Transition => {
  if (!state.openRequests.includes(requestId)) return [state, []]
  const rest = { ...state, openRequests: state.openRequests.filter((id) => id !== requestId) }
  const [next, closed] = Tools.ended(rest, { ...ownCall(state, requestId), _tag: "ToolEnded", content: [] }, "live")
  return [next, [withdrawal(state, requestId), ...closed]]
}

/**
 * Withdraws every open request, latest first. Withdrawing the visible request first would make the client show the next
 * one.
 */
export const abandon = (state: SessionState): ReadonlyArray<Output> =>
  state.openRequests.toReversed().map((id) => withdrawal(state, id))
