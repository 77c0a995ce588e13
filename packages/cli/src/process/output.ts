/** Keeps logs off stdout, which belongs to ACP. */
import * as Cause from "effect/Cause"
import { format } from "effect/Formatter"
import type * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"

const show = (part: unknown): string => {
  if (typeof part === "string") return part
  return part instanceof Error ? part.message : format(part)
}

/** A log entry as the user reads it. */
export const logLine: Logger.Logger<unknown, string> = Logger.make(({ logLevel, message, cause }) => {
  const parts = [message, cause.reasons.length > 0 ? [Cause.pretty(cause)] : []].flat()
  return `acp-lifetime: ${logLevel.toLowerCase()}: ${parts.map(show).join(" ")}`
})

export const outputLayer: Layer.Layer<never> = Logger.layer([Logger.withConsoleError(logLine)])
