/**
 * A session as plain data, with all that a UI draws. `reduce` is pure and needs nothing of Node. It never changes an
 * earlier value, and keeps the identity of every turn and item that an update leaves alone, so a view can skip those.
 *
 * @example
 * ```ts
 * import { Transcript, type Turn } from "acp-lifetime"
 *
 * let transcript = Transcript.empty
 * const onUpdate = (update: Turn.Update): void => {
 *   transcript = Transcript.reduce(transcript, update)
 * }
 * ```
 */
import { foldReplay } from "./internal/transcript/longReplay.ts"
import { Item, Plan, Request, State, Subagent, ToolCall, Transcript, Turn } from "./internal/transcript/schema.ts"
import { withSessionEvent } from "./internal/transcript/sections.ts"
import {
  addPrompt,
  emptySection,
  endTurn,
  restore,
  rollBack,
  startTurn,
  withPause,
} from "./internal/transcript/turns.ts"
import type { SessionEvent } from "./SessionEvent.ts"
import type { Update, UpdateOf } from "./Turn.ts"

export { Item, Plan, Request, State, Subagent, ToolCall, Transcript, Turn }

/** The transcript before the first update. */
export const empty: Transcript = {
  preamble: emptySection,
  turns: [],
  queue: [],
  requests: [],
  state: { _tag: "Idle" },
  removed: [],
}

/** Gives the transcript after an update. An update of an unknown kind changes nothing. */
export function reduce(transcript: Transcript, update: Update): Transcript {
  const next = apply(transcript, update)
  const { state, requests } = next
  const _tag = requests.length > 0 ? "Waiting" : "Running"
  return state._tag === "Idle" || state._tag === "Paused" || state._tag === _tag
    ? next
    : { ...next, state: { ...state, _tag } }
}

function apply(transcript: Transcript, update: Update): Transcript {
  switch (update._tag) {
    case "Replayed":
      return replay(transcript, update)
    case "TurnStarted":
      return startTurn(transcript, update)
    case "TurnEnded":
      return endTurn(transcript, update)
    case "Prompted":
      return addPrompt(transcript, update)
    case "QueueChanged":
      return { ...transcript, queue: update.queue }
    case "PauseChanged":
      return withPause(transcript, update.pause)
    case "RolledBack":
      return rollBack(transcript, update)
    case "Restored":
      return restore(transcript, update)
    case "Boundary":
      // A new turn in the history makes every undo final.
      return transcript.removed.length === 0 ? transcript : { ...transcript, removed: [] }
    case "PermissionAsked":
    case "QuestionAsked":
      return transcript.requests.some(({ requestId }) => requestId === update.requestId)
        ? transcript
        : { ...transcript, requests: [...transcript.requests, update] }
    case "RequestSettled":
      return { ...transcript, requests: transcript.requests.filter(({ requestId }) => requestId !== update.requestId) }
    default:
      if (!("sessionId" in update)) return transcript
      // A subagent's events follow its `ChildStarted`, so the first event is the session's own.
      return applyEvent(transcript.sessionId ? transcript : { ...transcript, sessionId: update.sessionId }, update)
  }
}

function applyEvent(transcript: Transcript, event: SessionEvent): Transcript {
  if (event.sessionId === transcript.sessionId) {
    if (event._tag === "TitleChanged") return { ...transcript, title: event.title }
    if (event._tag === "GoalChanged") {
      const { goal: _, ...rest } = transcript
      return event.goal ? { ...rest, goal: event.goal } : rest
    }
  }
  return withSessionEvent(transcript, event)
}

/** Starts again from a replay, and keeps only what no replay has. */
function replay({ hasEarlierTurns: _, ...transcript }: Transcript, update: UpdateOf<"Replayed">): Transcript {
  const { updates, queue = [], pause, hasEarlierTurns } = update
  const replayed = withPause(
    foldReplay({ ...transcript, ...empty, queue, ...(hasEarlierTurns && { hasEarlierTurns }) }, updates, apply),
    pause,
  )
  const shown = new Set(replayed.turns.map(({ turnId }) => turnId))
  return { ...replayed, removed: transcript.removed.filter(({ turnId }) => !shown.has(turnId)) }
}
