/**
 * Shows a client the agent's own frames. A v1 client gets them unchanged, and a v2 client gets those that v2 can
 * express.
 */
import type { AcpTranslation } from "@acp-lifetime/acp"
import { Size } from "@acp-lifetime/acp/Frames"
import type { Client, NativeFrames } from "@acp-lifetime/acp/SessionSource"
import type { Backend } from "@acp-lifetime/core"
import { at, type Fields, fieldsOf, listOf, stringAt } from "@acp-lifetime/shared/json"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { blockOf } from "../turns/blocks.ts"
import { takes } from "./connectedClients.ts"

type Output = AcpTranslation.Output

/** `params` has a `sessionId` only if the update is a subagent's. */
const v1Update = (sessionId: string, params: Fields): ReadonlyArray<Output> => [
  // An `Update` output holds only the update itself, so a notification with further fields, such as `_meta`, is sent as
  // a `Notify`.
  Object.keys(params).length === 1
    ? { _tag: "Update", sessionId, update: params.update as Acp.SessionUpdate }
    : { _tag: "Notify", method: "session/update", params: { sessionId, ...params } },
]

/** A v2 client gets these updates from the library, and not from the agent. */
const librarysKinds = /^(user_message|available_commands|config_option|cursor|subagent|session_message)/

/** The connection puts the result in the forms of v2. `historyId` names a message to which the agent has given no id. */
const v2Update = (sessionId: string, params: Fields, historyId: string | undefined): ReadonlyArray<Output> => {
  const update = fieldsOf(params.update)
  const kind = stringAt(update, "sessionUpdate")
  if (kind === undefined || params.sessionId !== undefined || librarysKinds.test(kind)) return []
  if (kind !== "agent_message_chunk" && kind !== "agent_thought_chunk") return v1Update(sessionId, { update })
  // In v2 each chunk names its message, and a thought is a message of its own.
  const given = stringAt(update, "messageId")
  const messageId = given === undefined ? historyId : kind === "agent_thought_chunk" ? `${given}:thought` : given
  return v1Update(sessionId, { update: { ...update, messageId } })
}

const decisions: Readonly<Record<string, "once" | "always">> = { allow_once: "once", allow_always: "always" }

/** The agent gets the client's response unchanged. An error from the client counts as a refusal. */
const permissionAnswer = (request: Fields, response: unknown): Backend.Answer => {
  const chosen = listOf(request.options).find(({ optionId }) => optionId === at(response, "outcome", "optionId"))
  return { _tag: "Permission", decision: decisions[stringAt(chosen, "kind") ?? ""] ?? "reject", native: response }
}

/** Makes the frames for one client. */
export const nativeFramesFor = (client: Client): NativeFrames => {
  const update: typeof v2Update = client.version === 1 ? v1Update : v2Update
  return {
    block: (content) => blockOf(content) as Acp.ContentBlock,

    message: ({ sessionId, method, params, frameId, deliveryId }) => {
      // `Clients` sends a message that is meant for a single client.
      if (deliveryId !== undefined) return []
      // A slow client's buffer drops the `params` of a stored frame, and reading them back may fail.
      if (method === "session/update" && params === undefined) return []
      if (method === "session/update") return update(sessionId, fieldsOf(params), frameId)
      return takes(client, method) ? [{ _tag: "Notify", method, params: { sessionId, ...fieldsOf(params) } }] : []
    },

    // A replay has all the chunks of a part as one text, which may be too long for one frame.
    text: ({ sessionId, partId, text: whole }, native) =>
      Size.split(whole).flatMap((text) => {
        const content = { ...fieldsOf(at(native, "update", "content")), text }
        return update(sessionId, { ...native, update: { ...fieldsOf(native.update), content } }, partId)
      }),

    permission: ({ sessionId, requestId }, native) => ({
      _tag: "AskPermission",
      sessionId,
      requestId,
      request: Effect.succeed({ sessionId, ...native } as Acp.RequestPermissionRequest),
      answer: (response) => permissionAnswer(native, response),
    }),

    question: ({ sessionId, requestId }, native) => {
      if (!at(client.capabilities().elicitation, stringAt(native, "mode") ?? "form")) return undefined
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
    },
  }
}
