/** Installs the ACP agents that the tests of `acp-lifetime wrap` run. OpenCode has an installer of its own. */
import { installCached, type Tool } from "./installCached.ts"

/** The agents at the versions that the docs name. Each `bin` is a script for `node` to run. */
export const agentPackages = {
  codex: {
    folder: "codex-acp",
    name: "@agentclientprotocol/codex-acp",
    version: "2.14.1",
    bin: "dist/index.js",
    isModule: true,
    pinned: { "@openai/codex": "0.177.4" },
  },
  claude: {
    folder: "claude-agent-acp",
    name: "@agentclientprotocol/claude-agent-acp",
    version: "0.117.1",
    bin: "dist/index.js",
    isModule: true,
  },
  gemini: {
    folder: "gemini-cli",
    name: "@google/gemini-cli",
    version: "0.72.0",
    bin: "bundle/gemini.js",
    isModule: true,
  },
  qwen: { folder: "qwen-code", name: "@qwen-code/qwen-code", version: "0.24.4", bin: "cli-entry.js", isModule: true },
} satisfies Record<string, Tool>

if (import.meta.main) console.log((await Promise.all(Object.values(agentPackages).map(installCached))).join("\n"))
