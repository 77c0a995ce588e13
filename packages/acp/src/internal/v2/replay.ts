/** Applies v2's rules for a replay to the actions of a history. */
import type { Action } from "../session/sessionProtocol.ts"
import { frame, type FrameV2 } from "./frames.ts"

/** An action whose frame, if it is one, has a form of v2. */
export type ActionV2 = FrameV2 | Exclude<Action, { readonly _tag: "Update" }>

const requestTags: ReadonlySet<Action["_tag"]> = new Set(["AskPermission", "AskQuestion", "Answer", "Withdraw"])

/** A replay that has not ended. */
export class Replay {
  /** The requests that are still open. They are no part of the history, so they wait for the end of the replay. */
  readonly requests: Array<ActionV2> = []
  /** The session of each shell that the history has started in the background, by the shell's id. */
  readonly shells: Map<string, string> = new Map()
  /** The id of the latest reply and of the latest thought in each session. */
  readonly #latestMessages = new Map<string, string>()

  /** What to do now in place of an action. Chunks append, so a message is emptied before its first chunk is sent again. */
  inPlaceOf(action: ActionV2): ReadonlyArray<ActionV2> {
    if (requestTags.has(action._tag)) {
      this.requests.push(action)
      return []
    }
    if (action._tag !== "Update") return [action]
    const { sessionId, update } = action
    const kind = update.sessionUpdate
    if (kind !== "agent_message_chunk" && kind !== "agent_thought_chunk") return [action]
    const messageId = String(update.messageId)
    const key = `${kind} ${sessionId}`
    if (this.#latestMessages.get(key) === messageId) return [action]
    this.#latestMessages.set(key, messageId)
    const empty = { messageId, content: [] }
    return kind === "agent_message_chunk"
      ? [frame(sessionId, { sessionUpdate: "agent_message", ...empty }), action]
      : [frame(sessionId, { sessionUpdate: "agent_thought", ...empty }), action]
  }
}
