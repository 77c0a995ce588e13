/** What the agent advertises, which is only what its backend can do. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { PROTOCOL_VERSION } from "@agentclientprotocol/sdk/unstable"
import type { Options } from "./options.ts"
import type { Services } from "./services.ts"
import { controlMethod, showsGoals } from "./translation/goal.ts"

/** The extensions that JetBrains Air looks for. */
export const airMeta = ({ history, goals }: Services, client: Acp.ClientCapabilities): object | undefined => {
  const goal = goals &&
    showsGoals(client) && { version: 1, controlMethod, actions: ["set", "pause", "resume", "clear"] }
  if (!history && !goal) return undefined
  return { jetbrains: { air: { version: 1, capabilities: history ? ["sessionRewind"] : [], ...(goal && { goal }) } } }
}

/** The answer to `initialize`. */
export const initializeResponse = (
  services: Services,
  options: Options,
  client: Acp.ClientCapabilities,
): Acp.InitializeResponse => ({
  protocolVersion: PROTOCOL_VERSION,
  agentCapabilities: {
    loadSession: true,
    mcpCapabilities: { http: !!services.workspace, sse: false },
    promptCapabilities: { embeddedContext: true, image: true },
    sessionCapabilities: {
      ...(services.workspace && { additionalDirectories: {} }),
      close: {},
      delete: {},
      ...(services.history && { fork: {} }),
      ...(services.sessions && { list: {} }),
      resume: {},
    },
    ...(options.capabilitiesMeta && { _meta: options.capabilitiesMeta }),
  },
  authMethods: [...(options.authMethods?.(client) ?? [])],
  ...(options.info && { agentInfo: options.info }),
  _meta: {
    steering: { supported: true },
    ...airMeta(services, client),
  },
})
