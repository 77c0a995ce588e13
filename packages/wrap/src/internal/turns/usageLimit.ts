/** Tells a provider's quota or rate limit from an agent's other failures. The model's own words are never read for this. */
import type { SessionEvent } from "@acp-lifetime/core"
import { stringAt } from "@acp-lifetime/shared/json"
import type { AgentRefused } from "../process/connection.ts"
import type { Habits } from "../process/habits.ts"

/** ACP's error for a spent quota. Its data may have `resetsAt`. */
const quotaExceeded = -32003

const minute = 60_000

/**
 * Reads "try again at 6:37 PM", which has a date as in "Jan 5th, 2027 6:37 PM" unless it means today. The time is local and
 * has lost its seconds, so this gives the end of that minute.
 */
function resetNamedIn(message: string, now: number): number | undefined {
  const [, day, year, time] = /try again at (?:(\w{3} \d{1,2})\w\w, (\d{4}) )?(\d{1,2}:\d\d [AP]M)/i.exec(message) ?? []
  if (time === undefined) return undefined
  const date = day === undefined ? new Intl.DateTimeFormat("en-US").format(now) : `${day}, ${year}`
  return Date.parse(`${date} ${time}`) + minute
}

function usageLimit(message: string, now: number, stated?: string): SessionEvent.Failure {
  const resetsAt = [Date.parse(stated ?? ""), resetNamedIn(message, now)].find(Number.isFinite)
  return { code: "usage-limit", message, ...(resetsAt !== undefined && { resetsAt }) }
}

/** The failure for an agent's error, if that is a usage limit. */
export function limitInError(error: AgentRefused, { isLimit }: Habits, now: number): SessionEvent.Failure | undefined {
  if (error.code !== quotaExceeded && !isLimit?.(error)) return undefined
  const stated = stringAt(error.data, "resetsAt")
  return usageLimit(error.message.replace(/^Internal error: /, ""), now, stated)
}

/** The failure for the text that an agent has sent after saying that it had failed, if that tells of a usage limit. */
export const limitInErrorText = (text: string, { limitText }: Habits, now: number): SessionEvent.Failure | undefined =>
  limitText?.test(text) ? usageLimit(text, now) : undefined
