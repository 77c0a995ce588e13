/** The extensions that JetBrains Air looks for in the answer to `initialize`. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { controlMethod, showsGoals } from "../translation/goal.ts"
import { canCut, type Services } from "./services.ts"

/** The `_meta` that advertises rewinding and goals, or `undefined` if the agent has neither for this client. */
export const airMeta = (services: Services, client: Acp.ClientCapabilities): object | undefined => {
  const rewinds = canCut(services)
  const goal = services.goals &&
    showsGoals(client) && { version: 1, controlMethod, actions: ["set", "pause", "resume", "clear"] }
  if (!rewinds && !goal) return undefined
  return { jetbrains: { air: { version: 1, capabilities: rewinds ? ["sessionRewind"] : [], ...(goal && { goal }) } } }
}
