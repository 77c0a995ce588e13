/** What the agent advertises, which is only what its backend can do. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { PROTOCOL_VERSION } from "@agentclientprotocol/sdk/unstable"
import type { Options } from "./options.ts"
import type { Services } from "./services.ts"

export const initializeResponse = (
  { history, sessions, workspace }: Services,
  options: Options,
  client: Acp.ClientCapabilities,
): Acp.InitializeResponse => ({
  protocolVersion: PROTOCOL_VERSION,
  agentCapabilities: {
    loadSession: true,
    mcpCapabilities: { http: !!workspace, sse: false },
    promptCapabilities: { embeddedContext: true, image: true },
    sessionCapabilities: {
      ...(workspace && { additionalDirectories: {} }),
      close: {},
      delete: {},
      ...(history && { fork: {} }),
      ...(sessions && { list: {} }),
      resume: {},
    },
    ...(options.capabilitiesMeta && { _meta: options.capabilitiesMeta }),
  },
  authMethods: [...(options.authMethods?.(client) ?? [])],
  ...(options.info && { agentInfo: options.info }),
  _meta: {
    steering: { supported: true },
    ...(history && { jetbrains: { air: { version: 1, capabilities: ["sessionRewind"] } } }),
  },
})
