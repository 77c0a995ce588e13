/** Converts turns that took place outside this engine into cycles of a history. */
import * as Effect from "effect/Effect"
import { BackendError } from "@acp-lifetime/core/Backend"
import type { Session } from "./session.ts"
import { beginStep, type Draft } from "./step.ts"
import { copyTo, type Cycle, isEvent } from "./transcript.ts"
import type { PastTurn } from "./types.ts"

/** The cycle belongs to no session until it is copied into one. */
export const cycleOfPastTurn = ({ content, reply }: PastTurn, mark: () => number): Cycle => {
  const sessionId = ""
  const started = mark()
  const inputId = `input ${started}`
  const draft: Draft = { entries: [{ _tag: "CycleStarted", sessionId, at: started }] }
  if (content.length > 0) {
    draft.entries.push(
      { _tag: "InputAdmitted", sessionId, inputId, origin: "user", content, at: started },
      { _tag: "InputDelivered", sessionId, inputId },
    )
  }
  const step = beginStep(draft, { sessionId, messageId: `step ${started}` }, () => {})
  reply(step)
  step.end()
  const ended = mark()
  draft.entries.push({ _tag: "CycleEnded", sessionId, at: ended, outcome: { _tag: "Completed" } })
  return { started, ended, entries: draft.entries }
}

/** Adds the turns to the end of a session that is at rest. They are stored first, and then reported as events. */
export const appendPastTurns = Effect.fnUntraced(function* (
  session: Session,
  turns: ReadonlyArray<PastTurn>,
): Effect.fn.Return<void, BackendError> {
  if (session.running || session.staged) {
    return yield* new BackendError({ reason: "busy", message: "The session is running, or is being rolled back." })
  }
  const cycles = turns.map((turn) => cycleOfPastTurn(turn, () => session.mark()))
  const added = copyTo(session.id, cycles, session.newId())
  const last = added.at(-1)
  if (!last) return
  const marks = { started: last.started, ended: last.ended, updatedAt: last.ended }
  yield* session.save({ ...session.header, ...marks }, session.cycles.length, added)
  session.header = { ...session.header, ...marks }
  session.cycles = [...session.cycles, ...added]
  session.undone = []
  session.reindex()
  for (const event of added.flatMap(({ entries }) => entries.filter(isEvent))) session.shared.publish(event)
})
