/** What the agent advertises in v2, and a v2 client's abilities in the terms that the rest of the agent knows. */
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import { airMeta } from "../connection/air.ts"
import type { Options } from "../connection/agentOptions.ts"
import { at } from "@acp-lifetime/shared/json"
import type { Services } from "../connection/services.ts"
import { showsGoals } from "../translation/goal.ts"

/** What v1 clients must opt in to, every v2 client has. */
export const capabilitiesOf = ({ auth, elicitation, _meta }: V2.ClientCapabilities = {}): V1.ClientCapabilities => ({
  subagents: {},
  session: { notices: {}, compaction: {}, cursors: {} },
  auth: { terminal: !!auth?.terminal },
  ...(elicitation && { elicitation }),
  ...(_meta && { _meta }),
})

/** Whether a wrapped agent advertises this capability of v1. Any other backend is taken to have it. */
const takes = ({ relay }: Services, ...path: ReadonlyArray<string>): boolean =>
  !relay || !!at(relay.introduction(), "agentCapabilities", ...path)

/** The kinds of MCP server that the backend takes. */
export const mcpOf = (services: Services): V2.McpCapabilities | undefined =>
  services.workspace && { stdio: {}, ...(takes(services, "mcpCapabilities", "http") && { http: {} }) }

/** Whether a session can be given directories beside its own. */
export const takesAdditionalDirectories = (services: Services): boolean =>
  takes(services, "sessionCapabilities", "additionalDirectories")

/** Whether a prompt may hold a block of this type. Only images and embedded resources depend on the backend. */
export const takesBlock = (services: Services, type: string): boolean => {
  if (type === "image") return takes(services, "promptCapabilities", "image")
  return type !== "resource" || takes(services, "promptCapabilities", "embeddedContext")
}

const authMethodOf = (method: V1.AuthMethod): V2.AuthMethod => {
  const { id: methodId, name, description, _meta } = method
  const common = { methodId, name, ...(description && { description }), ...(_meta && { _meta }) }
  if (!("type" in method) || method.type !== "terminal") return { type: "agent", ...common }
  const env = Object.entries(method.env ?? {}).map(([name, value]) => ({ name, value }))
  return { type: "terminal", ...common, ...(method.args && { args: method.args }), ...(env.length > 0 && { env }) }
}

/** The ways to log in that this client can use. */
export const authMethodsOf = (options: Options, client: V1.ClientCapabilities): Array<V2.AuthMethod> =>
  (options.authMethods?.(client) ?? [])
    .map(authMethodOf)
    .filter(({ type }) => type !== "terminal" || client.auth?.terminal)

/** The answer to `initialize`. */
export const initializeResponse = (
  services: Services,
  options: Options,
  client: V1.ClientCapabilities,
): V2.InitializeResponse => {
  const mcp = mcpOf(services)
  // v2 keeps keys without a prefix for itself, so Air's are sent only to a client that has used them.
  const _meta = showsGoals(client) ? airMeta(services, client) : undefined
  return {
    protocolVersion: 2,
    info: options.info ?? { name: "acp-lifetime", version: "unknown" },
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
    authMethods: authMethodsOf(options, client),
    ...(_meta && { _meta: { ..._meta } }),
  }
}
