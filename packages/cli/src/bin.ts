#!/usr/bin/env node
import module from "node:module"
import { usualFlags } from "./usual-flags.ts"
import { launchOf, loginFlag, partArguments } from "./wrap/arguments.ts"

// The cache serves only modules that are loaded after this call. Node 20 has none.
module.enableCompileCache?.()

// The agent and the bridges in their usual forms do without the command line parser, which would double a bridge's time.
// The host that a bridge starts checks its flags. Any other form reaches the same code through `main.ts`.
const { own, agent } = partArguments()
const [command, ...args] = own
const launch = command === "wrap" ? launchOf(agent) : undefined
const needsParser = args.some((arg) => /^(-h|-v|--help|--version|--login|--listen|--background-host)(=|$)/.test(arg))
const flags = command === "opencode" ? usualFlags(args) : undefined
if (flags) {
  const { runUsualAgent } = await import("./usual-agent.ts")
  runUsualAgent(flags)
} else if (launch?.args?.includes(loginFlag)) {
  const { runLogin } = await import("./wrap/login.ts")
  runLogin(launch)
} else if (launch && args.length === 0) {
  // The agent takes longer to load than this command does, so it is started first.
  const started = (await import("@acp-lifetime/acp/AgentProcess")).start(launch)
  const { runUsualAgent } = await import("./wrap/agent.ts")
  runUsualAgent({ ...launch, started })
} else if ((command === "opencode" || launch) && args.includes("--persist") && !needsParser) {
  await (await import("./host/persist.ts")).runPersistBridge()
} else if (command === "connect" && args.length === 1 && args[0]?.startsWith("-") === false) {
  await (await import("./host/connect.ts")).runConnectBridge(args[0], false)
} else await import("./main.ts")
