/**
 * The port between the library and whatever runs the model. `Backend` is required. Each other service here is an
 * optional ability: provide it beside `Backend`, and the layers above use it.
 *
 * Calls need no deadlines or retries of their own, but must be interruptible. A reply may overtake the event stream.
 */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Content } from "./Content.ts"
import type { UserIntent } from "./internal/userIntent.ts"
import type * as SessionEvent from "./SessionEvent.ts"

/** A backend call failed. `message` is shown to users, so it names the cause and holds no secret. */
export class BackendError extends Schema.TaggedError<BackendError>()("BackendError", {
  /**
   * `uncertain` means that the call may have taken effect, as after a timeout or a cut connection. Every other
   * reason means that it was refused. `unavailable` is a backend that could not be reached at all.
   */
  reason: Schema.Literals(["not-found", "invalid", "busy", "auth", "failed", "unavailable", "uncertain"]),
  message: Schema.String,
}) {}

type Call<A = void> = Effect.Effect<A, BackendError>

/**
 * What a session may do without asking: read files, also edit those in its directory, or everything. All else is asked, and
 * what the user's configuration denies stays denied.
 */
export const Allow = Schema.Literals(["read", "edit", "all"])
export type Allow = typeof Allow.Type

/** A session to create. A backend reports `title` and `allow` in its result only if it keeps them, also for forks. */
export interface NewSession {
  readonly directory: string
  readonly title?: string | undefined
  readonly allow?: Allow | undefined
}

/** What a backend knows about a session, apart from its events. */
export interface SessionInfo {
  readonly id: string
  readonly directory: string
  /** Set for a subagent's session. */
  readonly parentId?: string | undefined
  readonly title?: string | undefined
  /** Milliseconds since the epoch. */
  readonly updatedAt?: number | undefined
  readonly additionalDirectories?: ReadonlyArray<string> | undefined
  /** Set if the session was created with a level. Without one, the backend's own rules decide what is asked. */
  readonly allow?: Allow | undefined
}

/** A session as the backend has stored it, at one moment. */
export interface Snapshot {
  readonly session: SessionInfo
  /**
   * The session's own events, without those of its children, in this order:
   *
   * 1. Each cycle that ended after the mark asked for, from `CycleStarted` to `CycleEnded`. An input appears as
   *    `InputAdmitted` and `InputDelivered` where it was delivered, and a finished text as `TextEnded` alone. The
   *    latest cycle starts at `started`. An earlier one whose mark is unknown starts at the end of the one before.
   *    A call that handed a child work has that child's `ChildStarted` before its `ToolEnded`.
   * 2. The running cycle so far. A text that is still streaming is a `TextStarted`.
   * 3. `InputAdmitted` for each input in the intake, each open request, and `ChildStarted` for each child that is
   *    running or has a running descendant.
   */
  readonly events: ReadonlyArray<SessionEvent.SessionEvent>
  /** If `lastCycles` has left cycles out, this is the mark at which the latest of them ended. */
  readonly omittedUntil?: number | undefined
  readonly running: boolean
  /** The marks of the latest cycle start and cycle end, or 0. A rollback does not lower `started`. */
  readonly started: number
  readonly ended: number
  /** Whether a rollback was staged through this port, and neither committed nor cleared. */
  readonly staged: boolean
  /**
   * An opaque version of the session, taken no later than this snapshot. Only the backend's own `unchanged` reads it.
   */
  readonly version?: string | undefined
  /** A command whose executor is running inside the backend now, whoever started it. It may be between two cycles. */
  readonly runningCommand?: (SessionEvent.TypedCommand & { readonly turnId: string }) | undefined
}

/** A message for a session's intake. */
export interface Admission {
  readonly sessionId: string
  readonly inputId: string
  /** Stored with the input, and reported in its `InputAdmitted`, also in a fork. */
  readonly turnId: string
  readonly content: ReadonlyArray<Content>
  /** Set if a host's command sends the input. It is stored with the input, and reported in its `InputAdmitted`. */
  readonly command?: SessionEvent.TypedCommand | undefined
  /** Set if the user adds the input to a turn that is under way. A backend may cut a step short to have it read. */
  readonly isSteer?: boolean | undefined
}

