/** Tool calls, from their start to their result. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { toBlock } from "../content.ts"
import { editorOf } from "../editors.ts"
import * as Size from "../size.ts"
import { planOf } from "./plans.ts"
import * as Shell from "./shell.ts"
import { flattenedChild, type SessionState, type OpenCall, send, sessionIdOf, type Step, titleFor } from "./state.ts"
import type { Output, Phase } from "./types.ts"

type Result = NonNullable<Backend.ToolCall["result"]>
type CallRef = { readonly messageId?: string | undefined; readonly callId?: string | undefined }

const rememberedIds = 64
const maxLocations = 1000

/** How a call is shown if the backend knows nothing of its tools. */
export const plainView = ({ name, input, result }: Backend.ToolCall): Backend.ToolView => ({
  title: name,
  kind: "other",
  locations: [],
  input,
  content: result?.content ?? [],
  diffs: [],
  output: result && (result.metadata || result.error) ? { metadata: result.metadata, error: result.error } : undefined,
})

/** A call in the form in which the backend's `BackendTools` takes it. */
export const toolCallOf = (
  state: SessionState,
  call: Pick<OpenCall, "name" | "input">,
  result?: Result,
): Backend.ToolCall => ({
  name: call.name,
  directory: state.setup.session.directory,
  input: call.input,
  result,
})

const viewOf = (state: SessionState, call: OpenCall, result?: Result): Backend.ToolView =>
  (state.setup.tools?.view ?? plainView)(toolCallOf(state, call, result))

const locationsOf = (state: SessionState, view: Backend.ToolView): Array<Acp.ToolCallLocation> =>
  view.kind === "execute" && editorOf(state.setup.clientInfo).expectsFileLocations
    ? []
    : view.locations.slice(0, maxLocations).map((path) => ({ path: Size.label(path) }))

/** The fields that say what a call does. */
export const describe = (
  state: SessionState,
  view: Backend.ToolView,
): Pick<Acp.ToolCall, "title" | "kind" | "locations" | "rawInput"> => ({
  title: titleFor(state, view.title),
  kind: view.kind,
  locations: locationsOf(state, view),
  rawInput: Size.raw(view.input),
})

/** A call's result and diffs, cut to fit in a frame. */
export const contentOf = (view: Pick<Backend.ToolView, "content" | "diffs">): Array<Acp.ToolCallContent> =>
  Size.toolContent([
    ...view.content.map((content) => ({ type: "content" as const, content: toBlock(content) })),
    ...view.diffs.map((diff) => ({ type: "diff" as const, ...diff })),
  ])

/** The open call with these ids. A request may name the call alone, and then means the latest with that id. */
export const find = (state: SessionState, { messageId, callId }: CallRef): OpenCall | undefined =>
  state.calls.findLast((call) => call.callId === callId && (messageId === undefined || call.messageId === messageId))

const replace = (state: SessionState, old: OpenCall, call: OpenCall): SessionState => ({
  ...state,
  calls: state.calls.map((each) => (each === old ? call : each)),
})

const announcement = (state: SessionState, call: OpenCall): ReadonlyArray<Output> => {
  if (call.shown) return []
  const { toolCallId, name } = call
  const view = viewOf(state, call)
  const fields = describe(state, view)
  return [
    send(state, {
      sessionUpdate: "tool_call",
      toolCallId,
      name,
      status: "pending",
      ...fields,
      ...(call.terminal && Shell.opening(call, view)),
    }),
  ]
}

/** Makes sure that the client holds a call that began before it was listening. */
export const announce = (state: SessionState, call: OpenCall): Step =>
  call.shown ? [state, []] : [replace(state, call, { ...call, shown: "pending" }), announcement(state, call)]

/** Opens a call. In a history, or as a terminal, it is announced only once its input is known. */
export const started = (state: SessionState, event: SessionEvent.Of<"ToolStarted">, phase: Phase): Step => {
  if (find(state, event)) return [state, []]
  const { messageId, callId, name } = event
  // A client would merge two calls of one id, and some models number their calls from zero in each message.
  const reused = state.usedIds.includes(callId)
  const toolCallId = [flattenedChild(state)?.id, reused && messageId, callId].filter(Boolean).join(":")
  const plain: OpenCall = { messageId, callId, toolCallId, name, input: {} }
  const call = Shell.isTerminal(state, () => viewOf(state, plain)) ? { ...plain, terminal: true } : plain
  const usedIds = reused ? state.usedIds : [...state.usedIds.slice(1 - rememberedIds), callId]
  const next = { ...state, usedIds, calls: [...state.calls, call] }
  return phase === "live" && !call.terminal ? announce(next, call) : [next, []]
}

