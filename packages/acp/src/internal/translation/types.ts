/** The inputs and outputs of the translation. `AcpTranslation` exports them. */
import type { Backend, Content, SessionEvent, Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"

/** What stays the same for as long as a client has a session open. */
export interface Setup {
  readonly session: Backend.SessionInfo
  readonly capabilities: Acp.ClientCapabilities
  /** The name and version that the client gave in `initialize`. */
  readonly clientInfo?: Acp.Implementation | undefined
  readonly tools?: Backend.BackendTools["Service"] | undefined
  /** Whether the backend can fork and roll back. */
  readonly history?: boolean | undefined
  /** It is set if the backend speaks ACP itself. A decorator passes it on unchanged. */
  readonly nativeFrames?: NativeFrames | undefined
  /** The version of ACP that the client speaks. `capabilities` and all outputs have the forms of v1 in either case. */
  readonly protocolVersion?: 1 | 2 | undefined
  /** A decorator passes these on unchanged. */
  readonly traits?: ClientTraits | undefined
}

/**
 * What a client can show beyond what its `capabilities` can say.
 *
 * @experimental
 */
export interface ClientTraits {
  /** Set if the client may still hold the items of an earlier fold. It differs from fold to fold, and keeps ids unique. */
  readonly foldId?: string | undefined
  /** The client shows only the messages that it is sent, so it is sent its own prompts and those of subagents. */
  readonly needsEchoes?: boolean | undefined
  /** The client is told how every turn has ended, even a turn that no prompt began. */
  readonly seesTurnEnds?: boolean | undefined
  /** The client shows the output of a command as a terminal. */
  readonly hasTerminals?: boolean | undefined
  /** The client shows the reason for a permission request, which then goes in the request's `_meta`. */
  readonly showsReasons?: boolean | undefined
  /** The client is shown what the `hints` of an `Update` say. */
  readonly readsCallHints?: boolean | undefined
}

type Native = Readonly<Record<string, unknown>>

/**
 * Makes the outputs for what a backend has sent in ACP itself: `Relayed` events and `native` fields. Each function is pure.
 *
 * @experimental
 */
export interface NativeFrames {
  readonly message: (event: SessionEvent.Of<"Relayed">) => ReadonlyArray<Output>
  readonly text: (event: SessionEvent.Of<"TextDelta">, native: Native) => ReadonlyArray<Output>
  readonly permission: (event: SessionEvent.Of<"PermissionAsked">, native: Native) => Output
  /** Gives `undefined` if the client cannot be asked a question of this kind, which is then translated as any other. */
  readonly question: (event: SessionEvent.Of<"QuestionAsked">, native: Native) => Output | undefined
  readonly block: (content: Content.Content) => Acp.ContentBlock
}

/** Names a tool call. */
interface CallId {
  readonly sessionId: string
  readonly messageId: string
  readonly callId: string
}

/**
 * The input of a fold. A fold never receives a `Replayed`, which instead starts a new fold and passes its updates to
 * that fold one by one.
 */
export type Input =
  | Exclude<Turn.Update, { readonly _tag: "Replayed" }>
  /** A call that a `FollowOutput` named has printed this further text. */
  | { readonly _tag: "ToolOutput"; readonly call: CallId; readonly text: string }
  /** The backend lists this shell as running in the background. Only a client that can show such shells causes it. */
  | { readonly _tag: "ShellFound"; readonly shell: Backend.BackgroundShell }
  /** A shell in the background has printed this further text. */
  | { readonly _tag: "ShellPrinted"; readonly shell: Backend.BackgroundShell; readonly text: string }

/** `load` is history that the client wants to see. `resume` is history that it must not be sent. */
export type Phase = "live" | "load" | "resume"

/** A subagent's session. A direct child has depth 1. */
export interface Child {
  readonly id: string
  readonly parentId: string
  readonly depth: number
  readonly title: string
}

/** A request to the client, and what its response leads to. */
export interface Exchange<Request, Response> {
  /** This runs only when the request is about to be sent, since a preview may read files. */
  readonly request: Effect.Effect<Request>
  /** Gives the backend's answer, or the next request of a question in several parts. `undefined` stands for an error from the client. */
  readonly answer: (response: Response | undefined) => Backend.Answer | AskNext<Request, Response>
}

/** A further request that the client must answer before the backend can be answered. */
export interface AskNext<Request, Response> extends Exchange<Request, Response> {
  readonly _tag: "AskNext"
}

/** An exchange for one request of the backend. `sessionId` names the session that asks, which the client may not know. */
export interface Ask<Request, Response> extends Exchange<Request, Response> {
  readonly sessionId: string
  readonly requestId: string
  readonly child?: Child | undefined
}

/**
 * What a `tool_call_update` of v1 has no field for. Hints hold no text for the user, so a decorator can ignore them.
 *
 * @experimental
 */
export interface CallHints {
  /** The update's content is added to the call's content, and does not replace it. */
  readonly appends?: boolean | undefined
  /** The call has the status `failed` only because it was stopped. */
  readonly isCancelled?: boolean | undefined
  /** The call has left this shell running in the background. */
  readonly backgroundShellId?: string | undefined
}

/** A `session/update`. A client of another version than v1 is sent the same in the forms of its own version. */
export interface Update {
  readonly _tag: "Update"
  readonly sessionId: string
  readonly update: Acp.SessionUpdate
  readonly child?: Child | undefined
  readonly hints?: CallHints | undefined
}

/** What a fold asks the agent to do. `child` is set on what comes from a subagent. New kinds may be added, so a decorator passes on what it does not know. */
export type Output =
  | Update
  /** An extension notification. */
  | { readonly _tag: "Notify"; readonly method: string; readonly params: unknown }
  | ({ readonly _tag: "AskPermission" } & Ask<Acp.RequestPermissionRequest, Acp.RequestPermissionResponse>)
  | ({ readonly _tag: "AskQuestion" } & Ask<Acp.CreateElicitationRequest, Acp.CreateElicitationResponse>)
  /** Withdraws a request from the client, and tells the backend nothing. */
  | { readonly _tag: "Withdraw"; readonly sessionId: string; readonly requestId: string }
  /** Answers the backend without asking the client. */
  | { readonly _tag: "Answer"; readonly sessionId: string; readonly requestId: string; readonly answer: Backend.Answer }
  /** Sends a `usage_update` with the backend's context size and cost. If `used` is unknown, the backend is asked for it too. */
  | { readonly _tag: "Usage"; readonly used: number | "unknown" }
  /** Reads `output` until a `StopOutput` for the call, and passes each text to the fold as a `ToolOutput`. */
  | { readonly _tag: "FollowOutput"; readonly call: CallId; readonly output: Stream.Stream<string> }
  | { readonly _tag: "StopOutput"; readonly call: CallId }
  /** Adds to the `_meta` of the result of this turn's prompt. */
  | { readonly _tag: "ResultMeta"; readonly turnId: string; readonly meta: Readonly<Record<string, unknown>> }
  /**
   * Reports a change in a subagent, so that a decorator need not track subagents itself. Nothing is sent to the client.
   */
  | {
      readonly _tag: "ChildChanged"
      readonly child: Child
      readonly status: { readonly _tag: "Created" | "Running" } | SessionEvent.CycleOutcome
    }

/** Takes one input, and returns the fold for the next. */
export type Fold = (input: Input, phase: Phase) => readonly [next: Fold, outputs: ReadonlyArray<Output>]
