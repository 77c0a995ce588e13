/** The inputs and outputs of the translation. `AcpTranslation` exports them. */
import type { Backend, SessionEvent, Turn } from "@acp-lifetime/core"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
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
  /**
   * Set for a client that speaks ACP v2, whose abilities `capabilities` then gives in v1's terms. Pass it on unchanged.
   *
   * @experimental
   */
  readonly v2?: { readonly protocolVersion: 2 } | undefined
}

/** Names a tool call. */
interface CallId {
  readonly sessionId: string
  readonly messageId: string
  readonly callId: string
}

/**
 * What only the fold of a v2 client takes.
 *
 * @experimental
 */
export type InputV2 =
  /** The updates of a `Replayed` are over. `isRequested` says that the client asked for them, with `replayFrom`. */
  | {
      readonly _tag: "ReplayEnded"
      readonly isRequested: boolean
      /** A session that was just made is known to be idle, so its state is not sent. */
      readonly isNew: boolean
      readonly title: string | undefined
      readonly hasTurn: boolean
      readonly localCommands: number
      readonly shells: ReadonlyArray<Backend.BackgroundShell>
    }
  /** The client has resumed, without a replay, a session that it had open. */
  | { readonly _tag: "StateWanted"; readonly title: string | undefined }
  /** This many commands that are no turn, such as `/undo`, are running now. `outcome` is set if one has just ended. */
  | { readonly _tag: "LocalCommands"; readonly count: number; readonly outcome?: Turn.Outcome }
  | { readonly _tag: "ShellPrinted"; readonly shellId: string; readonly text: string }
  | { readonly _tag: "ShellExited"; readonly shellId: string; readonly exitCode: number | undefined }

/** What a fold takes. A `Replayed` never arrives as such: it starts a new fold, which gets its updates one by one. */
export type Input =
  | Exclude<Turn.Update, { readonly _tag: "Replayed" }>
  /** A call that a `FollowOutput` named has printed this further text. */
  | { readonly _tag: "ToolOutput"; readonly call: CallId; readonly text: string }
  | InputV2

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

/**
 * What only the fold of a v2 client gives. A frame that is the same in both versions is an ordinary `Update`.
 *
 * @experimental
 */
export type OutputV2 =
  | {
      readonly _tag: "UpdateV2"
      readonly sessionId: string
      readonly update: V2.SessionUpdate
      readonly child?: Child | undefined
    }
  | ({ readonly _tag: "AskPermissionV2" } & Ask<V2.RequestPermissionRequest, V2.RequestPermissionResponse>)
  /** Reads a shell in the background from its start, and passes the fold its `ShellPrinted` and `ShellExited`. */
  | { readonly _tag: "FollowShell"; readonly shell: Backend.BackgroundShell }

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
  | OutputV2

/** Takes one input, and returns the fold for the next. */
export type Fold = (input: Input, phase: Phase) => readonly [next: Fold, outputs: ReadonlyArray<Output>]