const running = (state: SessionState, old: OpenCall, call: OpenCall): Step => {
  const { toolCallId } = call
  const fields = describe(state, viewOf(state, call))
  return [
    replace(state, old, { ...call, shown: "in_progress" }),
    [
      ...announcement(state, call),
      send(state, { sessionUpdate: "tool_call_update", toolCallId, status: "in_progress", ...fields }),
    ],
  ]
}

const idOf = (
  state: SessionState,
  { messageId, callId }: OpenCall,
): Extract<Output, { _tag: "StopOutput" }>["call"] => ({
  sessionId: sessionIdOf(state),
  messageId,
  callId,
})

/** Has the agent follow the call's output, if the backend has any for it. */
const following = ([state, before]: Step, ref: CallRef): Step => {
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
export const printed = (state: SessionState, ref: CallRef, text: string): Step => {
  const call = find(state, ref)
  if (!call || text === "") return [state, []]
  const next: OpenCall = { ...call, printed: Shell.remember(call.printed, text) }
  const [after, before] = call.shown === "in_progress" ? [replace(state, call, next), []] : running(state, call, next)
  return [after, [...before, ...Shell.printed(state, call, text)]]
}

/** Shows a call's input. A call in a history may still be running, and will then report no progress again. */
export const called = (state: SessionState, event: SessionEvent.Of<"ToolCalled">, phase: Phase): Step => {
  const old = find(state, event)
  if (!old) return [state, []]
  const call = { ...old, input: event.input }
  if (phase === "live") return running(state, old, call)
  const next = replace(state, old, call)
  return following(phase === "load" ? announce(next, call) : [next, []], event)
}

/** Progress shows that the call runs. Sending the call again for each report would make the bytes quadratic. */
export const progressed = (state: SessionState, event: SessionEvent.Of<"ToolProgress">, phase: Phase): Step => {
  const old = find(state, event)
  if (!old) return [state, []]
  const call = { ...old, progress: event.metadata }
  const isNews = phase === "live" && old.shown !== "in_progress"
  return following(isNews ? running(state, old, call) : [replace(state, old, call), []], event)
}

const closing = (state: SessionState, call: OpenCall, result: Result): ReadonlyArray<Output> => {
  const { error } = result
  const view = viewOf(
    state,
    call,
    error === undefined ? result : { ...result, metadata: result.metadata ?? call.progress },
  )
  const explained = error === undefined || view.content.some((part) => part._tag === "Text" && part.text === error)
  return [
    ...announcement(state, call),
    send(state, {
      sessionUpdate: "tool_call_update",
      toolCallId: call.toolCallId,
      ...(error === undefined
        ? { status: "completed", locations: locationsOf(state, view) }
        : { status: "failed", ...describe(state, view) }),
      ...(call.terminal
        ? { _meta: Shell.closing(call, view, error) }
        : {
            content: contentOf(
              explained ? view : { ...view, content: [{ _tag: "Text", text: error }, ...view.content] },
            ),
          }),
      ...(view.output !== undefined && { rawOutput: Size.raw(view.output) }),
    }),
  ]
}

/** Shows a call's result, and forgets the call. */
export const ended = (state: SessionState, event: SessionEvent.Of<"ToolEnded">, phase: Phase): Step => {
  const call = find(state, event)
  if (!call) return [state, []]
  const next = { ...state, calls: state.calls.filter((each) => each !== call) }
  const shown = phase === "resume" ? [] : [...closing(state, call, event), ...planOf(state, event)]
  return [next, [...stopFollowing(state, call), ...shown]]
}

/** Closes the calls that a cycle left open. ACP v1 has no status for a call that never finished, other than `failed`. */
export const abandon = (state: SessionState, phase: Phase): ReadonlyArray<Output> =>
  state.calls.flatMap((call) => [
    ...stopFollowing(state, call),
    ...(phase !== "resume" || call.shown
      ? closing(state, call, { content: [], error: "The tool call was interrupted" })
      : []),
  ])
