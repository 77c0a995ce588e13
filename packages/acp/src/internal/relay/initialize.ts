/** The answer to `initialize` for a relayed agent: its own, with what the library adds, and without what it cannot keep. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { at, type Fields, fieldsOf } from "@acp-lifetime/shared/json"
import type { ClientRelay } from "./port.ts"

const without = (fields: unknown, key: string): Fields => {
  const { [key]: _, ...rest } = fieldsOf(fields)
  return rest
}

/** Whether a fork or a rewind works is the library's to say. A goal of the agent's own takes the place of the library's. */
const airOf = (relay: ClientRelay, own: Acp.InitializeResponse): Fields | undefined => {
  const [theirs, ours] = [relay.introduction(), own].map((each) => at(each, "_meta", "jetbrains", "air"))
  if (!theirs && !ours) return undefined
  const listed = (air: unknown): ReadonlyArray<unknown> => [at(air, "capabilities") ?? []].flat()
  const goal = at(relay.hasOwnGoal() ? theirs : ours, "goal")
  return {
    ...without(ours, "goal"),
    ...fieldsOf(theirs),
    capabilities: [...listed(theirs).filter((name) => name !== "sessionRewind"), ...listed(ours)],
    ...(goal !== undefined && { goal }),
  }
}

/** `own` is what the library would answer by itself. */
export const relayedInitializeResponse = (relay: ClientRelay, own: Acp.InitializeResponse): Acp.InitializeResponse => {
  const theirs = relay.introduction()
  const capabilities = fieldsOf(theirs.agentCapabilities)
  const air = airOf(relay, own)
  const fork = relay.abilities().forks && { fork: at(capabilities, "sessionCapabilities", "fork") }
  const added = { close: {}, delete: {}, list: {}, resume: {} }
  return {
    ...own,
    ...theirs,
    agentCapabilities: {
      ...capabilities,
      loadSession: true,
      sessionCapabilities: { ...added, ...without(capabilities.sessionCapabilities, "fork"), ...fork },
    },
    _meta: {
      ...fieldsOf(theirs._meta),
      steering: { ...fieldsOf(at(theirs, "_meta", "steering")), supported: true },
      ...(air && { jetbrains: { ...fieldsOf(at(theirs, "_meta", "jetbrains")), air } }),
    },
  } as Acp.InitializeResponse
}