const native = Schema.optional(Schema.Unknown)

/**
 * The user's answer to a permission request or question. A rejection or dismissal ends the cycle as `declined`, unless
 * an MCP server asked. `native` is the response to a request's own `native`, and takes precedence if it is present.
 */
export const Answer = Schema.Union([
  Schema.TaggedStruct("Permission", {
    /**
     * `session` allows the request's `always.patterns` in this session and its subagents only, and lifts no deny rule.
     * The user is offered it only if the request's `always.reach` is `project`.
     */
    decision: Schema.Literals(["once", "session", "always", "reject"]),
    native,
  }),
  Schema.TaggedStruct("Reply", { values: Schema.Record(Schema.String, Schema.Unknown), native }),
  /** With a `message` the model is told so and carries on. */
  Schema.TaggedStruct("Dismiss", { message: Schema.optional(Schema.String), native }),
])
export type Answer = typeof Answer.Type

/** The operations that every backend has. */
export class Backend extends Context.Service<
  Backend,
  {
    /**
     * Subscribes to the events of all sessions, and returns once no event can be missed. The stream fails or ends when
     * the connection is lost or has gone silent. `SessionEvents` then connects again.
     */
    readonly connect: Effect.Effect<
      Stream.Stream<SessionEvent.SessionEvent | SessionEvent.CatalogChanged, BackendError>,
      BackendError,
      Scope.Scope
    >
    readonly create: (session: NewSession) => Call<SessionInfo>
    /** Deletes a session. An unknown id succeeds. */
    readonly remove: (sessionId: string) => Call
    /**
     * Reads a session from the mark `after`: 0 for the whole history, or `Infinity` for only the work under way. A
     * child's marks are comparable with its parent's. With `only`, the caller wants just the step or the input with
     * that id, so the backend may leave out all other events. Such a snapshot has no `CycleStarted`, and its cycles and
     * marks need not be accurate. With `lastCycles`, which comes only with an `after` of 0, the caller wants just the end
     * of the whole history. The backend may then leave out all but that many finished cycles, and says so in `omittedUntil`.
     */
    readonly snapshot: (
      sessionId: string,
      options: { readonly after: number; readonly only?: string | undefined; readonly lastCycles?: number | undefined },
    ) => Call<Snapshot>
    /**
     * Spares idle sessions their snapshots after a lost connection. It is called after `connect`, before the new stream
     * is read. Each answer is true if the session has surely had no event beyond that snapshot and the earlier streams.
     */
    readonly unchanged?:
      | ((
          snapshots: ReadonlyArray<{ readonly sessionId: string; readonly version: string }>,
        ) => Call<ReadonlyArray<boolean>>)
      | undefined
    /** The input id for a host's message id: always the same for one pair, and different in another session. */
    readonly inputId: (sessionId: string, messageId: string) => string
    /**
     * Puts an input in the intake. A running cycle reads it before its next step; otherwise a cycle starts for it, and
     * `barrier` waits for that cycle from the moment this returns. Admitting an id again adds nothing, but still runs
     * a cycle, which is empty if the input has been delivered.
     */
    readonly admit: (admission: Admission) => Call
    /** Takes an input out of the intake. The call also succeeds if the input is not there. */
    readonly withdraw: (sessionId: string, inputId: string) => Call
    /**
     * Stops the running cycle, if any, and leaves the intake as it is. It may return before the cycle has ended. With
     * `background` it also stops the session's background work, whose reports then cause no model call.
     */
    readonly interrupt: (sessionId: string, options: { readonly background: boolean }) => Call
    /** Waits, for however long, until no cycle runs. Returns the mark of the latest cycle's start, or 0. */
    readonly barrier: (sessionId: string) => Call<number>
    /**
     * Answers a request, under the id of the session that asked. The call also succeeds if the request is already
     * settled.
     */
    readonly answer: (sessionId: string, requestId: string, answer: Answer) => Call
  }
