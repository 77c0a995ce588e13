/** Which of a v1 agent's requests and notifications can be passed on to a v2 client. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"

/**
 * v2 has no requests for files or terminals, and its extensions must begin with an underscore. Reports on the login and on
 * the quota are left out too, because they are not advertised in v2.
 */
export const v2ClientTakes = (method: string, { elicitation }: Acp.ClientCapabilities): boolean =>
  method.startsWith("elicitation/") ? !!elicitation : method.startsWith("_")
