/** Translates the events of a single session. `tree.ts` handles the relations between a session and its subagents. */
import type { SessionEvent } from "@acp-lifetime/core"
import * as Size from "../transport/frameSize.ts"
import * as Compaction from "./compaction.ts"
import * as Goal from "./goal.ts"
import * as Inputs from "./inputs.ts"
import * as Notices from "./notices.ts"
import * as Requests from "./requests.ts"
import { send, type SessionState, type Transition } from "./state.ts"
import * as Tools from "./tools.ts"
import type { Output, Phase } from "./types.ts"

const chunks = (state: SessionState, event: SessionEvent.Of<"TextDelta">): ReadonlyArray<Output> => {
  const { nativeFrames } = state.setup
  if (event.native && nativeFrames) return nativeFrames.text(event, event.native)
  const isText = event.kind === "text"
  const sessionUpdate = isText ? "agent_message_chunk" : "agent_thought_chunk"
  const messageId = isText ? event.messageId : event.partId
  return Size.split(event.text).map((text) =>
    send(state, { sessionUpdate, messageId, content: { type: "text", text } }),
  )
}

/** Closes all that a cycle left open. */
export const close = (state: SessionState, phase: Phase, hasFailed: boolean): Transition => [
  { ...state, calls: [], openRequests: [], compaction: undefined },
  [...Requests.abandon(state), ...Tools.abandon(state, phase, hasFailed), ...Compaction.abandon(state)],
]

/** Translates one event. */
export const step = (state: SessionState, event: SessionEvent.SessionEvent, phase: Phase): Transition => {
  switch (event._tag) {
    case "TextDelta":
      return [state, phase === "resume" || event.text === "" ? [] : chunks(state, event)]
    case "InputAdmitted":
      return Inputs.admitted(state, event, phase)
    case "CommandRan": {
      const isNews = phase === "load" && !state.child && state.shownCommand !== event.turnId
      return [state, isNews ? Inputs.userMessage(state, event.turnId, { ...event, content: [] }) : []]
    }
    case "InputDelivered":
    case "InputWithdrawn":
      return Inputs.taken(state, event)
    case "ToolStarted":
      // The client sees a relayed call through the backend's own frames, so that call is never opened here.
      // The other tool events need no such check, because they ignore a call that is not open.
      return event.isRelayed && state.setup.nativeFrames ? [state, []] : Tools.started(state, event, phase)
    case "Relayed": {
      const isInResumedHistory = phase === "resume" && event.frameId !== undefined
      return [state, isInResumedHistory ? [] : (state.setup.nativeFrames?.message(event) ?? [])]
    }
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
    case "RetryScheduled":
      return [state, phase === "live" ? Notices.retry(state, event) : []]
    case "Remark":
      return Notices.remark(state, event)
    case "GoalChanged":
      return Goal.changed(state, event, phase)
    case "SessionMoved": {
      const session = { ...state.setup.session, directory: event.directory }
      return [{ ...state, setup: { ...state.setup, session } }, []]
    }
    case "TitleChanged":
      return [
        state,
        state.child ? [] : [send(state, { sessionUpdate: "session_info_update", title: Size.label(event.title) })],
      ]
    default:
      return [state, []]
  }
}