>()("acp-lifetime/Backend") {}

/** A slash command as a client lists it. */
export interface CommandInfo {
  readonly name: string
  readonly description?: string | undefined
  /** Shown in place of the arguments until the user types some. */
  readonly hint?: string | undefined
  /**
   * A second name for a backend's command. With one, the command leaves its first name to any command of the host's, and is
   * then listed and run under this one.
   */
  readonly alias?: string | undefined
  /** The command as the backend lists it in the client's own protocol. */
  readonly native?: Readonly<Record<string, unknown>> | undefined
}

/** Commands whose executors run inside the backend. */
export class BackendCommands extends Context.Service<
  BackendCommands,
  {
    /** The complete list, even if the backend has to load the directory first. */
    readonly list: (session: SessionInfo) => Call<ReadonlyArray<CommandInfo>>
    /**
     * For a backend that is told of its commands at a time that it cannot choose: those that it knows so far. Clients are
     * shown these in place of `list`, which may wait. The backend reports each change as a `CatalogChanged`.
     */
    readonly announced?: ((session: SessionInfo) => ReadonlyArray<CommandInfo>) | undefined
    /**
     * Runs a command, and returns when its executor does, however long that takes. Interrupting the call tells the
     * executor of a disconnect, unless `announce` came first. Snapshots give `turnId` to the inputs that it admitted.
     */
    readonly run: (
      session: SessionInfo,
      command: {
        readonly name: string
        readonly text: string
        /** What was sent along with the command line, such as images. */
        readonly attachments: ReadonlyArray<Content>
        readonly turnId: string
      },
    ) => Call
    /**
     * Tells the backend's executors and hooks of a stop, and returns whether an executor heard it. If none did, `fence`
     * asks the backend to keep the stopped command from the model until the host's next `admit` or `run`. An `admit` or
     * `run` of the stopped turn, `turnId`, may still be on its way. A backend that keeps stopped work from the model by
     * itself answers `heard`, which spares the runtime from interrupting that work.
     *
     * `interrupt` allows the backend to go on and interrupt that turn's cycle, which saves a call. If it does, it
     * answers `interrupted`.
     */
    readonly announce: (
      session: SessionInfo,
      stop: {
        readonly intent: UserIntent
        readonly fence: boolean
        readonly turnId?: string | undefined
        readonly interrupt?: boolean | undefined
      },
    ) => Call<{ readonly heard: boolean; readonly interrupted?: boolean | undefined }>
    /**
     * Returns when the executor of a snapshot's `runningCommand` does, or at once if it is over. Interrupting the call
     * does nothing to the executor.
     */
    readonly follow?: ((session: SessionInfo, turnId: string) => Call) | undefined
  }
>()("acp-lifetime/BackendCommands") {}

/** What an undo, a redo or a rollback did to files. Paths are absolute. */
export interface FileChanges {
  readonly changed: ReadonlyArray<{ readonly path: string; readonly deleted: boolean }>
  /** Files that changed during the turns, and that stay as they are. */
  readonly notRestored: ReadonlyArray<string>
  /**
   * Why each of `notRestored` stays, by its path. The backend has no copy of it (`no-copy`, the default), it is older than
   * the turns although the backend first saw it there (`older`), another session may have changed it (`other-session`), or
   * it is a submodule or a nested repository, or lies in one (`repository`).
   */
  readonly causes?: Readonly<Record<string, "no-copy" | "older" | "other-session" | "repository">> | undefined
  /** True if the turns ran something, such as a shell, that may have changed files which the backend does not track. */
  readonly mayBeIncomplete?: boolean | undefined
  /** Where copies of what was overwritten or deleted are, and for how many days they stay once the change is final. */
  readonly saved?: { readonly directory: string; readonly days: number } | undefined
  /** Set if files were asked for and none can be restored. It is a sentence for the user. */
  readonly whyNone?: string | undefined
}

