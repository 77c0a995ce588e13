/** Turn boundaries as cursors. A cursor's first update must name something that the client already holds. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type { Transition } from "./state.ts"
import type { Input, Output, Phase } from "./types.ts"

/** A list, latest first, so that adding a turn copies nothing. */
interface Turns {
  readonly turnId: string
  /** The value that `last` had when the turn began. A rollback of this turn restores that value. */
  readonly last: Acp.CursorAnchor | undefined
  readonly isIntroduced: boolean
  readonly earlier: Turns | undefined
}

/** The session's turns, and what the client holds that a cursor could be anchored to. */
export interface Cursors {
  readonly sessionId: string
  /** Whether the client is sent its own prompts. Each cursor then stands before its turn's user message. */
  readonly hasEchoes: boolean
  /** The latest turn that has started, and whether it is a command whose message the client has been sent. */
  readonly started?: { readonly turnId: string; readonly isEchoed: boolean } | undefined
  /** The place after the client's latest item. */
  readonly last?: Acp.CursorAnchor | undefined
  /** A turn whose first message is about to be shown. */
  readonly waiting?: string | undefined
  readonly turns?: Turns | undefined
  /** The turns that have been rolled back since the latest one began, which a redo may put back. */
  readonly removed?: ReadonlyArray<Turns> | undefined
}

/** The cursors of a session that has shown nothing. */
export const initial = (sessionId: string, hasEchoes: boolean): Cursors => ({ sessionId, hasEchoes })

/** `rewind` is not in the schema: it is how clients of `_session/rewind` know where they may use it. */
const capabilities = { fork: {}, rewind: {} }

const send = ({ sessionId }: Cursors, cursor: Acp.CursorUpdate): Output => ({
  _tag: "Update",
  sessionId,
  update: { sessionUpdate: "cursor_update", ...cursor },
})

const placeAfter = (update: Acp.SessionUpdate): Acp.CursorAnchor | undefined => {
  const position = "after"
  // A native chunk may have no id. No anchor can name such a chunk.
  if (update.sessionUpdate.endsWith("_chunk") && !("messageId" in update && update.messageId)) return undefined
  switch (update.sessionUpdate) {
    case "agent_message_chunk":
      return { type: "agent_message", messageId: update.messageId, position }
    case "agent_thought_chunk":
      return { type: "agent_thought", messageId: update.messageId, position }
    case "user_message_chunk":
      return { type: "user_message", messageId: update.messageId, position }
    case "tool_call":
      return { type: "tool_call", toolCallId: update.toolCallId, position }
    case "compaction_update":
      return { type: "compaction", compactionId: update.compactionId, position }
    default:
      return undefined
  }
}

const introduce = (cursors: Cursors, turnId: string, anchor: Acp.CursorAnchor | undefined): Transition<Cursors> => [
  {
    ...cursors,
    waiting: undefined,
    removed: undefined,
    turns: { turnId, last: cursors.last, isIntroduced: !!anchor, earlier: cursors.turns },
  },
  anchor ? [send(cursors, { cursorId: turnId, capabilities, anchor })] : [],
]

const rollBack = (cursors: Cursors, turnIds: ReadonlyArray<string>): Transition<Cursors> => {
  const removed = new Set(turnIds)
  const outputs: Array<Output> = []
  // A new turn may have begun before another client's rollback was noticed.
  const newer: Array<Turns> = []
  const dropped = [...(cursors.removed ?? [])]
  let { turns, last } = cursors
  for (; turns && removed.size > 0; turns = turns.earlier) {
    if (!removed.delete(turns.turnId)) newer.push(turns)
    else {
      if (turns.isIntroduced) outputs.push(send(cursors, { cursorId: turns.turnId, capabilities: null }))
      dropped.push(turns)
      if (newer.length === 0) last = turns.last
    }
  }
  const kept = newer.reduceRight<Turns | undefined>((earlier, turn) => ({ ...turn, earlier }), turns)
  return [{ ...cursors, turns: kept, removed: dropped, last: removed.size > 0 ? undefined : last }, outputs]
}

