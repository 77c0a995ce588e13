/** Works out from a session's updates which of its subagents are running. */

/** The kinds of update that `trackSubagents` reads. */
export const subagentUpdates = ["CycleStarted", "StepStarted", "CycleEnded", "SessionDeleted"] as const

/**
 * Keeps `running` up to date with the ids of the subagents that are in a cycle. A subagent whose cycle began before the first
 * update is added at its next step.
 */
export const trackSubagents = (
  rootId: string,
  running: Set<string>,
  { _tag, sessionId }: { readonly _tag: string; readonly sessionId?: string },
): void => {
  if (sessionId === undefined || sessionId === rootId) return
  if (_tag === "CycleStarted" || _tag === "StepStarted") running.add(sessionId)
  else if (_tag === "CycleEnded" || _tag === "SessionDeleted") running.delete(sessionId)
}
