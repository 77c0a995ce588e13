/** Compaction. That of a flattened subagent is not shown, since the client would take it for the root's. */
import type { SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type { Output, Phase } from "../../AcpTranslation.ts"
import * as Size from "../size.ts"
import { flattened, type Lane, notice, send, type Step } from "./lane.ts"

const wanted = (lane: Lane): boolean => !!lane.setup.capabilities.session?.compaction && !flattened(lane)

const update = (lane: Lane, compactionId: string, fields: Omit<Acp.CompactionUpdate, "compactionId">): Output =>
  send(lane, { sessionUpdate: "compaction_update", compactionId, ...fields })

const announce = (lane: Lane, id: string): Step => [
  { ...lane, compaction: { id, shown: true } },
  [update(lane, id, { status: "in_progress" })],
]

export const started = (lane: Lane, { compactionId: id }: SessionEvent.Of<"CompactionStarted">, phase: Phase): Step =>
  wanted(lane) && phase === "live" ? announce(lane, id) : [{ ...lane, compaction: { id, shown: false } }, []]

export const streamed = (lane: Lane, event: SessionEvent.Of<"CompactionDelta">, phase: Phase): Step => {
  if (!lane.compaction || !wanted(lane) || phase !== "live") return [lane, []]
  const { id, shown } = lane.compaction
  const [next, before] = shown ? [lane, []] : announce(lane, id)
  const chunks = Size.split(event.text).map((text) =>
    send(lane, { sessionUpdate: "compaction_summary_chunk", compactionId: id, content: { type: "text", text } }),
  )
  return [next, [...before, ...chunks]]
}

export const ended = (lane: Lane, { summary, failure }: SessionEvent.Of<"CompactionEnded">, phase: Phase): Step => {
  const next = { ...lane, compaction: undefined }
  if (!lane.compaction || phase === "resume") return [next, []]
  const cancelled = failure?.code === "aborted"
  if (!wanted(lane)) {
    if (phase !== "live" || cancelled) return [next, []]
    if (failure) return [next, notice(lane, "warning", "The conversation was not compacted", failure.message)]
    return [next, notice(lane, "info", "The conversation was compacted")]
  }
  const fields = failure
    ? {
        summary: null,
        ...(cancelled ? { status: "cancelled" } : { status: "failed", error: Size.label(failure.message) }),
      }
    : { status: "completed", ...(summary && { summary: [{ type: "text" as const, text: Size.whole(summary) }] }) }
  return [next, [update(lane, lane.compaction.id, fields)]]
}

export const abandon = (lane: Lane): ReadonlyArray<Output> =>
  lane.compaction?.shown ? [update(lane, lane.compaction.id, { status: "cancelled" })] : []