/** A turn that the client has never been shown has no anchor, and gets its cursor with the next load. */
const restore = (cursors: Cursors, turnIds: ReadonlyArray<string>): Transition<Cursors> => {
  const outputs: Array<Output> = []
  let { turns } = cursors
  for (const turnId of turnIds) {
    const known = cursors.removed?.find((each) => each.turnId === turnId)
    turns = { turnId, last: known?.last, isIntroduced: known?.isIntroduced ?? false, earlier: turns }
    if (turns.isIntroduced) outputs.push(send(cursors, { cursorId: turnId, capabilities }))
  }
  const removed = cursors.removed?.filter(({ turnId }) => !turnIds.includes(turnId))
  return [{ ...cursors, turns, removed }, outputs]
}

const before = (messageId: string): Acp.CursorAnchor => ({ type: "user_message", messageId, position: "before" })

/** The id of the user message among an input's outputs. */
const userMessageIn = ([first]: ReadonlyArray<Output>): string | undefined => {
  const update = first?._tag === "Update" ? first.update : undefined
  return update?.sessionUpdate === "user_message_chunk" ? (update.messageId ?? undefined) : undefined
}

/** A command's message comes before its turn's `Boundary`, and a prompt's after it. A resumed command has none. */
const withEchoes = (cursors: Cursors, input: Input, shown: ReadonlyArray<Output>): Transition<Cursors> => {
  const { waiting, started } = cursors
  if (input._tag === "TurnStarted") return [{ ...cursors, started: { turnId: input.turnId, isEchoed: false } }, []]
  if (input._tag === "Boundary") {
    const { turnId } = input
    return started?.turnId === turnId && started.isEchoed
      ? introduce(cursors, turnId, before(turnId))
      : [{ ...cursors, waiting: turnId }, []]
  }
  if (input._tag === "StepStarted" && waiting !== undefined) return introduce(cursors, waiting, cursors.last)
  if (input._tag !== "Prompted") return [cursors, []]
  const messageId = userMessageIn(shown)
  if (messageId === undefined) return [cursors, []]
  if (messageId === started?.turnId) return [{ ...cursors, started: { ...started, isEchoed: true } }, []]
  // A command that is no turn, such as `/status`, may be echoed at any time.
  return waiting === undefined || input.command ? [cursors, []] : introduce(cursors, waiting, before(messageId))
}

const own = (cursors: Cursors, input: Input, phase: Phase, shown: ReadonlyArray<Output>): Transition<Cursors> => {
  if (input._tag === "RolledBack") return rollBack(cursors, input.turnIds)
  if (input._tag === "Restored") return restore(cursors, input.turnIds)
  if (cursors.hasEchoes && phase === "live") return withEchoes(cursors, input, shown)
  if (input._tag === "Boundary" && phase === "live") return introduce(cursors, input.turnId, cursors.last)
  if (input._tag === "Boundary" && phase === "load") return [{ ...cursors, waiting: input.turnId }, []]
  if (input._tag !== "InputDelivered" || phase !== "load") return [cursors, []]
  const { waiting, last, turns } = cursors
  const messageId = userMessageIn(shown)
  const anchor = messageId === undefined ? last : before(messageId)
  if (waiting !== undefined) return introduce(cursors, waiting, anchor)
  // A first turn may begin with text for the model alone, and then has no anchor until its user message.
  const unanchored = turns && !turns.isIntroduced && last === undefined
  return unanchored ? introduce({ ...cursors, turns: turns.earlier }, turns.turnId, anchor) : [cursors, []]
}

/** Adds cursor updates to `shown`, the other outputs for this input. */
export const step = (
  cursors: Cursors,
  input: Input,
  phase: Phase,
  shown: ReadonlyArray<Output>,
): Transition<Cursors> => {
  const [next, outputs] = own(cursors, input, phase, shown)
  let { last } = next
  for (const output of shown) {
    // A decorator may send a subagent's items elsewhere, so those items are not used as anchors.
    if (output._tag === "Update" && !output.child) last = placeAfter(output.update) ?? last
  }
  return [last === next.last ? next : { ...next, last }, outputs.length === 0 ? shown : [...shown, ...outputs]]
}
