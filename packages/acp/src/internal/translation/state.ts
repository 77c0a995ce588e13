/**
 * The state that the translation keeps for one session, be it the root or a subagent's. The files of this folder track
 * what happens, and leave to a `Rendering` whatever is written differently in the two protocol versions.
 */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type * as Effect from "effect/Effect"
import type { Fields } from "@acp-lifetime/shared/json"
import * as Size from "../transport/frameSize.ts"
import type { Child, Output, Setup } from "./types.ts"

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
  readonly rendering: Rendering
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
  /** The status of the goal when it last changed. */
  readonly goalStatus?: string | undefined
  /** How many remarks have been shown. Each is a message with an id of its own. */
  readonly remarks?: number | undefined
  readonly compaction?: { readonly id: string; readonly shown: boolean } | undefined
}

/** How a tool call has ended. */
export interface Ending {
  readonly view: Backend.ToolView
  readonly error: string | undefined
  /** True if the call has no result because its cycle was stopped. */
  readonly isCancelled: boolean
}

/** What the user is shown of a permission request. */
export interface Permission {
  /** The call that asks, if the request names one that is open. */
  readonly call: OpenCall | undefined
  readonly name: string
  readonly title: string
  /** Why the user is asked, if the backend says. */
  readonly reason: string | undefined
  readonly view: Backend.ToolView
  readonly options: Array<Acp.PermissionOption>
}

/** A message of the user's. */
export interface UserMessage {
  /** The id of its input or, for a command that has sent none, of its turn. */
  readonly messageId: string
  /** The turn, if the message is a command. */
  readonly commandTurnId: string | undefined
  readonly blocks: ReadonlyArray<Acp.ContentBlock>
}

/** What a subagent is doing. */
export type Status = Extract<Output, { readonly _tag: "ChildChanged" }>["status"]

/** A subagent, as the client is told of it. */
export interface ShownSubagent {
  readonly state: SessionState & { readonly child: Child }
  readonly status: Status
}

type Outputs = ReadonlyArray<Output>

/** Turns what the translation has tracked into the frames of one protocol version. Each function is pure. */
export interface Rendering {
  /** The id under which the client sees a call. `isReused` says that an earlier message had a call with this `callId`. */
  readonly toolCallId: (state: SessionState, call: Pick<OpenCall, "messageId" | "callId">, isReused: boolean) => string
  /** The id of the message that holds a fold's `count`th remark. */
  readonly remarkId: (count: number) => string
  /** Whether the client is shown a call as a terminal. */
  readonly isTerminal: (state: SessionState, view: () => Backend.ToolView) => boolean
  readonly userMessage: (state: SessionState, message: UserMessage) => Outputs
  readonly callAnnounced: (state: SessionState, call: OpenCall, view: Backend.ToolView) => Outputs
  readonly callRunning: (state: SessionState, call: OpenCall, view: Backend.ToolView) => Outputs
  /** `call` is as it was before it printed `text`. */
  readonly callPrinted: (state: SessionState, call: OpenCall, text: string) => Outputs
  readonly callEnded: (state: SessionState, call: OpenCall, ending: Ending) => Outputs
  readonly plan: (state: SessionState, plan: Acp.Plan) => Outputs
  /** `permission` is run when the request's turn has come. */
  readonly askPermission: (state: SessionState, requestId: string, permission: Effect.Effect<Permission>) => Output
  /** A `session/update` of a wrapped agent, in v1. It has a `sessionId` only if it is a subagent's. `id` names its place in the history. */
  readonly relayedUpdate: (state: SessionState, params: Fields, id: string | undefined) => Outputs
  /** A wrapped agent's own permission request, in v1. */
  readonly relayedPermission: (state: SessionState, requestId: string, params: Fields) => Output
  /** `before` is absent for a subagent that the client has not been told of. */
  readonly subagentChanged: (subagent: ShownSubagent, before: ShownSubagent | undefined) => Outputs
}

/** The next state, and what to send. */
export type Step<State = SessionState> = readonly [State, ReadonlyArray<Output>]

/** The state of a session in which nothing has happened. */
export const make = ({ setup, rendering }: Pick<SessionState, "setup" | "rendering">, child?: Child): SessionState => ({
  setup,
  rendering,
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

/** A title that fits in a frame. That of a flattened subagent starts with the subagent's own title. */
export const titleFor = (state: SessionState, title: string): string => {
  const child = flattenedChild(state)
  return Size.label(child ? `${child.title}: ${title}` : title)
}

/** An update for the session under which the client sees this one. */
export const send = (state: SessionState, update: Acp.SessionUpdate): Output => ({
  _tag: "Update",
  sessionId: clientSessionId(state),
  update,
  child: state.child,
})
