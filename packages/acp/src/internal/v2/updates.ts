/** Encodes one `Update` of the translation, which has a form of v1, as the updates that say the same in v2. */
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import type { Update } from "../translation/types.ts"
import * as Size from "../transport/frameSize.ts"
import { commandsOf, optionOf } from "./frames.ts"
import type { ToolCalls } from "./toolCalls.ts"

type Updates = ReadonlyArray<V2.SessionUpdate>

/** The kinds of update that have one form in both versions, and that every v2 client accepts. */
const unchangedKinds: ReadonlySet<string> = new Set([
  "compaction_summary_chunk",
  "compaction_update",
  "notice",
  "plan_removed",
  "plan_update",
  "session_info_update",
  "session_message",
  "session_message_chunk",
  "usage_update",
])

/** A whole message of the user's, which replaces what the client holds under that id. */
export const userMessage = (messageId: string, given: ReadonlyArray<V1.ContentBlock>): Updates => {
  const blocks = given.filter((block) => block.type !== "text" || block.text !== "") as Array<V2.ContentBlock>
  if (Size.fits(blocks)) return [{ sessionUpdate: "user_message", messageId, content: blocks }]
  return [
    { sessionUpdate: "user_message", messageId, content: [] },
    ...blocks.map((content) => ({ sessionUpdate: "user_message_chunk" as const, messageId, content })),
  ]
}

/**
 * Encodes an update, or leaves it out if v2 has no equivalent. `unnamedId` is the id for a chunk that names no message.
 */
export const encodeUpdate = ({ sessionId, update, hints }: Update, calls: ToolCalls, unnamedId: string): Updates => {
  switch (update.sessionUpdate) {
    case "agent_message_chunk":
    case "agent_thought_chunk":
    case "user_message_chunk": {
      const named = update.messageId ? update : { ...update, messageId: `${unnamedId}_${update.sessionUpdate}` }
      return [named as V2.SessionUpdate]
    }
    case "tool_call": {
      // A new call is `pending` by default, and a call that the client already holds must not go back to that status.
      const { sessionUpdate: _, status, ...call } = update
      return calls.encode(sessionId, { ...call, ...(status && status !== "pending" && { status }) }, hints)
    }
    case "tool_call_update": {
      const { sessionUpdate: _, ...call } = update
      return calls.encode(sessionId, call, hints)
    }
    case "plan": {
      const { sessionUpdate: _, ...plan } = update
      return [{ sessionUpdate: "plan_update", plan: { type: "items", planId: "plan", ...plan } }]
    }
    case "available_commands_update":
      return [{ sessionUpdate: update.sessionUpdate, availableCommands: commandsOf(update.availableCommands) }]
    case "config_option_update":
      return [{ sessionUpdate: update.sessionUpdate, configOptions: update.configOptions.map(optionOf) }]
    case "cursor_update":
      // v2 allows no key of an extension, such as `rewind`, among the standard capabilities.
      return [(update.capabilities ? { ...update, capabilities: { fork: {} } } : update) as V2.SessionUpdate]
    default: {
      const kind = update.sessionUpdate
      return unchangedKinds.has(kind) || kind.startsWith("_") ? [update as V2.SessionUpdate] : []
    }
  }
}
