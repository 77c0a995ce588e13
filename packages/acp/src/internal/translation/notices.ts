/** Things that the user should know, and that are no part of the conversation. */
import type { SessionEvent } from "@acp-lifetime/core"
import { editorOf } from "../editors/editors.ts"
import * as Size from "../transport/frameSize.ts"
import { send, type SessionState, type Transition, titleFor } from "./state.ts"
import type { Output } from "./types.ts"

/** Something to tell the user. */
export interface Notice {
  /** Unique in the session. It names the message that stands in for the notice. */
  readonly id: string
  readonly severity: "info" | "warning" | "error"
  readonly title: string
  readonly detail?: string | undefined
  /** Set if every client must be told, whatever it can show. */
  readonly essential?: boolean
}

/**
 * Shows a notice to a client that supports notices. Any other client gets a paragraph of text, if that client needs
 * text or the notice is essential.
 */
export const notice = (
  state: SessionState,
  { id, severity, detail, essential, ...rest }: Notice,
): ReadonlyArray<Output> => {
  const { capabilities, clientInfo } = state.setup
  const title = titleFor(state, rest.title)
  const description = detail && Size.label(detail)
  if (capabilities.session?.notices) {
    return [send(state, { sessionUpdate: "notice", severity, title, ...(description && { description }) })]
  }
  if (!essential && !editorOf(clientInfo).needsText) return []
  const text = description ? `${title}: ${description}\n\n` : `${title}.\n\n`
  return [
    send(state, { sessionUpdate: "agent_message_chunk", messageId: `notice_${id}`, content: { type: "text", text } }),
  ]
}

/** A remark of the host's is a paragraph of its own, for every client. */
export const remark = (state: SessionState, { text }: SessionEvent.Of<"Remark">): Transition => {
  const remarks = (state.remarks ?? 0) + 1
  const messageId = ["remark", state.setup.traits?.foldId, remarks].filter(Boolean).join("_")
  const chunks = Size.split(`${text}\n\n`).map((text) =>
    send(state, { sessionUpdate: "agent_message_chunk", messageId, content: { type: "text", text } }),
  )
  return [{ ...state, remarks }, chunks]
}

const isRateLimit = ({ code, details }: SessionEvent.Failure): boolean =>
  details?.status === 429 || /(rate|usage).?limit/i.test(code)

/** A rate limit can hold a turn up for minutes, in which the agent would seem to hang. */
export const retry = (state: SessionState, event: SessionEvent.Of<"RetryScheduled">): ReadonlyArray<Output> => {
  const essential = isRateLimit(event.failure)
  const asText = essential && !state.setup.capabilities.session?.notices
  return notice(state, {
    id: `${event.sessionId}_${event.at}`,
    severity: "warning",
    title: `Retrying ${asText ? "after a rate limit " : ""}(attempt ${event.attempt})`,
    detail: event.failure.message,
    essential,
  })
}
