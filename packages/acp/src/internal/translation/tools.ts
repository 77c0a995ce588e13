/** Tool calls, and the plans in their results. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { toBlock } from "../content.ts"
import * as Size from "../size.ts"
import { flattenedChild, type SessionState, type OpenCall, send, type Step, titleFor } from "./state.ts"
import type { Output, Phase } from "./types.ts"

type Result = NonNullable<Backend.ToolCall["result"]>
type CallRef = { readonly messageId?: string | undefined; readonly callId?: string | undefined }

const rememberedIds = 64
const maxLocations = 1000

const _meta = Schema.optionalKey(Schema.NullOr(Schema.Record(Schema.String, Schema.Unknown)))
const Entries = Schema.mutable(
  Schema.Array(
    Schema.Struct({
      content: Schema.String,
      priority: Schema.Literals(["high", "medium", "low"]),
      status: Schema.Literals(["pending", "in_progress", "completed"]),
      _meta,
    }),
  ),
)
const decodePlan = Schema.decodeUnknownOption(
  Schema.Struct({ acp: Schema.Struct({ plan: Schema.Union([Entries, Schema.Struct({ entries: Entries, _meta })]) }) }),
)

export const plainView = ({ name, input, result }: Backend.ToolCall): Backend.ToolView => ({
  title: name,
  kind: "other",
  locations: [],
  input,
  content: result?.content ?? [],
  diffs: [],
  output: result && (result.metadata || result.error) ? { metadata: result.metadata, error: result.error } : undefined,
})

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

const locationsOf = (view: Backend.ToolView): Array<Acp.ToolCallLocation> =>
  view.locations.slice(0, maxLocations).map((path) => ({ path: Size.label(path) }))

export const describe = (
  state: SessionState,
  view: Backend.ToolView,
): Pick<Acp.ToolCall, "title" | "kind" | "locations" | "rawInput"> => ({
  title: titleFor(state, view.title),
  kind: view.kind,
  locations: locationsOf(view),
  rawInput: Size.raw(view.input),
})

export const contentOf = (view: Pick<Backend.ToolView, "content" | "diffs">): Array<Acp.ToolCallContent> =>
  Size.toolContent([
    ...view.content.map((content) => ({ type: "content" as const, content: toBlock(content) })),
    ...view.diffs.map((diff) => ({ type: "diff" as const, ...diff })),
  ])

export const find = (state: SessionState, { messageId, callId }: CallRef): OpenCall | undefined =>
  state.calls.findLast((call) => call.callId === callId && (messageId === undefined || call.messageId === messageId))

const replace = (state: SessionState, old: OpenCall, call: OpenCall): SessionState => ({
  ...state,
  calls: state.calls.map((each) => (each === old ? call : each)),
})

const announcement = (state: SessionState, call: OpenCall): ReadonlyArray<Output> => {
  if (call.shown) return []
  const { toolCallId, name } = call
  const fields = describe(state, viewOf(state, call))
  return [send(state, { sessionUpdate: "tool_call", toolCallId, name, status: "pending", ...fields })]
}

/** Makes sure that the client holds a call that began before it was listening. */
export const announce = (state: SessionState, call: OpenCall): Step =>
  call.shown ? [state, []] : [replace(state, call, { ...call, shown: "pending" }), announcement(state, call)]

export const started = (state: SessionState, event: SessionEvent.Of<"ToolStarted">, phase: Phase): Step => {
  if (find(state, event)) return [state, []]
  const { messageId, callId, name } = event
  // A client would merge two calls of one id, and some models number their calls from zero in each message.
  const reused = state.usedIds.includes(callId)
  const toolCallId = [flattenedChild(state)?.id, reused && messageId, callId].filter(Boolean).join(":")
  const call: OpenCall = { messageId, callId, toolCallId, name, input: {} }
  const usedIds = reused ? state.usedIds : [...state.usedIds.slice(1 - rememberedIds), callId]
  const next = { ...state, usedIds, calls: [...state.calls, call] }
  return phase === "live" ? announce(next, call) : [next, []]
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

export const called = (state: SessionState, event: SessionEvent.Of<"ToolCalled">, phase: Phase): Step => {
  const old = find(state, event)
  if (!old) return [state, []]
  const call = { ...old, input: event.input }
  if (phase === "live") return running(state, old, call)
  const next = replace(state, old, call)
  return phase === "load" ? announce(next, call) : [next, []]
}

/** Progress changes nothing that is shown. Sending the call again for each would make the bytes quadratic. */
export const progressed = (state: SessionState, event: SessionEvent.Of<"ToolProgress">, phase: Phase): Step => {
  const old = find(state, event)
  if (!old) return [state, []]
  const call = { ...old, progress: event.metadata }
  return phase === "live" && old.shown !== "in_progress" ? running(state, old, call) : [replace(state, old, call), []]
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
        ? { status: "completed", locations: locationsOf(view) }
        : { status: "failed", ...describe(state, view) }),
      content: contentOf(explained ? view : { ...view, content: [{ _tag: "Text", text: error }, ...view.content] }),
      ...(view.output !== undefined && { rawOutput: Size.raw(view.output) }),
    }),
  ]
}

/** A plan replaces the last, so that of a flattened subagent would wipe out the root's. */
const planOf = (state: SessionState, { metadata, error }: Result): ReadonlyArray<Output> => {
  if (metadata?.acp === undefined || error !== undefined || flattenedChild(state)) return []
  const plan = Option.getOrUndefined(decodePlan(metadata))?.acp.plan
  if (!plan || !Size.fits(plan)) return []
  return [send(state, { sessionUpdate: "plan", ...(Array.isArray(plan) ? { entries: plan } : plan) })]
}

export const ended = (state: SessionState, event: SessionEvent.Of<"ToolEnded">, phase: Phase): Step => {
  const call = find(state, event)
  if (!call) return [state, []]
  const next = { ...state, calls: state.calls.filter((each) => each !== call) }
  return [next, phase === "resume" ? [] : [...closing(state, call, event), ...planOf(state, event)]]
}

/** ACP v1 has no status for a call that never finished, other than `failed`. */
export const abandon = (state: SessionState, phase: Phase): ReadonlyArray<Output> =>
  state.calls
    .filter((call) => phase !== "resume" || call.shown)
    .flatMap((call) => closing(state, call, { content: [], error: "The tool call was interrupted" }))
