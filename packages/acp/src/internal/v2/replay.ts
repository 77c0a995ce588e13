/** What v2 asks of the frames of a replay. */
import type { Backend } from "@acp-lifetime/core"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type { Step } from "../translation/state.ts"
import type { Output } from "../translation/types.ts"
import { openShell, update } from "./frames.ts"

/** A replay that has not ended. */
export interface Replay {
  /** The requests that are open. They are live, and so wait for the replay's end. */
  readonly requests: ReadonlyArray<Output>
  /** The shells that the history has started in the background. */
  readonly shells: ReadonlyArray<Backend.BackgroundShell>
  /** The id of the latest reply and of the latest thought in each session. */
  readonly latestMessages: ReadonlyMap<string, string>
}

/** A replay that has shown nothing. */
export const emptyReplay: Replay = { requests: [], shells: [], latestMessages: new Map() }

const requestTags: ReadonlySet<Output["_tag"]> = new Set(["AskPermissionV2", "AskQuestion", "Answer", "Withdraw"])

/** Chunks append, so a message that the client may hold is emptied before its first chunk is sent again. */
const emptying = (replay: Replay, output: Output): Step<Replay> => {
  if (output._tag !== "Update") return [replay, [output]]
  const { sessionId, update: chunk, child } = output
  const kind = chunk.sessionUpdate
  if (kind !== "agent_message_chunk" && kind !== "agent_thought_chunk") return [replay, [output]]
  const { messageId } = chunk
  const key = `${kind} ${sessionId}`
  if (!messageId || replay.latestMessages.get(key) === messageId) return [replay, [output]]
  const empty: V2.SessionUpdate =
    kind === "agent_message_chunk"
      ? { sessionUpdate: "agent_message", messageId, content: [] }
      : { sessionUpdate: "agent_thought", messageId, content: [] }
  return [
    { ...replay, latestMessages: new Map(replay.latestMessages).set(key, messageId) },
    [update(sessionId, empty, child), output],
  ]
}

const stepOne = (replay: Replay, output: Output): Step<Replay> => {
  if (requestTags.has(output._tag)) return [{ ...replay, requests: [...replay.requests, output] }, []]
  if (output._tag !== "FollowShell") return emptying(replay, output)
  return [{ ...replay, shells: [...replay.shells, output.shell] }, [openShell(output.shell, false)]]
}

/** The outputs to send for one replayed update, in place of `shown`. */
export const replayed = (before: Replay, shown: ReadonlyArray<Output>): Step<Replay> => {
  let replay = before
  const outputs = shown.flatMap((output) => {
    const [next, own] = stepOne(replay, output)
    replay = next
    return own
  })
  return [replay, outputs]
}
