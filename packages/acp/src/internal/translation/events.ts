/** One session's own events, with no regard to its parent or children. */
import type { Content, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { toBlock } from "../content.ts"
import { totalOf } from "../result.ts"
import * as Size from "../size.ts"
import * as Compaction from "./compaction.ts"
import { type SessionState, notice, send, type Step } from "./state.ts"
import * as Goal from "./goal.ts"
import * as Requests from "./requests.ts"
import * as Tools from "./tools.ts"
import type { Output, Phase } from "./types.ts"

const chunks = (state: SessionState, event: SessionEvent.Of<"TextDelta">): ReadonlyArray<Output> => {
  const isText = event.kind === "text"
  const sessionUpdate = isText ? "agent_message_chunk" : "agent_thought_chunk"
  const messageId = isText ? event.messageId : event.partId
  return Size.split(event.text).map((text) =>
    send(state, { sessionUpdate, messageId, content: { type: "text", text } }),
  )
}

const userBlocks = (content: Content.Content): ReadonlyArray<Acp.ContentBlock> => {
  if (content._tag === "Text") {
    return content.audience === "assistant" ? [] : Size.split(content.text).map((text) => ({ type: "text", text }))
  }
  const block = toBlock(content)
  return [Size.fits(block) ? block : Size.leftOut("an attachment")]
}

const takeInput = (
  state: SessionState,
  { _tag, inputId }: SessionEvent.Of<"InputDelivered" | "InputWithdrawn">,
): Step => {
  const input = state.inputs.find((each) => each.inputId === inputId)
  if (!input) return [state, []]
  const blocks = _tag === "InputDelivered" ? input.content.flatMap(userBlocks) : []
  return [
    { ...state, inputs: state.inputs.filter((each) => each !== input) },
    blocks.map((content) => send(state, { sessionUpdate: "user_message_chunk", messageId: inputId, content })),
  ]
}

/** Closes all that a cycle left open. */
export const close = (state: SessionState, phase: Phase): Step => [
  { ...state, calls: [], openRequests: [], compaction: undefined },
  [...Requests.abandon(state), ...Tools.abandon(state, phase), ...Compaction.abandon(state)],
]

export const step = (state: SessionState, event: SessionEvent.SessionEvent, phase: Phase): Step => {
  switch (event._tag) {
    case "TextDelta":
      return [state, phase === "resume" || event.text === "" ? [] : chunks(state, event)]
    case "InputAdmitted": {
      // The client has a live prompt already, having sent it.
      if (phase !== "load" || event.origin !== "user" || state.child) return [state, []]
      return [{ ...state, inputs: [...state.inputs, event] }, []]
    }
    case "InputDelivered":
    case "InputWithdrawn":
      return takeInput(state, event)
    case "StepEnded": {
      const contextTokens = event.usage && phase === "live" ? totalOf(event.usage) : 0
      return [contextTokens > 0 ? { ...state, contextTokens } : state, []]
    }
    case "ToolStarted":
      return Tools.started(state, event, phase)
    case "ToolCalled":
      return Tools.called(state, event, phase)
    case "ToolProgress":
      return Tools.progressed(state, event, phase)
    case "ToolEnded":
      return Tools.ended(state, event, phase)
    case "PermissionAsked":
      return Requests.permission(state, event)
    case "QuestionAsked":
      return Requests.question(state, event)
    case "RequestSettled":
      return Requests.settled(state, event.requestId)
    case "CompactionStarted":
      return Compaction.started(state, event, phase)
    case "CompactionDelta":
      return Compaction.streamed(state, event, phase)
    case "CompactionEnded":
      return Compaction.ended(state, event, phase)
    case "RetryScheduled": {
      const title = `Retrying (attempt ${event.attempt})`
      return [state, phase === "live" ? notice(state, "warning", title, event.failure.message) : []]
    }
    case "GoalChanged":
      return [state, Goal.changed(state, event)]
    case "TitleChanged":
      return [
        state,
        state.child ? [] : [send(state, { sessionUpdate: "session_info_update", title: Size.label(event.title) })],
      ]
    default:
      return [state, []]
  }
}
