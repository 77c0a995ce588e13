/** Tool calls, from their start to their result. */
import type { SessionEvent } from "@acp-lifetime/core"
import { planOf } from "./plans.ts"
import * as Printing from "./printing.ts"
import { type OpenCall, sessionIdOf, type SessionState, type Transition } from "./state.ts"
import { isTerminal } from "./terminals.ts"
import * as Updates from "./toolUpdates.ts"
import type { Output, Phase } from "./types.ts"
import { interrupted, type Result, toolCallOf, viewOf } from "./views.ts"

type CallRef = { readonly messageId?: string | undefined; readonly callId?: string | undefined }

const rememberedIds = 64

/** The open call with these ids. A request may name the call alone, and then means the latest with that id. */
export const find = (state: SessionState, { messageId, callId }: CallRef): OpenCall | undefined =>
  state.calls.findLast((call) => call.callId === callId && (messageId === undefined || call.messageId === messageId))

const replace = (state: SessionState, old: OpenCall, call: OpenCall): SessionState => ({
  ...state,
  calls: state.calls.map((each) => (each === old ? call : each)),
})

const introduction = (state: SessionState, call: OpenCall): ReadonlyArray<Output> =>
  call.shown ? [] : [Updates.introduction(state, call, viewOf(state, call))]

/** Introduces a call to the client, unless the client has already been shown that call. */
export const introduce = (state: SessionState, call: OpenCall): Transition =>
  call.shown ? [state, []] : [replace(state, call, { ...call, shown: "pending" }), introduction(state, call)]

/**
 * Opens a call. A call in a history, or one that is shown as a terminal, is introduced only once its input is known.
 */
export const started = (state: SessionState, event: SessionEvent.Of<"ToolStarted">, phase: Phase): Transition => {
  if (find(state, event)) return [state, []]
  const { messageId, callId, name } = event
  const reused = state.usedIds.includes(callId)
  const toolCallId = Updates.toolCallIdOf(state, event, reused)
  const plain: OpenCall = { messageId, callId, toolCallId, name, input: {} }
  const call = isTerminal(state, () => viewOf(state, plain)) ? { ...plain, terminal: true } : plain
  const usedIds = reused ? state.usedIds : [...state.usedIds.slice(1 - rememberedIds), callId]
  const next = { ...state, usedIds, calls: [...state.calls, call] }
  return phase === "live" && !call.terminal ? introduce(next, call) : [next, []]
}

const running = (state: SessionState, old: OpenCall, call: OpenCall): Transition => [
  replace(state, old, { ...call, shown: "in_progress" }),
  [...introduction(state, call), Updates.running(state, call, viewOf(state, call))],
]

const idOf = (
  state: SessionState,
  { messageId, callId }: OpenCall,
): Extract<Output, { _tag: "StopOutput" }>["call"] => ({
  sessionId: sessionIdOf(state),
  messageId,
  callId,
})

/** Has the agent follow the call's output, if the backend has any for it. */
const following = ([state, before]: Transition, ref: CallRef): Transition => {
  const call = find(state, ref)
  if (!call || call.followed) return [state, before]
  const id = idOf(state, call)
  const output = state.setup.tools?.output?.({
    ...toolCallOf(state, call),
    sessionId: id.sessionId,
    progress: call.progress,
  })
  if (!output) return [state, before]
  return [replace(state, call, { ...call, followed: true }), [...before, { _tag: "FollowOutput", call: id, output }]]
}

const stopFollowing = (state: SessionState, call: OpenCall): ReadonlyArray<Output> =>
  call.followed ? [{ _tag: "StopOutput", call: idOf(state, call) }] : []

/** Shows what a running call has printed. */
export const printed = (state: SessionState, ref: CallRef, text: string): Transition => {
  const call = find(state, ref)
  if (!call || text === "") return [state, []]
  const next: OpenCall = { ...call, printed: Printing.remember(call.printed, text) }
  const [after, before] = call.shown === "in_progress" ? [replace(state, call, next), []] : running(state, call, next)
  return [after, [...before, ...Updates.printed(state, call, text)]]
}

/** Shows a call's input. A call in a history may still be running, and will then report no progress again. */
export const called = (state: SessionState, event: SessionEvent.Of<"ToolCalled">, phase: Phase): Transition => {
  const old = find(state, event)
  if (!old) return [state, []]
  const call = { ...old, input: event.input }
  if (phase === "live") return running(state, old, call)
  const next = replace(state, old, call)
  return following(phase === "load" ? introduce(next, call) : [next, []], event)
}

/** Progress shows that the call runs. Sending the call again for each report would make the bytes quadratic. */
export const progressed = (state: SessionState, event: SessionEvent.Of<"ToolProgress">, phase: Phase): Transition => {
  const old = find(state, event)
  if (!old) return [state, []]
  const call = { ...old, progress: event.metadata }
  const isNews = phase === "live" && old.shown !== "in_progress"
  return following(isNews ? running(state, old, call) : [replace(state, old, call), []], event)
}

const closing = (state: SessionState, call: OpenCall, result: Result, isCancelled?: boolean): ReadonlyArray<Output> => {
  const { error } = result
  const whole = error === undefined ? result : { ...result, metadata: result.metadata ?? call.progress }
  const view = viewOf(state, call, whole)
  const ending = { view, error, isCancelled: isCancelled ?? view.isInterrupted === true }
  return [...introduction(state, call), Updates.ended(state, call, ending)]
}

/** Shows a call's result, and forgets the call. */
export const ended = (state: SessionState, event: SessionEvent.Of<"ToolEnded">, phase: Phase): Transition => {
  const call = find(state, event)
  if (!call) return [state, []]
  const next = { ...state, calls: state.calls.filter((each) => each !== call) }
  const shown = phase === "resume" ? [] : [...closing(state, call, event), ...planOf(state, event)]
  return [next, [...stopFollowing(state, call), ...shown]]
}

/** Closes the calls that a cycle left open. They count as cancelled, unless the cycle has failed. */
export const abandon = (state: SessionState, phase: Phase, hasFailed: boolean): ReadonlyArray<Output> =>
  state.calls.flatMap((call) => [
    ...stopFollowing(state, call),
    ...(phase !== "resume" || call.shown ? closing(state, call, { content: [], error: interrupted }, !hasFailed) : []),
  ])
