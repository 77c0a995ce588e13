/** Passes a request on to the agent under the agent's id for its session, and keeps what a new process will need of it. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { accessNameOf } from "./access.ts"
import { type CallError, failure } from "./connection.ts"
import { goalMethod } from "./goal.ts"
import { type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import type { Client } from "@acp-lifetime/acp/internal/relay/port"
import { decodeNote } from "./note.ts"
import type { Parts } from "./parts.ts"
import { settingOf } from "./settings.ts"

/** The update that tells a session's other clients of a setting that one of them has changed. */
const updateAfter = (params: unknown, answer: unknown): Fields | undefined => {
  const { configOptions } = fieldsOf(answer)
  if (configOptions) return { sessionUpdate: "config_option_update", configOptions }
  const currentModeId = stringAt(params, "modeId")
  return currentModeId === undefined ? undefined : { sessionUpdate: "current_mode_update", currentModeId }
}

/** The agent's present id for a session that is not open. An id that is not stored here is the agent's own. */
export const agentIdOf = ({ engine }: Parts, sessionId: string): Effect.Effect<string, Backend.BackendError> =>
  engine.get(sessionId).pipe(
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
const forwardUnlinked = Effect.fnUntraced(function* (
  parts: Parts,
  method: string,
  given: unknown,
): Effect.fn.Return<unknown, CallError> {
  const { links, supervisor } = parts
  const agent = yield* supervisor.agent
  yield* links.access.restore(agent)
  const accessName = accessNameOf(method, given)
  if (accessName !== undefined) {
    const answer = yield* links.access.choose(agent, accessName, method, given)
    yield* Effect.forEach(links.all(), links.noteGateways)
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
  const { links, clients } = parts
  const params = fieldsOf(given)
  const link = typeof params.sessionId === "string" ? links.find(params.sessionId) : undefined
  if (!link) return yield* forwardUnlinked(parts, method, given)
  const startsGoal = method === goalMethod && (params.action === "set" || params.action === "resume")
  const { agent, sessionId } = yield* startsGoal ? links.openForWork(link) : links.open(link)
  if (method === goalMethod) {
    link.isFenced = false
    link.amend({ goal: startsGoal ? "set" : undefined })
  }
  const answer = yield* agent.request(method, { ...params, sessionId })
  const setting = settingOf(method, params)
  if (setting) {
    link.keepSetting(setting, fieldsOf(answer))
    const update = updateAfter(params, answer)
    if (update && clients.of(link.session.id).some((client) => client !== from)) link.pass("session/update", { update })
    yield* links.store(link)
  }
  return withSessionId(answer, sessionId, link.session.id)
})
