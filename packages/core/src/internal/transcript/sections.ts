/** Finds the turn or the subagent that an event belongs to, and folds the event into it. */
import type { Of, SessionEvent } from "../../SessionEvent.ts"
import { withEvent, withSpending } from "./output.ts"
import type { Section, Subagent, Transcript } from "./schema.ts"

/** Changes the turn at an index, or the preamble if the index is -1. */
function changeSection(
  transcript: Transcript,
  index: number,
  change: <S extends Section>(section: S) => S,
): Transcript {
  const turn = transcript.turns[index]
  if (!turn) {
    const preamble = change(transcript.preamble)
    return preamble === transcript.preamble ? transcript : { ...transcript, preamble }
  }
  const changed = change(turn)
  return changed === turn ? transcript : { ...transcript, turns: transcript.turns.with(index, changed) }
}

/** The index of the running turn, or else of the last one. It is -1 if there is no turn. */
export const currentIndex = ({ turns, state }: Transcript): number =>
  state._tag === "Idle" || state._tag === "Paused"
    ? turns.length - 1
    : turns.findLastIndex(({ turnId }) => turnId === state.turnId)

/** The index of the turn that holds a subagent. It is -1 for the preamble, and `undefined` for an unknown subagent. */
function indexOfHolder({ turns, preamble }: Transcript, sessionId: string): number | undefined {
  const holds = ({ subagents }: Section): boolean => subagents.some((each) => each.sessionId === sessionId)
  const index = turns.findLastIndex(holds)
  return index >= 0 || holds(preamble) ? index : undefined
}

function subagentWith(subagent: Subagent, event: SessionEvent): Subagent {
  const changed = withEvent(subagent, event)
  if (event._tag === "CycleEnded") return { ...changed, outcome: event.outcome }
  if (event._tag !== "CycleStarted") return changed
  const { outcome: _, ...working } = changed
  return working
}

/** Changes a subagent of the section. */
function changeSubagent<S extends Section>(section: S, id: string, change: (subagent: Subagent) => Subagent): S {
  const subagents = section.subagents.map((each) => (each.sessionId === id ? change(each) : each))
  return subagents.every((each, index) => each === section.subagents[index]) ? section : { ...section, subagents }
}

/** Adds a subagent to the section at an index, unless the transcript has it. A later event may be the first with a title. */
function withChild(transcript: Transcript, index: number, event: Of<"ChildStarted">): Transcript {
  const { sessionId: parentId, childId: sessionId, title } = event
  const holder = indexOfHolder(transcript, sessionId)
  if (holder === undefined) {
    const subagent: Subagent = { sessionId, parentId, ...(title !== undefined && { title }), items: [] }
    return changeSection(transcript, index, (section) => ({ ...section, subagents: [...section.subagents, subagent] }))
  }
  if (title === undefined) return transcript
  return changeSection(transcript, holder, (section) =>
    changeSubagent(section, sessionId, (subagent) => ({ title, ...subagent })),
  )
}

/** Folds in an event of the session or of one of its subagents. An event of any other session is left out. */
export function withSessionEvent(transcript: Transcript, event: SessionEvent): Transcript {
  const isOwn = event.sessionId === transcript.sessionId
  const index = isOwn ? currentIndex(transcript) : indexOfHolder(transcript, event.sessionId)
  if (index === undefined) return transcript
  const changed = changeSection(transcript, index, (section) => {
    if (isOwn) return withEvent(section, event)
    const counted = event._tag === "StepEnded" ? withSpending(section, event) : section
    return changeSubagent(counted, event.sessionId, (subagent) => subagentWith(subagent, event))
  })
  return event._tag === "ChildStarted" ? withChild(changed, index, event) : changed
}
