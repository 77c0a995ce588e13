/** Keeps logs and usage errors off stdout, which belongs to ACP. */
import * as Cause from "effect/Cause"
import * as CliOutput from "effect/cli/CliOutput"
import * as Console from "effect/Console"
import { format } from "effect/Formatter"
import * as Layer from "effect/Layer"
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

/** After a mistyped flag, an address with credentials is quoted as an unexpected argument. */
const withoutCredentials = (text: string): string => text.replace(/[^\s"]+@/g, "<redacted>@")

const presenter: CliOutput.Presenter = {
  present: (event) => {
    if (event._tag !== "InvalidInvocation") return CliOutput.defaultPresenter.present(event)
    const errors = event.errors.map(({ message }) => withoutCredentials(message).replace(/\s+/g, " ")).join("; ")
    return Console.error(`acp-lifetime: error: ${errors} (see "${event.commandPath.join(" ")} --help")`)
  },
}

export const outputLayer: Layer.Layer<never> = Layer.merge(
  Logger.layer([Logger.withConsoleError(logLine)]),
  Layer.succeed(CliOutput.Presenter, presenter),
)
