/** Runs one of the terminal's subcommands as the whole process. Each is a few calls of the Promise client. */
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { safeText } from "@acp-lifetime/shared/terminalText"
import { exit, watchForHangUp } from "./leaving.ts"
import { parse, UsageError } from "./parse.ts"
import type { Name } from "./names.ts"
import type { Input } from "./syntax.ts"

/** Each gives the exit code. */
const subcommands: { readonly [N in Name]: () => Promise<(input: Input<N>) => Promise<number>> } = {
  run: async () => (await import("./subcommands/run.ts")).run,
  log: async () => (await import("./subcommands/log.ts")).log,
  send: async () => (await import("./subcommands/send.ts")).send,
  answer: async () => (await import("./subcommands/answer.ts")).answer,
  wait: async () => (await import("./subcommands/wait.ts")).wait,
  attach: async () => (await import("./subcommands/attach.ts")).attach,
  resume: async () => (await import("./subcommands/resume.ts")).resume,
}

/** The host calls a bad cap, model, folder or slash command `invalid`. */
const isMistake = (error: unknown): boolean =>
  error instanceof UsageError ||
  (error instanceof Error && "reason" in error && (error.reason === "invalid" || error.reason === "too-large"))

export async function runSubcommand<N extends Name>(name: N, args: ReadonlyArray<string>): Promise<never> {
  watchForHangUp()
  try {
    const input = parse(name, args)
    return await exit(await (await subcommands[name]())(input))
  } catch (error) {
    return exit(isMistake(error) ? 2 : 1, `acp-lifetime: error: ${safeText(messageOf(error))}\n`)
  }
}
