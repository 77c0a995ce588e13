/** Builds the usual parts of ACP messages, and reads the updates of a session out of recorded frames. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { field } from "./checker.ts"
import type { Frame } from "./types.ts"

/** The name of a kind of `session/update` in v1. */
export type UpdateKind = Acp.SessionUpdate["sessionUpdate"]
/** The v1 `session/update` of this kind. */
export type Update<Kind extends UpdateKind = UpdateKind> = Extract<Acp.SessionUpdate, { readonly sessionUpdate: Kind }>

/** Turns a string into one text block, and leaves a list of blocks as it is. */
export const blocksOf = <Block>(prompt: string | ReadonlyArray<Block>): ReadonlyArray<Block | Acp.ContentBlock> =>
  typeof prompt === "string" ? [{ type: "text", text: prompt }] : prompt

/** The response that selects the option of this kind in a permission request. It throws if there is no such option. */
export function selecting(kind: Acp.PermissionOptionKind, params: unknown): Acp.RequestPermissionResponse {
  const option = (params as Partial<Acp.RequestPermissionRequest>).options?.find((each) => each.kind === kind)
  if (!option) throw new Error(`The request has no ${kind} option.`)
  return { outcome: { outcome: "selected", optionId: option.optionId } }
}

/** The update that a frame carries for a session, if it carries one, and if that is of the kind given. */
export function updateOf<U = Update>(frame: Frame, sessionId: string, kind?: string): U | undefined {
  if (frame.from !== "agent" || frame.method !== "session/update") return undefined
  const update = field(frame.params, "update")
  const matches = field(frame.params, "sessionId") === sessionId && (!kind || field(update, "sessionUpdate") === kind)
  return matches ? (update as U) : undefined
}

/** The updates of a session, optionally of one kind. */
export const updatesOf = <U = Update>(frames: ReadonlyArray<Frame>, sessionId: string, kind?: string): Array<U> =>
  frames.flatMap((frame) => updateOf<U>(frame, sessionId, kind) ?? [])

/** Makes a predicate for a frame with a session's update that is of this kind and satisfies `matches`. */
export const hasUpdate =
  <U>(sessionId: string, kind: string, matches: (update: U) => unknown = () => true) =>
  (frame: Frame): boolean => {
    const update = updateOf<U>(frame, sessionId, kind)
    return update !== undefined && Boolean(matches(update))
  }

const chunkText = ({ content }: Acp.ContentChunk): string => (content.type === "text" ? content.text : "")

/** Joins the text of a session's v1 chunks of one kind. */
export const textOf = (frames: ReadonlyArray<Frame>, sessionId: string, kind = "agent_message_chunk"): string =>
  updatesOf<Acp.ContentChunk>(frames, sessionId, kind).map(chunkText).join("")

/** Makes a predicate for the chunk after which the agent's text holds `text`. It must see each frame once, in order. */
export function completesText(sessionId: string, text: string): (frame: Frame) => boolean {
  let tail = ""
  return hasUpdate(sessionId, "agent_message_chunk", (chunk: Acp.ContentChunk) =>
    (tail = tail.slice(-text.length) + chunkText(chunk)).includes(text),
  )
}

/** Makes a predicate for the first v2 `idle` after the echo of a user message. It must see each frame once, in order. */
export function isIdleAfter(sessionId: string, messageId: string): (frame: Frame) => boolean {
  const isEcho = hasUpdate(sessionId, "user_message", (update) => field(update, "messageId") === messageId)
  const isIdle = hasUpdate(sessionId, "state_update", (update) => field(update, "state") === "idle")
  let isEchoed = false
  return (frame) => (isEchoed ||= isEcho(frame)) && isIdle(frame)
}
