/**
 * Reads the file in which `Inbox` remembers its entries, so that they can be shown when no host runs. It loads no part of
 * Effect.
 *
 * The format, version 1, has one JSON value on each line. The first is `{"version":1}`. Each further line is a `Line`, and
 * replaces the earlier ones of its session.
 */
import { readFile } from "node:fs/promises"
import type { Entry } from "./InboxEntry.ts"
import { compare } from "./InboxText.ts"

/** What the file has of one session. */
export interface Remembered {
  /** The entry as the host last had it. */
  readonly entry: Entry
  /** The entry as it is once that host has ended, if that differs. */
  readonly withoutHost?: Entry | undefined
  /** The turn that was running, if the journal has it. */
  readonly turnId?: string | undefined
}

/** A line of the file, after the first. */
export type Line = Remembered | { readonly removed: string }

/** The first line of the file. */
export const header = '{"version":1}'

/** How much finished work the inbox keeps: the latest 50 sessions, each for a week. */
export const finishedKept: { readonly count: number; readonly millis: number } = { count: 50, millis: 7 * 86_400_000 }

const isText = (value: unknown): value is string => typeof value === "string"

const states = ["idle", "running", "waiting", "stopping", "background", "scheduled", "paused", "unknown"]
const outcomes = [undefined, "done", "failed", "cancelled", "budget"]

/** This stands in for the Schema of an entry, which would take several times as long to load as Node itself. */
function isEntry(value: unknown): value is Entry {
  const entry = Object(value) as Entry
  const { title, agent, reason, updatedAt, nextRoundAt, pausedUntil, cost, tokens } = entry
  return (
    [entry.sessionId, entry.directory].every(isText) &&
    states.includes(entry.state) &&
    outcomes.includes(entry.outcome) &&
    [entry.waitingFor, entry.queue].every((list) => Array.isArray(list) && list.every(isText)) &&
    (entry.unknown === undefined || Array.isArray(entry.unknown)) &&
    [title, agent, reason].every((text) => text === undefined || isText(text)) &&
    Number.isFinite(entry.clients) &&
    [updatedAt, nextRoundAt, pausedUntil, cost, tokens].every((each) => each === undefined || Number.isFinite(each))
  )
}

function parseLine(text: string): Line | undefined {
  try {
    const { removed, entry, withoutHost, turnId } = JSON.parse(text) as Record<string, unknown>
    if (isText(removed)) return { removed }
    if (!isEntry(entry) || (withoutHost !== undefined && !isEntry(withoutHost))) return undefined
    return { entry, withoutHost, turnId: isText(turnId) ? turnId : undefined }
  } catch {
    return undefined
  }
}

/** What a file holds. `problem` tells the user of anything that could not be read. */
export interface Contents {
  readonly sessions: ReadonlyArray<Remembered>
  readonly problem?: string | undefined
}

/** Reads what can be read of the file. A damaged line costs only what that line said, and a missing file is empty. */
export async function read(path: string): Promise<Contents> {
  const text = await readFile(path, "utf8").catch((error: NodeJS.ErrnoException) => error)
  if (!isText(text)) {
    return { sessions: [], problem: text.code === "ENOENT" ? undefined : `Could not read ${path} (${text.code}).` }
  }
  // What follows the last line break is empty, or is a line that is still being written.
  const [first, ...lines] = text.split(/\r?\n/).slice(0, -1)
  if (first !== header && first?.startsWith('{"version":')) {
    return { sessions: [], problem: `${path} is from a newer release.` }
  }
  const sessions = new Map<string, Remembered>()
  let isDamaged = first !== header
  for (const line of lines.map(parseLine)) {
    if (!line) isDamaged = true
    else if ("removed" in line) sessions.delete(line.removed)
    else sessions.set(line.entry.sessionId, line)
  }
  return { sessions: [...sessions.values()], problem: isDamaged ? `${path} is damaged.` : undefined }
}

/** Whether an entry stands for work that is over, in a session that no client has open. */
export const isFinished = ({ state, clients }: Entry): boolean => state === "idle" && clients === 0

/** The entries that the inbox lists at the time `now`, in its order. */
export function listed(entries: Iterable<Entry>, now: number): ReadonlyArray<Entry> {
  let finished = 0
  return [...entries].toSorted(compare).filter((entry) => {
    if (!isFinished(entry)) return true
    const isRecent = entry.updatedAt === undefined || now - entry.updatedAt < finishedKept.millis
    return entry.outcome !== undefined && isRecent && ++finished <= finishedKept.count
  })
}
