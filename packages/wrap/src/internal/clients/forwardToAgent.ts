/**
 * Passes a client's requests and notifications to the agent, with the agent's id for the session. It also remembers the
 * requests that a restarted agent must be sent again.
 */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { accessNameOf } from "../process/access.ts"
import { type CallError, failure } from "../process/connection.ts"
import { goalMethod } from "../turns/goal.ts"
import { type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import type { Client } from "@acp-lifetime/acp/SessionSource"
import { decodeNote } from "../sessions/note.ts"
import type { Parts } from "../parts.ts"
import { settingOf } from "../sessions/settingRequests.ts"

/** The update that tells a session's other clients of a setting that one of them has changed. */
const updateAfter = (params: unknown, answer: unknown): Fields | undefined => {
  const { configOptions } = fieldsOf(answer)
  if (configOptions) return { sessionUpdate: "config_option_update", configOptions }
  const currentModeId = stringAt(params, "modeId")
  return currentModeId === undefined ? undefined : { sessionUpdate: "current_mode_update", currentModeId }
}

/** The agent's present id for a session that is not open. An id that is not stored here is the agent's own. */
export const agentIdOf = ({ engine }: Parts, sessionId: string): Effect.Effect<string, Backend.BackendError> =>
  engine.outline(sessionId).pipe(
    Effect.flatMap(({ note }) => decodeNote(sessionId, note)),
    Effect.flatMap(({ agentSessionId }) =>
      agentSessionId === undefined
        ? failure("The agent has no copy of this session, because it has no turns. Open the session first.")
        : Effect.succeed(agentSessionId),
    ),
    Effect.catchIf(
      ({ reason }) => reason === "not-found",
      () => Effect.succeed(sessionId),
    ),
  )

const withSessionId = (answer: unknown, agentId: string, sessionId: string): unknown =>
  fieldsOf(answer).sessionId === agentId ? { ...fieldsOf(answer), sessionId } : answer

/** Forwards a request that names no open session. */
const forwardWithoutSession = Effect.fnUntraced(function* (
  parts: Parts,
  method: string,
  given: unknown,
): Effect.fn.Return<unknown, CallError> {
  const { registry, launcher } = parts
  const agent = yield* launcher.agent
  yield* registry.access.restore(agent)
  const accessName = accessNameOf(method, given)
  if (accessName !== undefined) {
    const answer = yield* registry.access.choose(agent, accessName, method, given)
    yield* Effect.forEach(registry.all(), registry.noteGateways)
    return answer
  }
  const sessionId = stringAt(given, "sessionId")
  if (sessionId === undefined) return yield* agent.request(method, given)
  const agentId = yield* agentIdOf(parts, sessionId)
  return withSessionId(yield* agent.request(method, { ...fieldsOf(given), sessionId: agentId }), agentId, sessionId)
})

/** Gives the agent's answer. `from` is the client that asks, if it speaks v1. */
export const forward = Effect.fnUntraced(function* (
  parts: Parts,
  method: string,
  given: unknown,
  from?: Client,
): Effect.fn.Return<unknown, CallError> {
  const { registry, clients } = parts
  const params = fieldsOf(given)
  const wrapped = typeof params.sessionId === "string" ? registry.find(params.sessionId) : undefined
  if (!wrapped) return yield* forwardWithoutSession(parts, method, given)
  const startsGoal = method === goalMethod && (params.action === "set" || params.action === "resume")
  const { agent, sessionId } = yield* startsGoal ? registry.openForWork(wrapped) : registry.open(wrapped)
  if (method === goalMethod) {
    wrapped.setFenced(false)
    wrapped.amend({ goal: startsGoal ? "set" : undefined })
  }
  const answer = yield* agent.request(method, { ...params, sessionId })
  const setting = settingOf(method, params)
  if (setting) {
    wrapped.settings.keep(setting, fieldsOf(answer))
    const update = updateAfter(params, answer)
    if (update && clients.of(wrapped.session.id).some((client) => client !== from))
      wrapped.pass({ method: "session/update", params: { update } })
    yield* registry.store(wrapped)
  }
  return withSessionId(answer, sessionId, wrapped.session.id)
})

/** Passes on a notification from a client. */
export const forwardNotification = (parts: Parts, method: string, params: unknown, from: Client): void => {
  const { launcher, registry, clients } = parts
  const notifyWith = (fields: Fields): void => launcher.latest()?.notify(method, { ...fieldsOf(params), ...fields })
  // The SDK has dealt with a withdrawal, and the id that the withdrawal names means nothing to the agent.
  if (method === "$/cancel_request") return
  if (method === "mcp/message") {
    const agentIds = clients.mcpServers.agentIdsOf(from, fieldsOf(params).serverId)
    return agentIds.forEach((serverId) => notifyWith({ serverId }))
  }
  const sessionId = stringAt(params, "sessionId")
  if (sessionId === undefined) return launcher.latest()?.notify(method, params)
  const live = registry.find(sessionId)?.live
  if (live) return notifyWith({ sessionId: live.sessionId })
  const later = Effect.map(agentIdOf(parts, sessionId), (agentId) => notifyWith({ sessionId: agentId }))
  Effect.runFork(Effect.forkIn(Effect.ignore(later), parts.scope))
}
