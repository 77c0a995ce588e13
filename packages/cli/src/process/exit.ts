/** Lets a subcommand end the process with an exit code. */
import { type SplitArguments, splitArguments } from "@acp-lifetime/bridge/command/arguments"
import * as Console from "effect/Console"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"

/** Ends the command with an exit code. The reason has been printed. */
export class Exit extends Data.TaggedError("Exit")<{ readonly code: number }> {
  override readonly [Runtime.errorExitCode] = this.code
}

/** Only an editor gives `--persist` to an agent's command, and it shows a failed request better than a line of stderr. */
const hasEditor = ({ own }: SplitArguments): boolean =>
  (own[0] === "opencode" || own[0] === "wrap") && own.includes("--persist") && !process.stdin.isTTY

/** Prints an error. With `--persist` it also answers the editor's requests with it, until the editor has gone. */
export const printError = Effect.fnUntraced(function* (message: string) {
  yield* Console.error(`acp-lifetime: error: ${message}`)
  if (!hasEditor(splitArguments())) return
  const { run } = yield* Effect.promise(() => import("@acp-lifetime/bridge/Bridge"))
  const connect = (): Promise<never> => Promise.reject(new Error(message))
  yield* Effect.promise(() => run({ input: process.stdin, output: process.stdout, connect }))
})

export const abort = (message: string): Effect.Effect<never, Exit> =>
  Effect.andThen(printError(message), Effect.fail(new Exit({ code: 1 })))
