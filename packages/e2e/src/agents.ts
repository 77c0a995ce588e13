/** How to launch each of the two agents in a sandbox. */
import { builtCommand } from "./hosts.ts"
import type { Launch } from "./process.ts"
import type { Sandbox } from "./sandbox.ts"

/** OpenCode's own `opencode acp`. */
export function stockAgent(sandbox: Sandbox): Launch {
  return { command: sandbox.binary, args: ["acp"], cwd: sandbox.project, env: sandbox.env }
}

export interface LifetimeAgentOptions {
  /** A server to join. Without one the agent starts its own. */
  readonly server?: { readonly url: string }
  readonly args?: ReadonlyArray<string>
  readonly env?: Readonly<Record<string, string>>
}

/** `acp-lifetime opencode`, which is a bridge to the sandbox's host. */
export function lifetimeAgent(sandbox: Sandbox, { server, args = [], env }: LifetimeAgentOptions = {}): Launch {
  const joined = server ? ["--server", server.url] : []
  return {
    command: process.execPath,
    args: [builtCommand, "opencode", "--opencode-bin", sandbox.binary, ...joined, ...args],
    cwd: sandbox.project,
    env: { ...sandbox.env, ...env },
  }
}

/** `acp-lifetime opencode --ephemeral`, for a test of the agent's own process, or of a quit that is a disconnect. */
export const ephemeralAgent = (sandbox: Sandbox, options: LifetimeAgentOptions = {}): Launch =>
  lifetimeAgent(sandbox, { ...options, args: ["--ephemeral", ...(options.args ?? [])] })
