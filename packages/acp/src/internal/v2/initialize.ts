/** What the agent advertises in v2, and a v2 client's abilities in the terms that the rest of the agent knows. */
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import { airMeta } from "../connection/air.ts"
import type { Services } from "../connection/services.ts"
import { showsGoals } from "../translation/goal.ts"

/**
 * Converts a v2 client's capabilities to the form of v1. Every v2 client has the features that a v1 client must opt in
 * to.
 */
export const capabilitiesOf = ({ auth, elicitation, _meta }: V2.ClientCapabilities = {}): V1.ClientCapabilities => ({
  subagents: {},
  session: { notices: {}, compaction: {}, cursors: {} },
  auth: { terminal: !!auth?.terminal },
  ...(elicitation && { elicitation }),
  ...(_meta && { _meta }),
})

/** The kinds of MCP server that the backend takes. */
export const mcpOf = (services: Services): V2.McpCapabilities | undefined =>
  services.workspace && { stdio: {}, ...(services.source.supports("mcpCapabilities", "http") && { http: {} }) }

/** Whether a session can be given directories beside its own. */
export const takesAdditionalDirectories = (services: Services): boolean =>
  services.source.supports("sessionCapabilities", "additionalDirectories")

/** Whether a prompt may hold a block of this type. Only images and embedded resources depend on the backend. */
export const takesBlock = (services: Services, type: string): boolean => {
  if (type === "image") return services.source.supports("promptCapabilities", "image")
  return type !== "resource" || services.source.supports("promptCapabilities", "embeddedContext")
}

const authMethodOf = (method: V1.AuthMethod): V2.AuthMethod => {
  const { id: methodId, name, description, _meta } = method
  const common = { methodId, name, ...(description && { description }), ...(_meta && { _meta }) }
  if (!("type" in method) || method.type !== "terminal") return { type: "agent", ...common }
  const env = Object.entries(method.env ?? {}).map(([name, value]) => ({ name, value }))
  return { type: "terminal", ...common, ...(method.args && { args: method.args }), ...(env.length > 0 && { env }) }
}

/** The ways to log in that this client can use. */
export const authMethodsOf = ({ source }: Services, client: V1.ClientCapabilities): Array<V2.AuthMethod> =>
  source
    .authMethods()
    .map(authMethodOf)
    .filter(({ type }) => type !== "terminal" || client.auth?.terminal)

/** The answer to `initialize`. */
export const initializeResponse = (services: Services, client: V1.ClientCapabilities): V2.InitializeResponse => {
  const mcp = mcpOf(services)
  // v2 reserves keys without a prefix, so JetBrains Air's keys are sent only to a client that has used them itself.
  const _meta = showsGoals(client) ? airMeta(services, client) : undefined
  return {
    protocolVersion: 2,
    info: services.source.info() ?? { name: "acp-lifetime", version: "unknown" },
    capabilities: {
      session: {
        prompt: {
          ...(takesBlock(services, "image") && { image: {} }),
          ...(takesBlock(services, "resource") && { embeddedContext: {} }),
        },
        delete: {},
        ...(mcp && { mcp }),
        ...(mcp && takesAdditionalDirectories(services) && { additionalDirectories: {} }),
        ...(services.history && { fork: {} }),
      },
    },
    authMethods: authMethodsOf(services, client),
    ...(_meta && { _meta: { ..._meta } }),
  }
}
