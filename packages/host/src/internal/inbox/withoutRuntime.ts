/** The entry of a session that has no runtime. */
import { type StoredTurns, type Turn, Work } from "@acp-lifetime/core"
import type { StoredWork } from "@acp-lifetime/unattended"
import type { Entry, Notice } from "../../InboxEntry.ts"
import type { Remembered } from "../../InboxFile.ts"
import { describePrompt, label, nameOfAgent } from "./labels.ts"

const cutOff: Work.Conclusion = { outcome: "failed", reason: "It was cut off when its host stopped." }
const notRunning = "Its work is kept. Open it or resume it to go on."

const unattended = (entry: Entry): Entry => ({
  ...entry,
  outcome: undefined,
  reason: undefined,
  waitingFor: [],
  clients: 0,
  nextRoundAt: undefined,
  pausedUntil: undefined,
})

/** The entry of work that is over. */
export const asEnded = (entry: Entry, conclusion: Work.Conclusion | undefined): Entry => ({
  ...unattended(entry),
  state: "idle",
  outcome: conclusion?.outcome,
  reason: conclusion?.reason && label(conclusion.reason),
  queue: [],
})

/** The entry of work that the journal keeps. */
const asPaused = (entry: Entry, pause: Turn.Pause | undefined): Entry => ({
  ...unattended(entry),
  state: "paused",
  reason: pause ? label(pause.message) : notRunning,
  pausedUntil: pause?.until,
})

/** The notice for work that the end of its host has interrupted. Work that turns out to have ended otherwise has none. */
export function noticeOfInterrupted({ sessionId, title, directory, state, reason }: Entry): Notice | undefined {
  const session = { sessionId, title: title ?? sessionId, directory }
  if (state === "paused") return { event: "paused", ...session, text: `Its host stopped. ${reason}` }
  return reason !== undefined && reason === cutOff.reason ? { event: "failed", ...session, text: reason } : undefined
}

/** What a runtime knows of what would become of its work. */
export interface Prospect {
  readonly isStored: boolean
  readonly isInTurn: boolean
  readonly pause: Turn.Pause | undefined
  readonly conclusion: Work.Conclusion | undefined
}

/** What the entry of a session with a runtime becomes if its host ends now. */
export function ifHostEnds(entry: Entry, { isStored, isInTurn, pause, conclusion }: Prospect): Entry {
  if (entry.state === "stopping") return asEnded(entry, conclusion ?? { outcome: "cancelled" })
  return isStored ? asPaused(entry, pause) : asEnded(entry, isInTurn ? cutOff : conclusion)
}

/**
 * Corrects what is remembered of a session by what its journal says. Work that was paused and is now gone ends with
 * `ifGone`. Without that, another process has finished the work, and the session leaves the list.
 */
export function byJournal(
  sessionId: string,
  remembered: Remembered | undefined,
  stored: StoredWork.StoredWork & Partial<StoredTurns.Circumstances>,
  ifGone?: Work.Conclusion,
): Entry | undefined {
  if (stored.isChild) return undefined
  const entry: Entry = remembered?.entry ?? {
    sessionId,
    title: stored.prompt && describePrompt(stored.prompt),
    directory: stored.directory ?? "",
    agent: stored.agent && nameOfAgent(stored.agent),
    state: "idle",
    waitingFor: [],
    queue: [],
    clients: 0,
  }
  if (stored.goesOn) return asPaused({ ...entry, queue: stored.queue.map(describePrompt) }, stored.pause)
  if (stored.running) return asEnded(entry, cutOff)
  if (!remembered) return undefined
  if (entry.state === "paused") return ifGone && asEnded(entry, ifGone)
  if (remembered.turnId === undefined) return entry
  // The file is not flushed, so a power cut can lose the end of a turn. The journal keeps every outcome but a plain success.
  const ended = stored.ended.find(({ turnId }) => turnId === remembered.turnId)
  return asEnded(entry, Work.conclusionOf(ended?.outcome ?? { _tag: "Completed" }))
}
