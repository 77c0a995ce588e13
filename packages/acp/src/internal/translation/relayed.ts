/** What a backend that speaks ACP itself has sent. The client is shown that, and no translation of it. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { at, type Fields, fieldsOf, listOf, stringAt } from "@acp-lifetime/shared/json"
import { v2ClientTakes } from "../relay/v2Methods.ts"
import * as Size from "../transport/frameSize.ts"
import { sessionIdOf, type SessionState } from "./state.ts"
import type { Output, Phase } from "./types.ts"

/** A `Relayed` event. One that is part of the history is left out of a resume. */
export const message = (
  state: SessionState,
  { method, params, frameId }: SessionEvent.Of<"Relayed">,
  phase: Phase,
): ReadonlyArray<Output> => {
  if (phase === "resume" && frameId !== undefined) return []
  if (method === "session/update") return state.rendering.relayedUpdate(state, fieldsOf(params), frameId)
  if (state.setup.v2 && !v2ClientTakes(method, state.setup.capabilities)) return []
  return [{ _tag: "Notify", method, params: { sessionId: sessionIdOf(state), ...fieldsOf(params) } }]
}

/** A text in the frame that it came in. A replay has all the chunks of a part as one text. */
export const text = (state: SessionState, event: SessionEvent.Of<"TextDelta">, native: Fields): ReadonlyArray<Output> =>
  Size.split(event.text).flatMap((text) => {
    const update = { ...fieldsOf(native.update), content: { ...fieldsOf(at(native, "update", "content")), text } }
    return state.rendering.relayedUpdate(state, { ...native, update }, event.partId)
  })

const decisions: Readonly<Record<string, "once" | "always">> = { allow_once: "once", allow_always: "always" }

/** The client's response goes to the agent as it is. An error counts as a refusal. */
export const permissionAnswer = (request: Fields, response: unknown): Backend.Answer => {
  const chosen = listOf(request.options).find(({ optionId }) => optionId === at(response, "outcome", "optionId"))
  return { _tag: "Permission", decision: decisions[stringAt(chosen, "kind") ?? ""] ?? "reject", native: response }
}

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
