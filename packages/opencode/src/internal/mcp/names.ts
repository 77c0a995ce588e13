/** The names of MCP servers, and the rules that keep a session from one. */
import { createHash } from "node:crypto"
import type { Backend } from "@acp-lifetime/core"

/** A server's name as it appears in the names of its tools and commands. */
export const namespaceOf = (name: string): string => name.replaceAll(/[^\w-]/g, "_")

/** These begin the names of OpenCode's own actions, such as `external_directory`. */
const reserved = ["opencode", "external"]

/** Whether the rule that hides the tools of one server would also hide the other's. */
const overlap = (a: string, b: string): boolean => {
  const [first, second] = [`${namespaceOf(a)}_`, `${namespaceOf(b)}_`]
  return first.startsWith(second) || second.startsWith(first)
}

/** The client's own name for a server if that is free, and otherwise that name with a prefix made from its settings. */
export const nameFor = (server: Backend.McpServer, taken: ReadonlyArray<string>): string => {
  if (![...reserved, ...taken].some((other) => overlap(server.name, other))) return server.name
  return `x${createHash("sha256").update(JSON.stringify(server)).digest("hex").slice(0, 6)}_${server.name}`
}

/** Deny rules for a server's tools and resources. Allow rules are of no use here, as they would override the user's own. */
export const rulesHiding = (name: string): ReadonlyArray<Backend.PermissionRule> => [
  { action: `${namespaceOf(name)}_*`, resource: "*", effect: "deny" },
  { action: "opencode_list_mcp_resources", resource: name, effect: "deny" },
  { action: "opencode_read_mcp_resource", resource: `${name}:*`, effect: "deny" },
]
