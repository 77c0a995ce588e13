#!/usr/bin/env node
import module from "node:module"
import { launchOf, loginFlag, splitArguments } from "@acp-lifetime/bridge/command/arguments"

// The cache serves only modules that are loaded after this call. Node 20 has none.
module.enableCompileCache?.()

// A bridge skips the command line parser, which would double its start-up time. The bridge's flags are checked by the
// host that it starts. Any other form of the command line reaches the same code through `main.ts`.
const { own, agent } = splitArguments()
const [command, ...args] = own
const launch = command === "wrap" ? launchOf(agent) : undefined
const needsParser = args.some((arg) => /^(-h|-v|--help|--version|--login|--listen|--background-host)(=|$)/.test(arg))
if (launch?.args?.includes(loginFlag)) {
  const { runLogin } = await import("./wrap/login.ts")
  runLogin(launch)
} else if ((command === "opencode" || launch) && args.includes("--persist") && !needsParser) {
  await (await import("@acp-lifetime/bridge/command/persist")).runPersistBridge()
} else if (command === "connect" && args.length === 1 && args[0]?.startsWith("-") === false) {
  await (await import("@acp-lifetime/bridge/command/connect")).runConnectBridge(args[0], false)
} else await import("./main.ts")
