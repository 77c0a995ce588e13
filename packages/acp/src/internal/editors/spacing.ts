/** Blank lines between messages, for an editor that would join them. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"

type Chunk = Extract<Acp.SessionUpdate, { sessionUpdate: `${string}_${"message" | "thought"}_chunk` }>

/**
 * Remembers the latest item in one session's thread, to decide whether the next message needs a blank line before it.
 */
export interface Spacing {
  /** The update as it should be sent. Pass each update of the thread, in order. */
  readonly apply: (update: Acp.SessionUpdate) => Acp.SessionUpdate
  /** Call it when the thread is cleared, and when the editor adds the user's message to it. */
  readonly reset: () => void
}

const isChunk = (update: Acp.SessionUpdate): update is Chunk =>
  update.sessionUpdate === "agent_message_chunk" ||
  update.sessionUpdate === "agent_thought_chunk" ||
  update.sessionUpdate === "user_message_chunk"

/** Starts with an empty thread. */
export const make = (): Spacing => {
  let last: Chunk | undefined
  return {
    reset: () => (last = undefined),
    apply: (update) => {
      if (update.sessionUpdate === "tool_call") last = undefined
      if (!isChunk(update)) return update
      const previous = last
      last = update
      if (previous?.sessionUpdate !== update.sessionUpdate || previous.messageId === update.messageId) return update
      const isApart = previous.content.type === "text" && previous.content.text.endsWith("\n\n")
      if (isApart || update.content.type !== "text") return update
      return { ...update, content: { ...update.content, text: `\n\n${update.content.text}` } }
    },
  }
}
