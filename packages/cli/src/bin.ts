#!/usr/bin/env node
import module from "node:module"
import { usualFlags } from "./usual-flags.ts"

// The cache serves only modules that are loaded after this call. Node 20 has none.
module.enableCompileCache?.()

// The agent and the bridges in their usual forms do without the command line parser, which would double a bridge's time.
// The host that a bridge starts checks its flags. Any other form reaches the same code through `main.ts`.
const [command, ...args] = process.argv.slice(2)
const needsParser = args.some((arg) => /^(-h|-v|--help|--version|--login|--listen|--background-host)(=|$)/.test(arg))
const flags = command === "opencode" ? usualFlags(args) : undefined
if (flags) {
  const { runUsualAgent } = await import("./usual-agent.ts")
  runUsualAgent(flags)
} else if (command === "opencode" && args.includes("--persist") && !needsParser) {
  await (await import("./host/persist.ts")).runPersistBridge()
} else if (command === "connect" && args.length === 1 && args[0]?.startsWith("-") === false) {
  await (await import("./host/connect.ts")).runConnectBridge(args[0], false)
} else await import("./main.ts")
