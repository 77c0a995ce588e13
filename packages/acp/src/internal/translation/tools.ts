/** Tool calls, and the plans in their results. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Output, Phase } from "../../AcpTranslation.ts"
import { toBlock } from "../content.ts"
import * as Size from "../size.ts"
import { flattened, type Lane, type OpenCall, send, type Step, titled } from "./lane.ts"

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

export const toolCallOf = (lane: Lane, call: Pick<OpenCall, "name" | "input">, result?: Result): Backend.ToolCall => ({
  name: call.name,
  directory: lane.setup.session.directory,
  input: call.input,
  result,
})

const viewOf = (lane: Lane, call: OpenCall, result?: Result): Backend.ToolView =>
  (lane.setup.tools?.view ?? plainView)(toolCallOf(lane, call, result))

const locationsOf = (view: Backend.ToolView): Array<Acp.ToolCallLocation> =>
  view.locations.slice(0, maxLocations).map((path) => ({ path: Size.label(path) }))

export const describe = (
  lane: Lane,
  view: Backend.ToolView,
): Pick<Acp.ToolCall, "title" | "kind" | "locations" | "rawInput"> => ({
  title: titled(lane, view.title),
  kind: view.kind,
  locations: locationsOf(view),
  rawInput: Size.raw(view.input),
})

export const contentOf = (view: Pick<Backend.ToolView, "content" | "diffs">): Array<Acp.ToolCallContent> =>
  Size.toolContent([
    ...view.content.map((content) => ({ type: "content" as const, content: toBlock(content) })),
    ...view.diffs.map((diff) => ({ type: "diff" as const, ...diff })),
  ])

export const find = (lane: Lane, { messageId, callId }: CallRef): OpenCall | undefined =>
  lane.calls.findLast((call) => call.callId === callId && (messageId === undefined || call.messageId === messageId))

const replace = (lane: Lane, old: OpenCall, call: OpenCall): Lane => ({
  ...lane,
  calls: lane.calls.map((each) => (each === old ? call : each)),
})

const announcement = (lane: Lane, call: OpenCall): ReadonlyArray<Output> => {
  if (call.shown) return []
  const { toolCallId, name } = call
  const fields = describe(lane, viewOf(lane, call))
  return [send(lane, { sessionUpdate: "tool_call", toolCallId, name, status: "pending", ...fields })]
}

/** Makes sure that the client holds a call that began before it was listening. */
export const announce = (lane: Lane, call: OpenCall): Step =>
  call.shown ? [lane, []] : [replace(lane, call, { ...call, shown: "pending" }), announcement(lane, call)]

export const started = (lane: Lane, event: SessionEvent.Of<"ToolStarted">, phase: Phase): Step => {
  if (find(lane, event)) return [lane, []]
  const { messageId, callId, name } = event
  // A client would merge two calls of one id, and some models number their calls from zero in each message.
  const reused = lane.usedIds.includes(callId)
  const toolCallId = [flattened(lane)?.id, reused && messageId, callId].filter(Boolean).join(":")
  const call: OpenCall = { messageId, callId, toolCallId, name, input: {} }
  const usedIds = reused ? lane.usedIds : [...lane.usedIds.slice(1 - rememberedIds), callId]
  const next = { ...lane, usedIds, calls: [...lane.calls, call] }
  return phase === "live" ? announce(next, call) : [next, []]
}

const running = (lane: Lane, old: OpenCall, call: OpenCall): Step => {
  const { toolCallId } = call
  const fields = describe(lane, viewOf(lane, call))
  return [
    replace(lane, old, { ...call, shown: "in_progress" }),
    [
      ...announcement(lane, call),
      send(lane, { sessionUpdate: "tool_call_update", toolCallId, status: "in_progress", ...fields }),
    ],
  ]
}

export const called = (lane: Lane, event: SessionEvent.Of<"ToolCalled">, phase: Phase): Step => {
  const old = find(lane, event)
  if (!old) return [lane, []]
  const call = { ...old, input: event.input }
  if (phase === "live") return running(lane, old, call)
  const next = replace(lane, old, call)
  return phase === "load" ? announce(next, call) : [next, []]
}

/** Progress changes nothing that is shown. Sending the call again for each would make the bytes quadratic. */
export const progressed = (lane: Lane, event: SessionEvent.Of<"ToolProgress">, phase: Phase): Step => {
  const old = find(lane, event)
  if (!old) return [lane, []]
  const call = { ...old, progress: event.metadata }
  return phase === "live" && old.shown !== "in_progress" ? running(lane, old, call) : [replace(lane, old, call), []]
}

const closing = (lane: Lane, call: OpenCall, result: Result): ReadonlyArray<Output> => {
  const { error } = result
  const view = viewOf(
    lane,
    call,
    error === undefined ? result : { ...result, metadata: result.metadata ?? call.progress },
  )
  const explained = error === undefined || view.content.some((part) => part._tag === "Text" && part.text === error)
  return [
    ...announcement(lane, call),
    send(lane, {
      sessionUpdate: "tool_call_update",
      toolCallId: call.toolCallId,
      ...(error === undefined
        ? { status: "completed", locations: locationsOf(view) }
        : { status: "failed", ...describe(lane, view) }),
      content: contentOf(explained ? view : { ...view, content: [{ _tag: "Text", text: error }, ...view.content] }),
      ...(view.output !== undefined && { rawOutput: Size.raw(view.output) }),
    }),
  ]
}

/** A plan replaces the last, so that of a flattened subagent would wipe out the root's. */
const planOf = (lane: Lane, { metadata, error }: Result): ReadonlyArray<Output> => {
  if (metadata?.acp === undefined || error !== undefined || flattened(lane)) return []
  const plan = Option.getOrUndefined(decodePlan(metadata))?.acp.plan
  if (!plan || !Size.fits(plan)) return []
  return [send(lane, { sessionUpdate: "plan", ...(Array.isArray(plan) ? { entries: plan } : plan) })]
}

export const ended = (lane: Lane, event: SessionEvent.Of<"ToolEnded">, phase: Phase): Step => {
  const call = find(lane, event)
  if (!call) return [lane, []]
  const next = { ...lane, calls: lane.calls.filter((each) => each !== call) }
  return [next, phase === "resume" ? [] : [...closing(lane, call, event), ...planOf(lane, event)]]
}

/** ACP v1 has no status for a call that never finished, other than `failed`. */
export const abandon = (lane: Lane, phase: Phase): ReadonlyArray<Output> =>
  lane.calls
    .filter((call) => phase !== "resume" || call.shown)
    .flatMap((call) => closing(lane, call, { content: [], error: "The tool call was interrupted" }))
