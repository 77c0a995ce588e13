/** Tells from a session's updates which of its subagents are at work. */
import type { Update } from "../Turn.ts"

/** The kinds of update that `trackSubagents` reads. */
export const subagentUpdates = ["CycleStarted", "StepStarted", "CycleEnded", "SessionDeleted"] as const

/** Keeps `running` up to date with the subagents that are in a cycle. One that began earlier shows at its next step. */
export const trackSubagents = (sessionId: string, running: Set<string>, update: Update): void => {
  if (!("sessionId" in update) || update.sessionId === sessionId) return
  if (update._tag === "CycleStarted" || update._tag === "StepStarted") running.add(update.sessionId)
  else if (update._tag === "CycleEnded" || update._tag === "SessionDeleted") running.delete(update.sessionId)
}
