/** Tells a provider's quota or rate limit from an agent's other failures. The model's own words are never read for this. */
import type { SessionEvent } from "@acp-lifetime/core"
import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"
import { stringAt } from "@acp-lifetime/shared/json"
import type { AgentRefused } from "../process/connection.ts"
import type { Agent } from "../process/launcher.ts"

/** ACP's error for a spent quota. Its data may have `resetsAt`. */
const quotaExceeded = -32003

const minute = 60_000

type Speaker = Pick<Agent, "habits" | "timeZone">

/** The zone that an agent's `TZ` stands for. With no `TZ` that is the system's, which is unknown if this process has one. */
function zoneOf(timeZone: string | undefined): DateTime.TimeZone | undefined {
  if (timeZone === process.env.TZ) return DateTime.zoneMakeLocal()
  // In `TZ`, the sign of an offset means the opposite of what it does elsewhere, so only a zone's name is taken.
  const name = /^:?([a-z].*)$/i.exec(timeZone ?? "")?.[1]
  return name === undefined ? undefined : Option.getOrUndefined(DateTime.zoneMakeNamed(name))
}

/**
 * Reads "try again at 6:37 PM", which has a date as in "Jan 5th, 2027 6:37 PM" unless it means today. The time is in the
 * agent's zone and has lost its seconds, so this gives the end of that minute.
 */
function resetNamedIn(message: string, agent: Speaker, now: number): number | undefined {
  const [, day, year, time] = /try again at (?:(\w{3} \d{1,2})\w\w, (\d{4}) )?(\d{1,2}:\d\d [AP]M)/i.exec(message) ?? []
  const timeZone = zoneOf(agent.timeZone)
  if (time === undefined || !timeZone) return undefined
  const today = DateTime.format(DateTime.makeZonedUnsafe(now, { timeZone }), { locale: "en-US", dateStyle: "medium" })
  const onTheClock = Date.parse(`${day === undefined ? today : `${day}, ${year}`} ${time} UTC`)
  const reset = Option.getOrUndefined(DateTime.makeZoned(onTheClock, { timeZone, adjustForTimeZone: true }))
  return reset && DateTime.toEpochMillis(reset) + minute
}

function usageLimit(message: string, agent: Speaker, now: number, stated?: string): SessionEvent.Failure {
  const resetsAt = [Date.parse(stated ?? ""), resetNamedIn(message, agent, now)].find(Number.isFinite)
  return { code: "usage-limit", message, ...(resetsAt !== undefined && { resetsAt }) }
}

/** The failure for an agent's error, if that is a usage limit. */
export function limitInError(error: AgentRefused, agent: Speaker, now: number): SessionEvent.Failure | undefined {
  if (error.code !== quotaExceeded && !agent.habits.isLimit?.(error)) return undefined
  const stated = stringAt(error.data, "resetsAt")
  return usageLimit(error.message.replace(/^Internal error: /, ""), agent, now, stated)
}

/** The failure for the text that an agent has sent after saying that it had failed, if that tells of a usage limit. */
export const limitInErrorText = (text: string, agent: Speaker, now: number): SessionEvent.Failure | undefined =>
  agent.habits.limitText?.test(text) ? usageLimit(text, agent, now) : undefined
