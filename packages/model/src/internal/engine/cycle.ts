/** A running cycle as its driver sees it. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Answer } from "@acp-lifetime/core/Backend"
import type { CycleOutcome } from "@acp-lifetime/core/SessionEvent"
import type { Running, Session } from "./session.ts"
import { beginStep, textSoFar } from "./step.ts"
import type { Cycle } from "./types.ts"

/** The outcome that the history shows for a cycle whose process died after a checkpoint. */
const died: CycleOutcome = {
  _tag: "Failed",
  failure: { code: "unavailable", message: "The host stopped before this turn had finished." },
}

/** Makes the driver's view of the session's running cycle. */
export const makeCycle = (session: Session, running: Running): Cycle => {
  const sessionId = session.id
  const { publish } = session.shared
  return {
    session,
    newId: () => session.newId(),
    unread: () => [...session.intake.values()],
    deliver: (inputIds) => {
      const inputs = [...session.intake.values()].filter(({ inputId }) => inputIds?.includes(inputId) ?? true)
      for (const input of inputs) {
        const { inputId } = input
        const delivered = { _tag: "InputDelivered", sessionId, inputId } as const
        session.intake.delete(inputId)
        session.due.delete(inputId)
        session.delivered.add(inputId)
        running.entries.push(input, delivered)
        publish(delivered)
      }
      if (!inputIds) session.due.clear()
      return inputs
    },
    beginStep: () => beginStep(running, { sessionId, messageId: session.newId() }, publish),
    ask: (event) =>
      Effect.acquireUseRelease(
        Effect.sync(() => {
          const answer = Deferred.makeUnsafe<Answer>()
          session.requests.set(event.requestId, { event, answer })
          publish(event)
          return answer
        }),
        Deferred.await,
        () => Effect.sync(() => session.settle(event.requestId)),
      ),
    stop: (outcome) => void Deferred.doneUnsafe(running.stop, Effect.succeed(outcome)),
    checkpoint: (closing) =>
      session.saveRunning(
        running,
        () => {
          const { entries, text } = running
          const { started } = session.header
          const end = { _tag: "CycleEnded", sessionId, at: started, outcome: died } as const
          return {
            header: { ...session.header, ended: started },
            entries: [...(text ? entries.with(text.index, textSoFar(text)) : entries), ...closing(), end],
            settled: text?.index ?? entries.length,
          }
        },
        { isCheckpoint: true },
      ),
  }
}
