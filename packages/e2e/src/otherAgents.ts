/** How to run each real ACP agent by itself, in a sandbox and on the scripted model, and how to wrap any agent. */
import { join } from "node:path"
import { agentPackages } from "../../../scripts/installAgents.ts"
import { installCached } from "../../../scripts/installCached.ts"
import { stockAgent } from "./agents.ts"
import { builtCommand } from "./hosts.ts"
import { messageText, type ScriptedModel, scriptedTitle } from "./model.ts"
import type { Launch } from "./process.ts"
import type { Step } from "./reply.ts"
import { apiKey, createSandbox, type Sandbox } from "./sandbox.ts"

export const agentNames = ["codex", "claude", "gemini", "opencode", "qwen"] as const
export type AgentName = (typeof agentNames)[number]

export interface RealAgent extends AsyncDisposable {
  readonly sandbox: Sandbox
  /** The agent with no wrapper. */
  readonly launch: Launch
  /** The model's call of a shell command, for which the agent asks permission. */
  shell(command: string): Step
}

interface Recipe {
  readonly args?: ReadonlyArray<string>
  readonly env: Readonly<Record<string, string>>
  /** Files in the home directory. */
  readonly files: Readonly<Record<string, string | object>>
}

const recipesFor = (url: string): Record<Exclude<AgentName, "opencode">, Recipe> => {
  const { origin } = new URL(url)
  const offline = { general: { enableAutoUpdate: false }, privacy: { usageStatisticsEnabled: false } }
  return {
    codex: {
      env: { SCRIPTED_KEY: apiKey, INITIAL_AGENT_MODE: "read-only" },
      files: {
        ".codex/config.toml": `model = "gpt-5.5"
model_provider = "scripted"
analytics.enabled = false
features.plugins = false
features.apps = false
model_providers.scripted = { name = "Scripted", base_url = "${url}", wire_api = "responses", env_key = "SCRIPTED_KEY" }
`,
      },
    },
    claude: {
      env: { ANTHROPIC_BASE_URL: origin, ANTHROPIC_API_KEY: apiKey, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
      files: { ".claude/settings.json": { permissions: { ask: ["Bash"], defaultMode: "default" } } },
    },
    gemini: {
      args: ["--acp"],
      env: { GOOGLE_GEMINI_BASE_URL: origin, GEMINI_API_KEY: apiKey },
      files: {
        ".gemini/settings.json": {
          ...offline,
          security: { auth: { selectedType: "gemini-api-key" }, folderTrust: { enabled: false } },
          model: { name: "gemini-2.5-flash" },
        },
      },
    },
    qwen: {
      args: ["--acp"],
      env: { OPENAI_BASE_URL: url, OPENAI_API_KEY: apiKey, OPENAI_MODEL: "scripted" },
      files: {
        ".qwen/settings.json": {
          // Qwen rewrites a file that lacks this at its first start.
          $version: 4,
          ...offline,
          security: { auth: { selectedType: "openai" } },
          tools: { approvalMode: "default" },
          memory: { enableManagedAutoMemory: false },
          ui: { enableFollowupSuggestions: false },
        },
      },
    },
  }
}

const shells: Record<AgentName, (command: string) => Step> = {
  codex: (cmd) => ({
    tool: "exec_command",
    input: { cmd, sandbox_permissions: "require_escalated", justification: "The test asks." },
  }),
  claude: (command) => ({ tool: "Bash", input: { command } }),
  gemini: (command) => ({ tool: "run_shell_command", input: { command } }),
  opencode: (command) => ({ tool: "shell", input: { command } }),
  qwen: (command) => ({ tool: "run_shell_command", input: { command, is_background: false } }),
}

/** Installs the agent on first use, and gives it a home in which it reaches nothing but the model. */
export async function prepareAgent(name: AgentName, model: ScriptedModel): Promise<RealAgent> {
  const sandbox = await createSandbox({ model, permissions: [{ action: "shell", resource: "*", effect: "ask" }] })
  const common = { sandbox, shell: shells[name], [Symbol.asyncDispose]: () => sandbox.close() }
  if (name === "opencode") return { ...common, launch: stockAgent(sandbox) }

  // An agent asks for titles and suggestions on the side, and those requests quote the prompt with its marker.
  model.script(() => scriptedTitle, {
    when: ({ body, messages }) =>
      !body.tools?.length || messages.some((message) => messageText(message).includes("[SUGGESTION MODE")),
  })
  const { args = [], env, files } = recipesFor(model.url)[name]
  for (const [path, content] of Object.entries(files)) {
    await sandbox.write(join(sandbox.home, path), typeof content === "string" ? content : JSON.stringify(content))
  }
  const script = await installCached(agentPackages[name])
  const launch = { command: process.execPath, args: [script, ...args], cwd: sandbox.project }
  return { ...common, launch: { ...launch, env: { ...sandbox.env, ...env } } }
}

/** `acp-lifetime wrap` around an agent. */
export function wrapped(agent: Launch, flags: ReadonlyArray<string> = []): Launch {
  return {
    ...agent,
    command: process.execPath,
    args: [builtCommand, "wrap", ...flags, "--", agent.command, ...agent.args],
  }
}
