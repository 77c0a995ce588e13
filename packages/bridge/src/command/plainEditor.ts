/** Reads the usual command lines of an editor without the parser, which would double a bridge's start-up time. */
import { basename, resolve } from "node:path"
import { expandHome } from "@acp-lifetime/shared/paths"
import type { Editor } from "../local/controlProtocol.ts"
import { currentPlace } from "../local/place.ts"
import type { AgentCommand } from "./arguments.ts"

/** A path is made absolute. A bare name stays as it is, to be looked up in `PATH`. */
export function binaryOf(typed: string): string {
  const path = expandHome(typed.trim())
  return basename(path) === path ? path : resolve(path)
}

export const openCodeLaunch = (flags: Editor["launch"]["flags"]): Editor["launch"] => ({
  ...currentPlace(flags),
  agent: "opencode",
})

export const wrappedLaunch = ({ command, args }: AgentCommand): Editor["launch"] => ({
  ...currentPlace(),
  agent: [command, ...args],
})

function launchOf(args: ReadonlyArray<string>, agent: AgentCommand | undefined): Editor["launch"] | undefined {
  if (args.length === 0) return agent ? wrappedLaunch(agent) : openCodeLaunch({})
  const [flag, typed = ""] = args
  const namesBinary = !agent && args.length === 2 && flag === "--opencode-bin" && /^\s*[^\s-]/.test(typed)
  return namesBinary ? openCodeLaunch({ "opencode-bin": binaryOf(typed) }) : undefined
}

/**
 * `args` are those after `opencode` or `wrap`. The result is `undefined` if they hold anything but `--persist` and
 * `--opencode-bin`. The parser then reads them, and reports any mistake.
 */
export function plainEditor(args: ReadonlyArray<string>, agent: AgentCommand | undefined): Editor | undefined {
  const launch = launchOf(
    args.filter((arg) => arg !== "--persist"),
    agent,
  )
  return launch && { launch, caps: [], onClose: args.includes("--persist") ? "detach" : "stop" }
}
