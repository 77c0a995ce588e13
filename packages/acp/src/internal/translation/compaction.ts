/** Compactions. A flattened subagent's compaction is not shown, since the client would take it for the root's. */
import type { SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Size from "../transport/frameSize.ts"
import { notice } from "./notices.ts"
import { flattenedChild, type SessionState, send, type Transition } from "./state.ts"
import type { Output, Phase } from "./types.ts"

const showsCompaction = (state: SessionState): boolean =>
  !!state.setup.capabilities.session?.compaction && !flattenedChild(state)

const update = (
  state: SessionState,
  compactionId: string,
  fields: Omit<Acp.CompactionUpdate, "compactionId">,
): Output => send(state, { sessionUpdate: "compaction_update", compactionId, ...fields })

const introduce = (state: SessionState, id: string): Transition => [
  { ...state, compaction: { id, shown: true } },
  [update(state, id, { status: "in_progress" })],
]

/** Opens a compaction. A compaction in a history is not shown until it ends. */
export const started = (
  state: SessionState,
  { compactionId: id }: SessionEvent.Of<"CompactionStarted">,
  phase: Phase,
): Transition =>
  showsCompaction(state) && phase === "live"
    ? introduce(state, id)
    : [{ ...state, compaction: { id, shown: false } }, []]

/** Shows a further piece of the summary. */
export const streamed = (state: SessionState, event: SessionEvent.Of<"CompactionDelta">, phase: Phase): Transition => {
  if (!state.compaction || !showsCompaction(state) || phase !== "live") return [state, []]
  const { id, shown } = state.compaction
  const [next, before] = shown ? [state, []] : introduce(state, id)
  const chunks = Size.split(event.text).map((text) =>
    send(state, { sessionUpdate: "compaction_summary_chunk", compactionId: id, content: { type: "text", text } }),
  )
  return [next, [...before, ...chunks]]
}

/** Shows how a compaction ended, as a notice to a client that has no view for compactions. */
export const ended = (
  state: SessionState,
  { summary, failure }: SessionEvent.Of<"CompactionEnded">,
  phase: Phase,
): Transition => {
  const next = { ...state, compaction: undefined }
  if (!state.compaction || phase === "resume") return [next, []]
  const cancelled = failure?.code === "aborted"
  if (!showsCompaction(state)) {
    if (phase !== "live" || cancelled) return [next, []]
    const { id } = state.compaction
    const title = failure ? "The conversation was not compacted" : "The conversation was compacted"
    return [next, notice(state, { id, severity: failure ? "warning" : "info", title, detail: failure?.message })]
  }
  const fields = failure
    ? {
        summary: null,
        ...(cancelled ? { status: "cancelled" } : { status: "failed", error: Size.label(failure.message) }),
      }
    : { status: "completed", ...(summary && { summary: [{ type: "text" as const, text: Size.whole(summary) }] }) }
  return [next, [update(state, state.compaction.id, fields)]]
}

/** Closes a compaction whose cycle has ended without it. */
export const abandon = (state: SessionState): ReadonlyArray<Output> =>
  state.compaction?.shown ? [update(state, state.compaction.id, { status: "cancelled" })] : []
