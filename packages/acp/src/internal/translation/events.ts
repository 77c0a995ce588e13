/** One session's own events, with no regard to its parent or children. */
import type { Content, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type { Output, Phase } from "../../AcpTranslation.ts"
import { toBlock } from "../content.ts"
import { totalOf } from "../result.ts"
import * as Size from "../size.ts"
import * as Compaction from "./compaction.ts"
import { type Lane, notice, send, type Step } from "./lane.ts"
import * as Requests from "./requests.ts"
import * as Tools from "./tools.ts"

const chunks = (lane: Lane, event: SessionEvent.Of<"TextDelta">): ReadonlyArray<Output> => {
  const isText = event.kind === "text"
  const sessionUpdate = isText ? "agent_message_chunk" : "agent_thought_chunk"
  const messageId = isText ? event.messageId : event.partId
  return Size.split(event.text).map((text) => send(lane, { sessionUpdate, messageId, content: { type: "text", text } }))
}

const userBlocks = (content: Content.Content): ReadonlyArray<Acp.ContentBlock> => {
  if (content._tag === "Text") {
    return content.audience === "assistant" ? [] : Size.split(content.text).map((text) => ({ type: "text", text }))
  }
  const block = toBlock(content)
  return [Size.fits(block) ? block : Size.leftOut("an attachment")]
}

const takeInput = (lane: Lane, { _tag, inputId }: SessionEvent.Of<"InputDelivered" | "InputWithdrawn">): Step => {
  const input = lane.inputs.find((each) => each.inputId === inputId)
  if (!input) return [lane, []]
  const blocks = _tag === "InputDelivered" ? input.content.flatMap(userBlocks) : []
  return [
    { ...lane, inputs: lane.inputs.filter((each) => each !== input) },
    blocks.map((content) => send(lane, { sessionUpdate: "user_message_chunk", messageId: inputId, content })),
  ]
}

/** Closes all that a cycle left open. */
export const close = (lane: Lane, phase: Phase): Step => [
  { ...lane, calls: [], asks: [], compaction: undefined },
  [...Requests.abandon(lane), ...Tools.abandon(lane, phase), ...Compaction.abandon(lane)],
]

export const step = (lane: Lane, event: SessionEvent.SessionEvent, phase: Phase): Step => {
  switch (event._tag) {
    case "TextDelta":
      return [lane, phase === "resume" || event.text === "" ? [] : chunks(lane, event)]
    case "InputAdmitted": {
      // The client has a live prompt already, having sent it.
      if (phase !== "load" || event.origin !== "user" || lane.child) return [lane, []]
      return [{ ...lane, inputs: [...lane.inputs, event] }, []]
    }
    case "InputDelivered":
    case "InputWithdrawn":
      return takeInput(lane, event)
    case "StepEnded": {
      const used = event.usage && phase === "live" ? totalOf(event.usage) : 0
      return [used > 0 ? { ...lane, used } : lane, []]
    }
    case "ToolStarted":
      return Tools.started(lane, event, phase)
    case "ToolCalled":
      return Tools.called(lane, event, phase)
    case "ToolProgress":
      return Tools.progressed(lane, event, phase)
    case "ToolEnded":
      return Tools.ended(lane, event, phase)
    case "PermissionAsked":
      return Requests.permission(lane, event)
    case "QuestionAsked":
      return Requests.question(lane, event)
    case "RequestSettled":
      return Requests.settled(lane, event.requestId)
    case "CompactionStarted":
      return Compaction.started(lane, event, phase)
    case "CompactionDelta":
      return Compaction.streamed(lane, event, phase)
    case "CompactionEnded":
      return Compaction.ended(lane, event, phase)
    case "RetryScheduled": {
      const title = `Retrying (attempt ${event.attempt})`
      return [lane, phase === "live" ? notice(lane, "warning", title, event.failure.message) : []]
    }
    case "TitleChanged":
      return [
        lane,
        lane.child ? [] : [send(lane, { sessionUpdate: "session_info_update", title: Size.label(event.title) })],
      ]
    default:
      return [lane, []]
  }
}
