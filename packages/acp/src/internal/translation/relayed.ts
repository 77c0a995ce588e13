/** What a backend that speaks ACP itself has sent. The client is shown that, and no translation of it. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { at, type Fields, fieldsOf, listOf, stringAt } from "@acp-lifetime/shared/json"
import { v2ClientTakes } from "../relay/v2Methods.ts"
import * as Size from "../transport/frameSize.ts"
import { send, sessionIdOf, type SessionState } from "./state.ts"
import type { Output, Phase } from "./types.ts"

/** A v2 client gets these from the library, and not from the agent. */
const librarysKinds = /^(user_message|available_commands|config_option|cursor|subagent|session_message)/

/** A `session/update` of the agent. It has a `sessionId` only if it is a subagent's. `id` names its place in the history. */
const relayedUpdate = (state: SessionState, params: Fields, id: string | undefined): ReadonlyArray<Output> => {
  const update = params.update as Acp.SessionUpdate
  if (state.setup.protocolVersion !== 2) {
    // An `Update` has room for nothing beside the update itself, such as the notification's own `_meta`.
    if (Object.keys(params).length === 1) return [send(state, update)]
    return [{ _tag: "Notify", method: "session/update", params: { sessionId: sessionIdOf(state), ...params } }]
  }
  const kind = stringAt(update, "sessionUpdate")
  if (kind === undefined || params.sessionId !== undefined || librarysKinds.test(kind)) return []
  if (kind !== "agent_message_chunk" && kind !== "agent_thought_chunk") return [send(state, update)]
  // In v2 each chunk names its message, and a thought is a message of its own.
  const given = stringAt(update, "messageId")
  const messageId = given === undefined ? id : kind === "agent_thought_chunk" ? `${given}:thought` : given
  return [send(state, { ...update, messageId } as Acp.SessionUpdate)]
}

/** A `Relayed` event. One that is part of the history is left out of a resume. */
export const message = (
  state: SessionState,
  { method, params, frameId }: SessionEvent.Of<"Relayed">,
  phase: Phase,
): ReadonlyArray<Output> => {
  if (phase === "resume" && frameId !== undefined) return []
  if (method === "session/update") return relayedUpdate(state, fieldsOf(params), frameId)
  if (state.setup.protocolVersion === 2 && !v2ClientTakes(method, state.setup.capabilities)) return []
  return [{ _tag: "Notify", method, params: { sessionId: sessionIdOf(state), ...fieldsOf(params) } }]
}

/** A text in the frame that it came in. A replay has all the chunks of a part as one text. */
export const text = (state: SessionState, event: SessionEvent.Of<"TextDelta">, native: Fields): ReadonlyArray<Output> =>
  Size.split(event.text).flatMap((text) => {
    const update = { ...fieldsOf(native.update), content: { ...fieldsOf(at(native, "update", "content")), text } }
    return relayedUpdate(state, { ...native, update }, event.partId)
  })

const decisions: Readonly<Record<string, "once" | "always">> = { allow_once: "once", allow_always: "always" }

/** The client's response goes to the agent as it is. An error counts as a refusal. */
const permissionAnswer = (request: Fields, response: unknown): Backend.Answer => {
  const chosen = listOf(request.options).find(({ optionId }) => optionId === at(response, "outcome", "optionId"))
  return { _tag: "Permission", decision: decisions[stringAt(chosen, "kind") ?? ""] ?? "reject", native: response }
}

/** The agent's own permission request. */
export const permission = (state: SessionState, requestId: string, params: Fields): Output => ({
  _tag: "AskPermission",
  sessionId: sessionIdOf(state),
  requestId,
  request: Effect.succeed({ sessionId: sessionIdOf(state), ...params } as Acp.RequestPermissionRequest),
  answer: (response) => permissionAnswer(params, response),
})

/** The agent's own question, or `undefined` for a client that cannot ask one of its kind. */
export const question = (state: SessionState, requestId: string, native: Fields): Output | undefined => {
  if (!at(state.setup.capabilities.elicitation, stringAt(native, "mode") ?? "form")) return undefined
  const sessionId = sessionIdOf(state)
  return {
    _tag: "AskQuestion",
    sessionId,
    requestId,
    request: Effect.succeed({ sessionId, ...native } as Acp.CreateElicitationRequest),
    answer: (response) =>
      response?.action === "accept"
        ? { _tag: "Reply", values: fieldsOf(at(response, "content")), native: response }
        : { _tag: "Dismiss", native: response },
  }
}
