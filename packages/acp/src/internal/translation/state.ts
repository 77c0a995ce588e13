/** The state that the translation keeps for one session, which is the root or a subagent. */
import type { Backend, SessionEvent, Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Size from "../transport/frameSize.ts"
import type { Child, Output, Setup, Update } from "./types.ts"

/** How much a running call has printed, and the end of it. */
export interface Printed {
  readonly length: number
  readonly tail: string
}

/** A tool call that has started and not ended. */
export interface OpenCall extends Pick<Backend.ToolCall, "name" | "input"> {
  readonly messageId: string
  readonly callId: string
  /** The id that the client sees. */
  readonly toolCallId: string
  readonly progress?: Readonly<Record<string, unknown>> | undefined
  /** The last status that the client was sent. */
  readonly shown?: "pending" | "in_progress" | undefined
  /** Whether the client shows the call as a terminal. */
  readonly terminal?: boolean | undefined
  /** Whether the agent has been told to follow the call's output. */
  readonly followed?: boolean | undefined
  readonly printed?: Printed | undefined
}

/** All that the translation remembers of one session. */
export interface SessionState {
  readonly setup: Setup
  readonly child?: Child | undefined
  readonly calls: ReadonlyArray<OpenCall>
  /** The latest call ids that the client was given unchanged. */
  readonly usedIds: ReadonlyArray<string>
  /** The ids of the permission requests and questions that the client has yet to answer. */
  readonly openRequests: ReadonlyArray<string>
  /** The user's messages in a history, until each is delivered. */
  readonly inputs: ReadonlyArray<SessionEvent.Of<"InputAdmitted">>
  /** The turn of the latest command that was shown from a history. */
  readonly shownCommand?: string | undefined
  /** The command that has begun a turn of a history, until it is shown. */
  readonly unshownCommand?: Turn.UpdateOf<"Prompted"> | undefined
  /** The round that has started in a history, until its prompt. */
  readonly round?: Turn.Round | undefined
  /** The status of the goal when it last changed. */
  readonly goalStatus?: string | undefined
  /** How many remarks have been shown. Each is a message with an id of its own. */
  readonly remarks?: number | undefined
  readonly compaction?: { readonly id: string; readonly shown: boolean } | undefined
}

/** What a subagent is doing. */
export type Status = Extract<Output, { readonly _tag: "ChildChanged" }>["status"]

/** A subagent, as the client is told of it. */
export interface ShownSubagent {
  readonly state: SessionState & { readonly child: Child }
  readonly status: Status
}

/** The result of translating an input: the next state, and the outputs to send. */
export type Transition<State = SessionState> = readonly [State, ReadonlyArray<Output>]

/** The state of a session in which nothing has happened. */
export const make = (setup: Setup, child?: Child): SessionState => ({
  setup,
  child,
  calls: [],
  usedIds: [],
  openRequests: [],
  inputs: [],
})

/** The backend's id of this session. */
export const sessionIdOf = (state: SessionState): string => state.child?.id ?? state.setup.session.id

/** The session's subagent, if the client has no view for subagents and so sees its work as the root's. */
export const flattenedChild = (state: SessionState): Child | undefined =>
  state.setup.capabilities.subagents ? undefined : state.child

/** The session id under which the client sees this session. */
export const clientSessionId = (state: SessionState): string =>
  flattenedChild(state) ? state.setup.session.id : sessionIdOf(state)

/** Shortens a title to fit in a frame. For a flattened subagent, the subagent's own title is put in front. */
export const titleFor = (state: SessionState, title: string): string => {
  const child = flattenedChild(state)
  return Size.label(child ? `${child.title}: ${title}` : title)
}

/** An update for the session under which the client sees this one. */
export const send = (state: SessionState, update: Acp.SessionUpdate): Update => ({
  _tag: "Update",
  sessionId: clientSessionId(state),
  update,
  child: state.child,
})