/** The result of `BackendHistory.stage` or `redo`. Unless it is `Done`, nothing has changed. */
export type UndoResult =
  | {
      readonly _tag: "Done"
      readonly files: FileChanges
      /** Set if the earlier undos had to be made final for this one. */
      readonly earlierAreFinal?: boolean | undefined
    }
  /** It would have overwritten an edit to each of these files, or the backend cannot rule that out. */
  | { readonly _tag: "FilesEdited"; readonly paths: ReadonlyArray<string> }
  | { readonly _tag: "Refused"; readonly message: string }

/**
 * Fork, rollback, undo and redo. Turns leave a history by `stage` and then `commit`, for a rollback and an undo alike, and
 * come back by `redo`. `before` is the id of a delivered input. That input and all that follows it are left out.
 */
export class BackendHistory extends Context.Service<
  BackendHistory,
  {
    /**
     * For a backend that learns only while it runs what it can do: whether it can copy a whole session, and whether it can
     * cut one before a turn. A backend without this member can do both.
     */
    readonly abilities?: (() => { readonly forks: boolean; readonly cuts: boolean }) | undefined
    /** What is at work in the session, whoever started it. `canRedo` is set while it has an undo that is not final. */
    readonly activity: (
      sessionId: string,
    ) => Call<{ readonly running: boolean; readonly background: boolean; readonly canRedo?: boolean | undefined }>
    /** Returns the fork once it is idle in its directory, with `permissions` in place of the source's rules if given. */
    readonly fork: (
      sessionId: string,
      options: {
        readonly before?: string | undefined
        readonly directory?: string | undefined
        readonly permissions?: ReadonlyArray<PermissionRule> | undefined
      },
    ) => Call<SessionInfo>
    /**
     * Prepares to remove the turns. The next admitted input would commit the removal. With `files`, it also takes back
     * what those turns did to files. A backend that has nothing to report about files may return nothing.
     */
    readonly stage: (
      sessionId: string,
      options: { readonly before: string; readonly files: boolean },
    ) => Call<UndoResult | void>
    /**
     * Removes the staged turns, so that snapshots and forks leave them out. If `redoable` is set, the backend keeps them
     * for `redo` until the next input. Otherwise the removal is final, and so is every earlier undo. `redoable` is never
     * set for a backend that has no `redo`.
     */
    readonly commit: (sessionId: string, options: { readonly redoable: boolean }) => Call
    /**
     * Takes back a `stage` that has not been committed. It may run an empty cycle, and returns once that cycle is over.
     * With nothing staged it succeeds, also on a running session.
     */
    readonly clear: (sessionId: string) => Call
    /**
     * Puts back the turns of the latest redoable commit, with their files, or gives `undefined` if there is none. It may
     * run an empty cycle, as `clear` may.
     */
    readonly redo?: ((sessionId: string) => Call<UndoResult | undefined>) | undefined
  }
>()("acp-lifetime/BackendHistory") {}

/** Says whether an action on a resource is allowed, is denied, or needs the user to be asked. */
export interface PermissionRule {
  readonly action: string
  readonly resource: string
  readonly effect: "allow" | "deny" | "ask"
}

/** An MCP server that a client offers to a session. */
export type McpServer =
  | {
      readonly _tag: "Stdio"
      readonly name: string
      readonly command: string
      readonly args: ReadonlyArray<string>
      readonly env: Readonly<Record<string, string>>
    }
  | {
      readonly _tag: "Http"
      readonly name: string
      readonly url: string
      readonly headers: Readonly<Record<string, string>>
    }

/** Finding stored sessions. */
export class BackendSessions extends Context.Service<
  BackendSessions,
  {
    /** One page, latest first. The last page has no `cursor`. */
    readonly list: (options: {
      readonly directory?: string | undefined
      readonly cursor?: string | undefined
    }) => Call<{ readonly sessions: ReadonlyArray<SessionInfo>; readonly cursor?: string | undefined }>
  }
