/** The frames of a wrapped agent, which speaks v1, in the forms of v2. */
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { type Fields, fieldsOf, listOf, stringAt } from "@acp-lifetime/shared/json"
import { permissionAnswer } from "../translation/relayed.ts"
import { type Rendering, send, sessionIdOf } from "../translation/state.ts"
import { update } from "./frames.ts"
import { contentItemOf } from "./patch.ts"

/**
 * The updates that are the same in both versions, and that every v2 client takes. The options, the user's messages and the
 * cursors come from the library. Any other update needs a capability or is unknown to v2, and is left out.
 */
const unchangedKinds: ReadonlySet<unknown> = new Set([
  "compaction_summary_chunk",
  "compaction_update",
  "notice",
  "plan_removed",
  "plan_update",
  "session_info_update",
  "usage_update",
])

/** A terminal of v1 belongs to the client that made it, so a v2 client cannot show one. */
const toolCallOf = ({ content, ...fields }: Fields): V2.ToolCallUpdate => {
  const items = listOf(content).filter(({ type }) => type !== "terminal") as Array<V1.ToolCallContent>
  // In v1 `null` leaves a field as it is, and in v2 it clears the field.
  const given = Object.entries(fields).filter(([, value]) => value !== null)
  return { ...Object.fromEntries(given), ...(!!content && { content: items.map(contentItemOf) }) } as V2.ToolCallUpdate
}

/** The part of v2's rendering that shows a wrapped agent. */
export const relayed: Pick<Rendering, "relayedUpdate" | "relayedPermission"> = {
  relayedUpdate: (state, params, id) => {
    const { sessionUpdate: kind, ...fields } = fieldsOf(params.update)
    const as = (frame: Fields) => [update(sessionIdOf(state), frame as V2.SessionUpdate)]
    if (params.sessionId !== undefined) return []
    if (kind === "tool_call" || kind === "tool_call_update")
      return as({ sessionUpdate: "tool_call_update", ...toolCallOf(fields) })
    if (kind === "plan") return as({ sessionUpdate: "plan_update", plan: { type: "items", planId: "plan", ...fields } })
    if (unchangedKinds.has(kind) || String(kind).startsWith("_"))
      return [send(state, params.update as V1.SessionUpdate)]
    if (kind !== "agent_message_chunk" && kind !== "agent_thought_chunk") return []
    // In v2 each chunk names its message, and a thought is a message of its own.
    const given = stringAt(fields, "messageId")
    const messageId =
      given === undefined ? (id ?? "message") : kind === "agent_thought_chunk" ? `${given}:thought` : given
    return [send(state, { ...fields, sessionUpdate: kind, messageId } as V1.SessionUpdate)]
  },

  relayedPermission: (state, requestId, native) => {
    const { sessionId: _, toolCall: given, ...rest } = native
    // The client applies the subject as an update, so it has no status.
    const { status: __, ...toolCall } = toolCallOf(fieldsOf(given))
    const sessionId = sessionIdOf(state)
    const request = {
      ...rest,
      sessionId,
      title: toolCall.title ?? "Allow this?",
      subject: { type: "tool_call", toolCall },
    }
    return {
      _tag: "AskPermissionV2",
      sessionId,
      requestId,
      request: Effect.succeed(request as V2.RequestPermissionRequest),
      answer: (response) => permissionAnswer(native, response),
    }
  },
}
