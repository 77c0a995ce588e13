/** Runs a wrapped agent's terminal login, with nothing between the agent and the terminal. */
import type { AgentProcess } from "@acp-lifetime/wrap"
import crossSpawn from "cross-spawn"
import { loginFlag } from "@acp-lifetime/bridge/command/arguments"

/** Ends the process with the agent's exit code. */
export function runLogin({ command, args = [] }: AgentProcess.Launch): never {
  const { status, error } = crossSpawn.sync(command, args.toSpliced(args.indexOf(loginFlag), 1), { stdio: "inherit" })
  if (error) console.error(`acp-lifetime: error: The agent could not be started. ${error.message}`)
  process.exit(status ?? 1)
}