>()("acp-lifetime/BackendSessions") {}

/** Giving a session the client's MCP servers and further directories. */
export class BackendWorkspace extends Context.Service<
  BackendWorkspace,
  {
    /** `additionalDirectories` replaces the session's earlier list. */
    readonly attach: (
      session: SessionInfo,
      workspace: {
        readonly mcpServers: ReadonlyArray<McpServer>
        readonly additionalDirectories: ReadonlyArray<string>
        /** Whether the session loses the servers that are not named here. By default it keeps them. */
        readonly replaceServers?: boolean | undefined
      },
    ) => Call
    /** Ends the session's servers, and forgets their settings. It is called when the session's runtime ends, and must be brief. */
    readonly detach?: ((sessionId: string) => Effect.Effect<void>) | undefined
  }
>()("acp-lifetime/BackendWorkspace") {}

/** A setting of a session, with one value out of a list. */
export interface SessionOption {
  readonly id: string
  readonly name: string
  readonly description?: string | undefined
  readonly category?: "model" | "mode" | "thought_level" | undefined
  readonly value: string
  readonly choices: ReadonlyArray<{
    readonly value: string
    readonly name: string
    readonly description?: string | undefined
  }>
}

/** The model, mode and other settings of a session. */
export class BackendOptions extends Context.Service<
  BackendOptions,
  {
    readonly get: (session: SessionInfo) => Call<ReadonlyArray<SessionOption>>
    /** Returns all options, since one may depend on another. An unknown id or value is `invalid`. */
    readonly set: (session: SessionInfo, id: string, value: string) => Call<ReadonlyArray<SessionOption>>
    /** Whether a session in this directory would have a model to call. It has none until the user has logged in. */
    readonly hasModel?: ((directory: string) => Call<boolean>) | undefined
  }
>()("acp-lifetime/BackendOptions") {}

/** What a session has cost, and how much its model can hold. */
export class BackendUsage extends Context.Service<
  BackendUsage,
  {
    /**
     * `contextSize` is in tokens. `cost`, in US dollars, and `usage` are all that the session and its subagents have
     * ever spent, so a rollback lowers neither. They include every step whose `StepEnded` has been reported. `priced`
     * says that the session's model has a price, and that each of its `StepEnded` events has a `cost`.
     */
    readonly read: (session: SessionInfo) => Call<{
      readonly contextSize?: number | undefined
      readonly cost?: number | undefined
      readonly usage?: SessionEvent.Usage | undefined
      readonly priced?: boolean | undefined
    }>
    /** The tokens in the model's context, by the latest step or compaction of the history, or 0 if it has none. */
    readonly contextUsed?: ((session: SessionInfo) => Call<number>) | undefined
    /** A sentence for the user, if the session's figures in this unit are missing or come too late to keep a cap. */
    readonly whyUncounted?: ((session: SessionInfo, unit: "tokens" | "dollars") => Call<string | undefined>) | undefined
  }
>()("acp-lifetime/BackendUsage") {}

/** Goals that the backend pursues by itself. It reports each change as a `GoalChanged`, and an interrupt pauses one. */
export class BackendGoals extends Context.Service<
  BackendGoals,
  {
    readonly get: (session: SessionInfo) => Call<SessionEvent.Goal | undefined>
    /** The backend's command that sets a goal with this objective, or with none resumes the goal. It runs as a turn. */
    readonly command: (session: SessionInfo, objective: string | undefined) => Call<SessionEvent.TypedCommand>
    /** Pauses the active goal. The round that is running may finish. */
    readonly pause: (session: SessionInfo) => Call
    /** Removes the goal. The round that is running may finish. */
    readonly clear: (session: SessionInfo) => Call
  }
>()("acp-lifetime/BackendGoals") {}

/**
 * A command that goes on after the call that started it has ended.
 *
 * @experimental
 */
