/** Folds in the updates that begin, end, remove and restore turns. */
import type { Pause, UpdateOf } from "../../Turn.ts"
import { withItem, withNothingRunning } from "./output.ts"
import type { Item, Section, Transcript, Turn } from "./schema.ts"
import { currentIndex } from "./sections.ts"

/** A section with nothing in it. */
export const emptySection: Section = { items: [], subagents: [] }

/** The turns once one has started. An id comes again if a message is sent again, or a command is resumed. */
function turnsWith({ turns }: Transcript, started: Turn): ReadonlyArray<Turn> {
  const index = turns.findLastIndex(({ turnId }) => turnId === started.turnId)
  const earlier = turns[index]
  if (!earlier) return [...turns, started]
  if (!earlier.outcome) return turns
  // An attempt that never entered the conversation gives way to the new one.
  if (earlier.items.length === 0) return [...turns.toSpliced(index, 1), started]
  const { outcome: _, ...reopened } = earlier
  return turns.with(index, reopened)
}

/** Makes a turn the running one. */
export function startTurn(transcript: Transcript, { turnId, kind }: UpdateOf<"TurnStarted">): Transcript {
  const isCutShort = transcript.state._tag === "Paused" && transcript.state.turnId === turnId
  const state = isCutShort ? transcript.state : ({ _tag: "Running", turnId, kind } as const)
  const { preamble, turns } = transcript
  // A consumer that joins a running turn may be sent the output so far before it is told of the turn.
  if (turns.length === 0 && preamble.items.some(({ _tag }) => _tag !== "Remark")) {
    return { ...transcript, state, preamble: emptySection, turns: [{ turnId, kind, ...preamble }] }
  }
  return { ...transcript, state, turns: turnsWith(transcript, { turnId, kind, ...emptySection }) }
}

/** Gives a turn its outcome. */
export function endTurn(transcript: Transcript, { turnId, outcome }: UpdateOf<"TurnEnded">): Transcript {
  const { turns, state } = transcript
  const index = turns.findLastIndex((turn) => turn.turnId === turnId)
  const turn = turns[index]
  if (!turn) return transcript
  return {
    ...transcript,
    turns: turns.with(index, { ...withNothingRunning(turn), outcome }),
    state: state._tag !== "Idle" && state.turnId === turnId ? { _tag: "Idle" } : state,
  }
}

/** Begins a pause, or ends it. The turn that was cut short is then the running one again. */
export function withPause(transcript: Transcript, pause: Pause | undefined): Transcript {
  const { turns, state } = transcript
  if (pause) return { ...transcript, state: { _tag: "Paused", ...pause } }
  if (state._tag !== "Paused") return transcript
  const turn = turns.findLast(({ turnId, outcome }) => turnId === state.turnId && !outcome)
  return { ...transcript, state: turn ? { _tag: "Running", turnId: turn.turnId, kind: turn.kind } : { _tag: "Idle" } }
}

/** Adds what a user has said to the running turn, once. */
export function addPrompt(transcript: Transcript, prompted: UpdateOf<"Prompted">): Transcript {
  const index = currentIndex(transcript)
  const turn = transcript.turns[index]
  const isSame = (item: Item): boolean =>
    item._tag === "Prompt" && item.turnId === prompted.turnId && item.inputId === prompted.inputId
  if (!turn || turn.items.some(isSame)) return transcript
  return { ...transcript, turns: transcript.turns.with(index, withItem(turn, { ...prompted, _tag: "Prompt" })) }
}

/** Whether nothing of a turn reached the model, as with a command that sent no input. No cut names such a turn. */
const sentNothing = ({ items }: Turn): boolean =>
  items.every((item) => item._tag === "Remark" || (item._tag === "Prompt" && item.inputId === undefined))

/**
 * Splits off the turns that a cut names, each with the wakes and the turns with no input that follow it. Another
 * client's prompt is shown in a wake, and a cut names it by the prompt's own turn id.
 */
function split(turns: ReadonlyArray<Turn>, turnIds: ReadonlyArray<string>): Record<"named" | "others", Array<Turn>> {
  const ids = new Set(turnIds)
  const parts: Record<"named" | "others", Array<Turn>> = { named: [], others: [] }
  let isNamed = false
  for (const turn of turns) {
    const prompts = turn.items.filter((item) => item._tag === "Prompt")
    const followsNamed: boolean = isNamed && turn.outcome !== undefined && (turn.kind === "wake" || sentNothing(turn))
    isNamed = followsNamed || [turn, ...prompts].some(({ turnId }) => ids.has(turnId))
    parts[isNamed ? "named" : "others"].push(turn)
  }
  return parts
}

/** Moves turns from the history to `removed`. */
export function rollBack(transcript: Transcript, { turnIds }: UpdateOf<"RolledBack">): Transcript {
  const { named, others } = split(transcript.turns, turnIds)
  return { ...transcript, turns: others, removed: [...named, ...transcript.removed] }
}

/** Moves turns from `removed` to the end of the history. */
export function restore(transcript: Transcript, { turnIds }: UpdateOf<"Restored">): Transcript {
  const { named, others } = split(transcript.removed, turnIds)
  return { ...transcript, turns: [...transcript.turns, ...named], removed: others }
}
