/** Parts a command line at `--`, after which all belongs to a wrapped agent. A bridge loads this, so it uses no part of Effect. */
import { homedir } from "node:os"
import type { AgentProcess } from "@acp-lifetime/wrap"

/** An editor adds the arguments of a terminal login to the whole command line. This flag comes first among them. */
export const loginFlag = "--acp-lifetime-login"

/** The arguments of this command, and the agent's words if it has any. */
export interface Parted {
  readonly own: ReadonlyArray<string>
  readonly agent: ReadonlyArray<string> | undefined
}

/** `args` begins with the subcommand. Only `wrap` and `doctor` take an agent. */
export function partArguments(args: ReadonlyArray<string> = process.argv.slice(2)): Parted {
  const index = args.indexOf("--")
  const takesAgent = index >= 0 && (args.slice(0, index).includes("wrap") || args.slice(0, index).includes("doctor"))
  return takesAgent ? { own: args.slice(0, index), agent: args.slice(index + 1) } : { own: args, agent: undefined }
}

/**
 * How to start the agent, or `undefined` if the words name no program. Editors start the command without a shell, so a `~`
 * in the program's path arrives unexpanded. The directory is fixed here, since a background host leaves it.
 */
export function launchOf([typed = "", ...args]: ReadonlyArray<string> = []): AgentProcess.Launch | undefined {
  const command = typed.trim().replace(/^~(?=[/\\])/, homedir)
  return command === "" ? undefined : { command, args, cwd: process.cwd() }
}
