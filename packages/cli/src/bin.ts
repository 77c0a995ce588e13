#!/usr/bin/env node
import module from "node:module"
import { launchOf, loginFlag, splitArguments } from "@acp-lifetime/bridge/command/arguments"
import { plainEditor } from "@acp-lifetime/bridge/command/plainEditor"
import { hostCommand } from "@acp-lifetime/bridge/local/controlProtocol"
import { asksForHelp, terminalNames } from "./terminal/names.ts"

// The cache serves only modules that are loaded after this call. Node 20 has none.
module.enableCompileCache?.()

// The usual bridges, `ps` and the host skip the command line parser, which would double their start-up time. Any other form
// of the command line reaches the same code through `main.ts`.
const { own, agent } = splitArguments()
const [command, ...args] = own
const wrapped = command === "wrap" ? launchOf(agent) : undefined
const mayBeBridge = (command === "opencode" || wrapped) && process.platform !== "win32"
const editor = mayBeBridge ? plainEditor(args, wrapped) : undefined
// `--log-level` may come before a subcommand. The terminal's subcommands take it as one of their own flags.
const leading = own[0] === "--log-level" ? 2 : Number(own[0]?.startsWith("--log-level=") ?? false)
const inTerminal = terminalNames.find((name) => name === own[leading])
if (inTerminal && !asksForHelp(own)) {
  await (await import("./terminal/main.ts")).runSubcommand(inTerminal, process.argv.slice(2).toSpliced(leading, 1))
} else if (wrapped?.args.includes(loginFlag)) {
  const { runLogin } = await import("./wrap/login.ts")
  runLogin(wrapped)
} else if (editor) {
  await (await import("@acp-lifetime/bridge/command/localBridge")).runLocalBridge(editor)
} else if (command === hostCommand) {
  const elected = await (await import("@acp-lifetime/bridge/command/standForHost")).standForHost()
  if (elected) (await import("./host/runHost.ts")).runHost(elected, args[0])
} else if (command === "ps" && ["", "--json"].includes(args.join(" "))) {
  await (await import("./ps/ps.ts")).runPs(args.length > 0)
} else if (command === "connect" && args.length === 1 && args[0]?.startsWith("-") === false) {
  await (await import("@acp-lifetime/bridge/command/connect")).runConnectBridge(args[0], false)
} else await import("./main.ts")
