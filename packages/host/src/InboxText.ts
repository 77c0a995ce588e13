/**
 * The words for an entry of the inbox, and the session that the start of an id means. These functions are pure, load no part
 * of Effect, and run in a browser. Their results may hold a model's text, so escape them for wherever you show them.
 */
import type { Entry } from "./InboxEntry.ts"

/** An entry in words. A part that does not apply is an empty string. */
export interface Description {
  /** The state, or the outcome of work that is over. */
  readonly status: Entry["state"] | NonNullable<Entry["outcome"]>
  /** What the session waits for, why it is paused, why its work ended as it did, or how many prompts are queued. */
  readonly detail: string
  /** The time since the state last changed, such as `5m`. */
  readonly age: string
  /** The time until the next round or the end of a pause, such as `in 2h`. */
  readonly next: string
  /** The cost, or else the tokens, such as `$0.42` or `12k tokens`. */
  readonly spent: string
}

const timeUnits = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
] as const

/** A length of time in one unit. A unit is used from two of it on, so that 90 minutes are not shown as one hour. */
function shortTime(milliseconds: number): string {
  const [name, size] = timeUnits.find(([, each]) => milliseconds >= 2 * each) ?? ["s", 1000]
  return `${Math.floor(Math.max(0, milliseconds) / size)}${name}`
}

function spentOf({ cost = 0, tokens = 0 }: Entry): string {
  if (cost > 0) return cost < 0.005 ? "<$0.01" : `$${cost.toFixed(2)}`
  if (tokens <= 0) return ""
  if (tokens < 1000) return `${tokens} ${tokens === 1 ? "token" : "tokens"}`
  return tokens < 999_500 ? `${Math.round(tokens / 1000)}k tokens` : `${(tokens / 1e6).toFixed(1)}M tokens`
}

/** Describes an entry as of the time `now`, in milliseconds since the epoch. */
export function describe(entry: Entry, now: number): Description {
  const { state, outcome, reason, waitingFor, queue, updatedAt } = entry
  const nextAt = state === "paused" ? entry.pausedUntil : entry.nextRoundAt
  const details = [
    ...waitingFor,
    queue.length > 0 ? [reason?.replace(/\.$/, "") ?? [], `${queue.length} queued`] : (reason ?? []),
  ]
  return {
    status: state === "idle" ? (outcome ?? state) : state,
    detail: details.flat(2).join("; "),
    age: updatedAt === undefined ? "" : shortTime(now - updatedAt),
    next: nextAt === undefined ? "" : nextAt > now ? `in ${shortTime(nextAt - now)}` : "due",
    spent: spentOf(entry),
  }
}

const ranks: Readonly<Record<Entry["state"], number>> = {
  waiting: 0,
  running: 1,
  stopping: 1,
  background: 1,
  unknown: 1,
  paused: 2,
  scheduled: 3,
  idle: 4,
}

/** Orders entries: those that wait, then those at work, paused, scheduled and at rest. In each group the latest is first. */
export const compare = (a: Entry, b: Entry): number =>
  ranks[a.state] - ranks[b.state] || (b.updatedAt ?? 0) - (a.updatedAt ?? 0)

/** What the start of an id has turned out to mean. `message` tells the user what to do. */
export type Resolution =
  | { readonly _tag: "Found"; readonly sessionId: string }
  | { readonly _tag: "Unknown" | "Ambiguous"; readonly message: string }

const mostIdsNamed = 5

/** Finds the one id that `typed` is or begins. Letter case matters only if some id matches with it, and `ses_` may be left out. */
export function resolveId(typed: string, sessionIds: Iterable<string>): Resolution {
  const start = typed.trim().replace(/…$/, "")
  const ids = start === "" ? [] : [...new Set(sessionIds)]
  const matches =
    [
      ids.filter((id) => id === start),
      ids.filter((id) => id.startsWith(start)),
      ids.filter((id) => id.toLowerCase().startsWith(start.toLowerCase())),
      ids.filter((id) => id.toLowerCase().startsWith(`ses_${start.toLowerCase()}`)),
    ].find(({ length }) => length > 0) ?? []
  const [sessionId] = matches
  if (sessionId === undefined) {
    return { _tag: "Unknown", message: `No session's id begins with "${start}". "acp-lifetime ps" lists them.` }
  }
  if (matches.length === 1) return { _tag: "Found", sessionId }
  const named = matches.slice(0, mostIdsNamed).join(", ") + (matches.length > mostIdsNamed ? ", …" : "")
  return { _tag: "Ambiguous", message: `"${start}" begins several sessions: ${named}. Type more of the id.` }
}
