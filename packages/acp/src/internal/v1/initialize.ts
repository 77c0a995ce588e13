/** What the agent advertises, which is only what its backend can do. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { PROTOCOL_VERSION } from "@agentclientprotocol/sdk/unstable"
import type { Options } from "../connection/agentOptions.ts"
import type { Services } from "../connection/services.ts"
import { airMeta } from "../connection/air.ts"

const ownResponse = (services: Services, options: Options, client: Acp.ClientCapabilities): Acp.InitializeResponse => ({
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
  authMethods: [...services.source.authMethods()],
  ...(options.info && { agentInfo: options.info }),
  _meta: {
    steering: { supported: true },
    ...airMeta(services, client),
  },
})

/** The answer to `initialize`. */
export const initializeResponse: typeof ownResponse = (services, options, client) =>
  services.source.introduce(ownResponse(services, options, client))
