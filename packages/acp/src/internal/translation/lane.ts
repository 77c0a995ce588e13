/** The state that the translation keeps for one session, be it the root or a subagent's. */
import type { Backend, Content } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type { Child, Output, Setup } from "../../AcpTranslation.ts"
import * as Size from "../size.ts"

export interface OpenCall extends Pick<Backend.ToolCall, "name" | "input"> {
  readonly messageId: string
  readonly callId: string
  /** The id that the client sees. */
  readonly toolCallId: string
  readonly progress?: Readonly<Record<string, unknown>> | undefined
  /** The last status that the client was sent. */
  readonly shown?: "pending" | "in_progress" | undefined
}

export interface Lane {
  readonly setup: Setup
  readonly child?: Child | undefined
  readonly calls: ReadonlyArray<OpenCall>
  /** The latest call ids that the client was given unchanged. */
  readonly usedIds: ReadonlyArray<string>
  readonly asks: ReadonlyArray<string>
  /** The user's messages in a history, until each is delivered. */
  readonly inputs: ReadonlyArray<{ readonly inputId: string; readonly content: ReadonlyArray<Content.Content> }>
  readonly compaction?: { readonly id: string; readonly shown: boolean } | undefined
  /** The tokens of the turn's latest step, which is how full the context is. */
  readonly used?: number | undefined
}

export type Step<State = Lane> = readonly [State, ReadonlyArray<Output>]

export const make = (setup: Setup, child?: Child): Lane => ({
  setup,
  child,
  calls: [],
  usedIds: [],
  asks: [],
  inputs: [],
})

export const idOf = (lane: Lane): string => lane.child?.id ?? lane.setup.session.id

/** The lane's subagent, if the client knows of none and sees its work as the root's. */
export const flattened = (lane: Lane): Child | undefined => (lane.setup.capabilities.subagents ? undefined : lane.child)

/** The session id under which the client sees the lane. */
export const shownAs = (lane: Lane): string => (flattened(lane) ? lane.setup.session.id : idOf(lane))

export const titled = (lane: Lane, title: string): string => {
  const child = flattened(lane)
  return Size.label(child ? `${child.title}: ${title}` : title)
}

export const send = (lane: Lane, update: Acp.SessionUpdate): Output => ({
  _tag: "Update",
  sessionId: shownAs(lane),
  update,
  child: lane.child,
})

export const notice = (
  lane: Lane,
  severity: "info" | "warning" | "error",
  title: string,
  detail?: string,
): ReadonlyArray<Output> => {
  if (!lane.setup.capabilities.session?.notices) return []
  const description = detail ? { description: Size.label(detail) } : {}
  return [send(lane, { sessionUpdate: "notice", severity, title: titled(lane, title), ...description })]
}
