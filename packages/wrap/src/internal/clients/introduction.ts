/**
 * Builds the v1 answer to `initialize` from the agent's own answer. The library's features are added, and features that
 * the library cannot pass through are removed.
 */
import { at, type Fields, fieldsOf, listOf } from "@acp-lifetime/shared/json"
import type * as Acp from "@agentclientprotocol/sdk/unstable"

/** What is known of the agent. `introduction` is its answer to `initialize`. */
export interface AgentFacts {
  readonly introduction: Fields
  readonly forks: boolean
  readonly hasOwnGoal: boolean
}

const without = (fields: unknown, key: string): Fields => {
  const { [key]: _, ...rest } = fieldsOf(fields)
  return rest
}

/** Puts the flag before the arguments of each terminal login. */
export const withLoginFlag = (introduction: Fields, loginFlag: string | undefined): Fields => {
  if (loginFlag === undefined || !introduction.authMethods) return introduction
  const authMethods = listOf(introduction.authMethods).map((method) =>
    method.type === "terminal" ? { ...method, args: [loginFlag, method.args ?? []].flat() } : method,
  )
  return { ...introduction, authMethods }
}

/** Merges the extensions for JetBrains Air. The library decides about rewinds, and the agent's goal replaces the library's. */
const airOf = (agent: AgentFacts, own: Acp.InitializeResponse): Fields | undefined => {
  const [theirs, ours] = [agent.introduction, own].map((each) => at(each, "_meta", "jetbrains", "air"))
  if (!theirs && !ours) return undefined
  const listed = (air: unknown): ReadonlyArray<unknown> => [at(air, "capabilities") ?? []].flat()
  const goal = at(agent.hasOwnGoal ? theirs : ours, "goal")
  return {
    ...without(ours, "goal"),
    ...fieldsOf(theirs),
    capabilities: [...listed(theirs).filter((name) => name !== "sessionRewind"), ...listed(ours)],
    ...(goal !== undefined && { goal }),
  }
}

/** Merges the two answers. `own` is what the library would answer by itself. */
export const mergeIntroductions = (agent: AgentFacts, own: Acp.InitializeResponse): Acp.InitializeResponse => {
  const theirs = agent.introduction
  const capabilities = fieldsOf(theirs.agentCapabilities)
  const air = airOf(agent, own)
  const fork = agent.forks && { fork: at(capabilities, "sessionCapabilities", "fork") }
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