export interface BackgroundShell {
  readonly id: string
  /** The session whose call started it, which may be a subagent's. */
  readonly sessionId: string
  readonly command: string
  readonly directory?: string | undefined
  /** The subagents from a child of the listed session down to `sessionId`. */
  readonly subagents?: ReadonlyArray<SessionInfo> | undefined
}

/**
 * Following and stopping one piece of background work, which only ACP v2 has words for. `session` is the root session.
 *
 * @experimental
 */
export class BackendBackground extends Context.Service<
  BackendBackground,
  {
    /** The shells that run for a session and its subagents. It may include those that a running call waits for. */
    readonly shells: (session: SessionInfo) => Call<ReadonlyArray<BackgroundShell>>
    /**
     * What a shell has printed since `position`, which is 0 at first, and where to read on. `exit` is set once the shell
     * has ended and all its output has been read, and for a shell that is gone.
     */
    readonly readShell: (
      session: SessionInfo,
      shellId: string,
      position: number,
    ) => Call<{
      readonly text: string
      readonly position: number
      readonly exit?: { readonly code?: number | undefined } | undefined
    }>
    /** Kills a shell. The call also succeeds if the shell is gone. */
    readonly stopShell: (session: SessionInfo, shellId: string) => Call
    /** Stops a subagent's running cycle, if any, and leaves its background work alone. */
    readonly stopSubagent: (session: SessionInfo, subagentId: string) => Call
  }
>()("acp-lifetime/BackendBackground") {}

/** A change to one file, as the text before and the text after. */
export type FileDiff = SessionEvent.FileDiff

/** A tool call as far as it has got. */
export interface ToolCall {
  readonly name: string
  /** The session's directory. */
  readonly directory: string
  readonly input: Readonly<Record<string, unknown>>
  readonly result?: Pick<SessionEvent.Of<"ToolEnded">, "content" | "metadata" | "error"> | undefined
  /** Set if the view is for this request of the call's. Its title and diffs may then say what the request would allow. */
  readonly request?: SessionEvent.Of<"PermissionAsked"> | undefined
}

/** A tool call that has not ended. */
export interface RunningCall extends ToolCall {
  readonly sessionId: string
  /** The metadata of its latest `ToolProgress`. A call that was running when the session was opened has none. */
  readonly progress?: Readonly<Record<string, unknown>> | undefined
}

/** How to show a tool call. */
export interface ToolView {
  readonly title: string
  readonly kind: SessionEvent.ToolSummary["kind"]
  /** Absolute paths. */
  readonly locations: ReadonlyArray<string>
  readonly input: unknown
  readonly content: ReadonlyArray<Content>
  readonly diffs: ReadonlyArray<FileDiff>
  readonly output?: unknown
  /** For an `execute` call that has ended: what the command printed, and its exit code if it has exited. */
  readonly shell?: { readonly output: string; readonly exitCode?: number | undefined } | undefined
  /** For an `execute` call that has ended while its command goes on: the id of that `BackgroundShell`. */
  readonly backgroundShellId?: string | undefined
  /** True for a call whose error only says that its cycle was stopped. */
  readonly isInterrupted?: boolean | undefined
}

/** What the backend knows about its own tools. Without it a call is shown by its name, input and result. */
export class BackendTools extends Context.Service<
  BackendTools,
  {
    /** Says how to show a tool call. This function must be pure. */
    readonly view: (call: ToolCall) => ToolView
    /** How to show a permission request, with the changes that it would allow. `call` is the call that asks. */
    readonly preview: (request: SessionEvent.Of<"PermissionAsked">, call: ToolCall) => Effect.Effect<ToolView>
    /**
     * What a call prints while it runs, from its start, or `undefined` for a tool that prints nothing. The stream need
     * not end: its reader stops when the call does. Nothing may happen until the stream is run.
     */
    readonly output?: ((call: RunningCall) => Stream.Stream<string> | undefined) | undefined
  }
>()("acp-lifetime/BackendTools") {}
