/** The inputs and outputs of the translation. `AcpTranslation` exports them. */
import type { Backend, SessionEvent, Turn } from "@acp-lifetime/core"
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
}

/** Names a tool call. */
interface CallId {
  readonly sessionId: string
  readonly messageId: string
  readonly callId: string
}

/** What a fold takes. A `Replayed` never arrives as such: it starts a new fold, which gets its updates one by one. */
export type Input =
  | Exclude<Turn.Update, { readonly _tag: "Replayed" }>
  /** A call that a `FollowOutput` named has printed this further text. */
  | { readonly _tag: "ToolOutput"; readonly call: CallId; readonly text: string }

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
  /** Run when the ask's turn has come, since a preview may read files. */
  readonly request: Effect.Effect<Request>
  /** `undefined` stands for an error from the client. */
  readonly answer: (response: Response | undefined) => Backend.Answer
  /** If it returns another exchange, as for a question in several parts, that one is made in place of `answer`. */
  readonly followUp?: ((response: Response | undefined) => Exchange<Request, Response> | undefined) | undefined
}

/** `sessionId` is that of the session that asks, which the client may not know. */
interface Ask<Request, Response> extends Exchange<Request, Response> {
  readonly sessionId: string
  readonly requestId: string
  readonly child?: Child | undefined
}

/** What a fold asks the agent to do. `child` is set on what comes from a subagent. New kinds may be added, so a decorator passes on what it does not know. */
export type Output =
  | {
      readonly _tag: "Update"
      readonly sessionId: string
      readonly update: Acp.SessionUpdate
      readonly child?: Child | undefined
    }
  /** An extension notification. */
  | { readonly _tag: "Notify"; readonly method: string; readonly params: unknown }
  | ({ readonly _tag: "AskPermission" } & Ask<Acp.RequestPermissionRequest, Acp.RequestPermissionResponse>)
  | ({ readonly _tag: "AskQuestion" } & Ask<Acp.CreateElicitationRequest, Acp.CreateElicitationResponse>)
  /** Takes an ask back from the client, and tells the backend nothing. */
  | { readonly _tag: "Withdraw"; readonly sessionId: string; readonly requestId: string }
  /** Answers the backend without asking the client. */
  | { readonly _tag: "Answer"; readonly sessionId: string; readonly requestId: string; readonly answer: Backend.Answer }
  /**
   * Reads the context size and cost from the backend, and sends them in a `usage_update` with `used`. With `recount`
   * the fold does not know `used`, and that is read from the backend too.
   */
  | { readonly _tag: "Usage"; readonly used: number; readonly recount?: boolean | undefined }
  /** Reads `output` until a `StopOutput` for the call, and passes each text to the fold as a `ToolOutput`. */
  | { readonly _tag: "FollowOutput"; readonly call: CallId; readonly output: Stream.Stream<string> }
  | { readonly _tag: "StopOutput"; readonly call: CallId }
  /** Adds to the `_meta` of the result of this turn's prompt. */
  | { readonly _tag: "ResultMeta"; readonly turnId: string; readonly meta: Readonly<Record<string, unknown>> }
  /** Sends nothing. It spares a decorator from following the subagents itself. */
  | {
      readonly _tag: "ChildChanged"
      readonly child: Child
      readonly status: { readonly _tag: "Created" | "Running" } | SessionEvent.CycleOutcome
    }

/** Takes one input, and returns the fold for the next. */
export type Fold = (input: Input, phase: Phase) => readonly [next: Fold, outputs: ReadonlyArray<Output>]
