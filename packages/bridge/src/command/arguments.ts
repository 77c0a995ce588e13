/** Splits a command line at `--`, where a wrapped agent's command starts. */
import { expandHome } from "@acp-lifetime/shared/paths"

/** An editor adds the arguments of a terminal login to the whole command line. This flag comes first among them. */
export const loginFlag = "--acp-lifetime-login"

/** The arguments of this command, and the agent's words if it has any. */
export interface SplitArguments {
  readonly own: ReadonlyArray<string>
  readonly agent: ReadonlyArray<string> | undefined
}

/** How to start a wrapped agent. */
export interface AgentCommand {
  readonly command: string
  readonly args: ReadonlyArray<string>
  readonly cwd: string
}

/** `args` begins with the subcommand. Only `wrap` and `doctor` take an agent. */
export function splitArguments(args: ReadonlyArray<string> = process.argv.slice(2)): SplitArguments {
  const index = args.indexOf("--")
  const takesAgent = index >= 0 && (args.slice(0, index).includes("wrap") || args.slice(0, index).includes("doctor"))
  return takesAgent ? { own: args.slice(0, index), agent: args.slice(index + 1) } : { own: args, agent: undefined }
}

/**
 * Describes how to start the agent, or returns `undefined` if the words name no program. The working directory is recorded
 * here, because a background host changes its own.
 */
export function launchOf([typed = "", ...args]: ReadonlyArray<string> = []): AgentCommand | undefined {
  const command = expandHome(typed.trim())
  return command === "" ? undefined : { command, args, cwd: process.cwd() }
}
