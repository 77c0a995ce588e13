/** Reports a mistake in the command line in one line, and keeps it off stdout, which belongs to ACP. */
import * as CliOutput from "effect/cli/CliOutput"
import * as Layer from "effect/Layer"
import { printError } from "../process/exit.ts"

/** Hides the credentials in an address, which the parser quotes as an unexpected argument after a mistyped flag. */
const withoutCredentials = (text: string): string => text.replace(/[^\s"]+@/g, "<redacted>@")

const presenter: CliOutput.Presenter = {
  present: (event) => {
    if (event._tag !== "InvalidInvocation") return CliOutput.defaultPresenter.present(event)
    const errors = event.errors.map(({ message }) => withoutCredentials(message).replace(/\s+/g, " ")).join("; ")
    return printError(`${errors} (see "${event.commandPath.join(" ")} --help")`)
  },
}

export const usageErrorsLayer: Layer.Layer<never> = Layer.succeed(CliOutput.Presenter, presenter)
