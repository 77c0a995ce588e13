/** Lets a subcommand end the process with an exit code. */
import * as Console from "effect/Console"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"

/** Ends the command with an exit code. The reason has been printed. */
export class Exit extends Data.TaggedError("Exit")<{ readonly code: number }> {
  override readonly [Runtime.errorExitCode] = this.code
}

export const abort = (message: string): Effect.Effect<never, Exit> =>
  Effect.andThen(Console.error(`acp-lifetime: error: ${message}`), Effect.fail(new Exit({ code: 1 })))
