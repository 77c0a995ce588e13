/** Passes a request on to the agent under the agent's id for its session, and keeps what a new process will need of it. */
import * as Effect from "effect/Effect"
import type { CallError } from "./connection.ts"
import { goalMethod } from "./goal.ts"
import { type Fields, fieldsOf, stringAt } from "../relay/json.ts"
import type { Client } from "../relay/port.ts"
import { settingOf } from "./links.ts"
import type { Parts } from "./parts.ts"

/** The requests that change a setting of a session. */
const settingMethods: ReadonlySet<string> = new Set([
  "session/set_mode",
  "session/set_model",
  "session/set_config_option",
])

/** The update that tells a session's other clients of a setting that one of them has changed. */
const updateAfter = (params: unknown, answer: unknown): Fields | undefined => {
  const { configOptions } = fieldsOf(answer)
  if (configOptions) return { sessionUpdate: "config_option_update", configOptions }
  const currentModeId = stringAt(params, "modeId")
  return currentModeId === undefined ? undefined : { sessionUpdate: "current_mode_update", currentModeId }
}

/** Gives the agent's answer. `from` is the client that asks, if it speaks v1. */
export const forward = Effect.fnUntraced(function* (
  { links, supervisor, clients }: Parts,
  method: string,
  given: unknown,
  from?: Client,
): Effect.fn.Return<unknown, CallError> {
  const params = fieldsOf(given)
  const link = links.find(stringAt(params, "sessionId") ?? "")
  if (!link) {
    const answer = yield* (yield* supervisor.agent).request(method, given)
    if (method === "authenticate" || method === "logout") links.rememberLogin(method === "logout" ? undefined : given)
    return answer
  }
  const { agent, sessionId } = yield* links.open(link)
  if (method === goalMethod) {
    link.isFenced = false
    link.amend({ goal: params.action === "set" || params.action === "resume" ? "set" : undefined })
  }
  const answer = yield* agent.request(method, { ...params, sessionId })
  if (settingMethods.has(method)) {
    // A setting may depend on another, so they are kept in the order in which they were last changed.
    const setting = `${method} ${stringAt(params, "configId")}`
    link.settings.delete(setting)
    link.settings.set(setting, { method, params })
    link.trackSettings({ ...settingOf(params), ...fieldsOf(answer) })
    const update = updateAfter(params, answer)
    if (update && clients.of(link.session.id).some((client) => client !== from)) link.pass("session/update", { update })
  }
  return fieldsOf(answer).sessionId === sessionId ? { ...fieldsOf(answer), sessionId: link.session.id } : answer
})
