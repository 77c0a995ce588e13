#!/usr/bin/env node
import module from "node:module"

// The cache serves only modules that are loaded after this call. Node 20 has none.
module.enableCompileCache?.()

// A bridge in its usual form does without the command line parser, which would double its time and add half to its
// memory. The host that it starts checks the flags. Any other form reaches the same bridges through `main.ts`.
const [command, ...args] = process.argv.slice(2)
const needsParser = args.some((arg) => /^(-h|-v|--help|--version|--login|--listen|--background-host)(=|$)/.test(arg))
if (command === "opencode" && args.includes("--persist") && !needsParser) {
  await (await import("./host/persist.ts")).runPersistBridge()
} else if (command === "connect" && args.length === 1 && args[0]?.startsWith("-") === false) {
  await (await import("./host/connect.ts")).runConnectBridge(args[0], false)
} else await import("./main.ts")
