/** What a consumer holds of a session. `Turns` and `Sessions` export these types, and the runtime implements them. */
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Answer, Backend, BackendError, SessionInfo } from "../Backend.ts"
import type { ListedCommand } from "../CommandExecutor.ts"
import type * as Content from "../Content.ts"
import type { UserIntent } from "../InterruptionIntent.ts"
import type { Failure, Of, TypedCommand } from "../SessionEvent.ts"
import type * as Turn from "../Turn.ts"
import type { Conclusion, Work } from "../Work.ts"
import type { Agent } from "./agents/agent.ts"

/** How a consumer follows a session. */
export interface AttachOptions<R = never> {
  /**
   * Gets every update, one at a time. While it is busy, this consumer's updates wait in bounded memory, and the session
   * goes on. It must not wait for the user or for a turn's result: fork that. It runs with the services and the logger of
   * the caller of `attach`.
   */
  readonly onUpdate?: ((update: Turn.Update) => Effect.Effect<void, never, R>) | undefined
  /** Whether the first update, `Replayed`, holds the whole history. */
  readonly history?: boolean | undefined
  /**
   * With `history`, each `Replayed` has only this many of the latest turns, and at least one. The time that it takes then
   * does not depend on the length of the session.
   */
  readonly lastTurns?: number | undefined
}

/** A turn that is queued, running or over. */
export interface Handle {
  readonly turnId: string
  /** Waits until this consumer's `onUpdate` has finished with the turn. Interrupting the wait does nothing to the turn. */
  readonly result: Effect.Effect<Turn.Result>
  /** Takes the turn out of the queue, or stops it with `request-cancel`. Does nothing once it is over or stopping. */
  readonly cancel: Effect.Effect<void>
}

/** A message that has joined the running turn. */
export interface Steered {
  readonly _tag: "Steered"
  readonly turnId: string
  /** Waits until the backend has the message. Interrupting the wait does nothing to the message. */
  readonly accepted: Effect.Effect<void, BackendError>
}

/** Where `steerOrSubmit` has put a message: into the running turn, or into a turn of its own. */
export type Placement = Steered | ({ readonly _tag: "Submitted" } & Handle)

/** The prompts that wait for their turn. None of them has reached the backend. */
export interface Queue {
  readonly list: Effect.Effect<ReadonlyArray<{ readonly turnId: string; readonly request: Turn.Request }>>
  readonly cancel: (turnId: string) => Effect.Effect<void, Turn.Refused>
  readonly edit: (turnId: string, request: Omit<Turn.Request, "messageId">) => Effect.Effect<void, Turn.Refused>
  /** Moves a prompt to this position in `list`, or to the nearer end if there is no such position. */
  readonly move: (turnId: string, index: number) => Effect.Effect<void, Turn.Refused>
}

/** `Waiting` is a turn that needs the user's answer. A command's idle gap is `Running`. `Paused` keeps work for later. */
export type State =
  | { readonly _tag: "Idle" }
  | { readonly _tag: "Running" | "Waiting" | "Stopping"; readonly turnId: string; readonly kind: Turn.Kind }
  | Turn.Paused

/** The calls of an attachment that start, change and stop turns. They take effect in the order in which they are started. */
export interface Session {
  readonly info: SessionInfo
  readonly state: Effect.Effect<State>
  /** Starts a turn, or queues it behind the others, and returns as soon as the journal has it. */
  readonly submit: (request: Turn.Request) => Effect.Effect<Handle, Turn.Refused>
  /** Calls `submit`, and waits for the turn's result. */
  readonly prompt: (request: Turn.Request) => Effect.Effect<Turn.Result, Turn.Refused>
  /**
   * Adds a message to the running turn. The model reads the message at its next step, and the turn stays open until
   * then. The call returns once the backend has the message. `NoTurn` means that no turn could accept the message, so
   * it was not sent.
   */
  readonly steer: (
    message: Turn.Message,
  ) => Effect.Effect<
    { readonly _tag: "Injected"; readonly turnId: string } | { readonly _tag: "NoTurn" },
    Turn.Refused | BackendError
  >
  /**
   * Stops the running turn and those in the queue, and fires the interrupt hooks, also when idle. `close` and `delete`
   * stop background work too, but `close` leaves alone a session in which another host started the latest turn.
   *
   * Returns when the backend is at rest. Failing that, the turns are answered after `stopDeadline`, and the stop is
   * repeated until it reaches the backend.
   */
  readonly stop: (intent: StopIntent) => Effect.Effect<void>
  readonly queue: Queue
  /** Sends this consumer a new `Replayed` with the whole history or its `lastTurns`, and returns when it has been handled. */
  readonly replay: Effect.Effect<void, BackendError>
}

/** What a user's message turns out to be. */
export interface Parsed {
  /** The prompt, or the command with what was sent along with it. Submit it, unless there is a `respond`. */
  readonly request: Turn.Request
  /** Set for a command that answers at once. It runs the command, and gives the answer as Markdown. */
  readonly respond?: Effect.Effect<string> | undefined
}

/** The commands that a user can type in a session: the backend's and the host's, with one command for each name. */
export interface Commands {
  /** Asks the backend for its commands. From then on the session follows their changes. */
  readonly list: Effect.Effect<ReadonlyArray<ListedCommand>, BackendError>
  /** The list without a call to the backend. It lacks the backend's commands until `list` has been run once. */
  readonly known: Effect.Effect<ReadonlyArray<ListedCommand>>
  /** Looks for one of the `known` commands in a message, and runs nothing. It never waits. */
  readonly parse: (content: Content.Input) => Effect.Effect<Parsed>
}

/** The result of `Attachment.send`: the answer of a command that needs no turn, or the turn that was submitted. */
export type Sent = { readonly _tag: "Answered"; readonly text: string } | ({ readonly _tag: "Submitted" } & Handle)

/** One consumer's view of a session that it may share with others. */
export interface Attachment extends Session {
  /** The session's agent. It is undefined if the sessions have a single backend. */
  readonly agent: Agent | undefined
  /** The `Backend` of the session's agent, with its optional services. Use them for this session, while it is attached. */
  readonly services: Context.Context<Backend>
  readonly commands: Commands
  /**
   * Sends a message as a user has typed it, with the same result as in an editor. A line such as `/status` or `/undo 2` is
   * answered at once. Any other command, and any other text, is submitted as a turn. The first line that begins with a
   * slash waits for the backend's commands, unless `commands.list` has been run.
   */
  readonly send: (message: Omit<Turn.Request, "command" | "round">) => Effect.Effect<Sent, Turn.Refused | BackendError>
  /**
   * Steers the running turn if it can take the message, and otherwise does what `submit` does. A command is always
   * submitted. So is the retry of a turn, and a message that would overtake one which this attachment has queued.
   */
  readonly steerOrSubmit: (request: Turn.Request) => Effect.Effect<Placement, Turn.Refused>
  /** Ends a pause now, so that its work is tried at once. It gives false if the session was not paused. */
  readonly resume: Effect.Effect<boolean>
  /** Answers a permission request or a question. The first answer wins, and every consumer gets `RequestSettled`. */
  readonly answer: (requestId: string, answer: Answer) => Effect.Effect<"Answered" | "AlreadySettled", BackendError>
  /**
   * Says that this consumer cannot answer a request. `fallback` is sent once every attachment has said so. It is never
   * sent in the turn of another host, whose own clients may be able to answer.
   */
  readonly pass: (requestId: string, fallback: Answer) => Effect.Effect<void>
  /** Whether the prompt, command or steer that a `Prompted` tells of was sent through this attachment. */
  readonly isOwn: (prompted: Turn.UpdateOf<"Prompted">) => boolean
  /** Whether the session has another attachment. Observers do not count. */
  readonly isShared: () => boolean
  /**
   * Waits until this consumer's `onUpdate` has handled the updates so far, such as the `RolledBack` of a rollback that has
   * just returned. `onUpdate` itself must not wait for this.
   */
  readonly caughtUp: Effect.Effect<void>
  /** Waits until every attachment has its updates and results so far, as before the host exits. Give it a deadline. */
  readonly allCaughtUp: Effect.Effect<void>
  /** Sends every consumer a `Remark`. A replay has it too, and the model never reads it. */
  readonly remark: (text: string) => Effect.Effect<void>
}

/** A session as an observer holds it. */
export interface Observed extends Attachment {
  /** True if the session had never run a cycle when the observer began to follow it. */
  readonly isUnused: boolean
  /** The same as `replay`, with only this many of the latest turns. */
  readonly replayEnd: (lastTurns: number) => Effect.Effect<void, BackendError>
  /** What becomes of the session's work when its last attachment goes. It is the host's `WhenUnattended`. */
  readonly whenUnattended: "disconnect" | "continue"
  /** The ids of the subagents that are in a cycle now. One that began before the runtime did shows at its next step. */
  readonly subagents: ReadonlySet<string>
  /** The permission requests and questions that wait for an answer. */
  readonly requests: Effect.Effect<Status["requests"]>
  /** Counts as work until the scope closes, so that a session under `WhenUnattended` `continue` keeps its runtime. */
  readonly keepAlive: Effect.Effect<void, never, Scope.Scope>
  /** The same as `keepAlive`, for work that has rounds at known times or a conclusion of its own. */
  readonly beginWork: Effect.Effect<Work, never, Scope.Scope>
  /** What the runtime is doing now. It calls no backend. `Supervisor.onActivity` tells when to read it again. */
  readonly activity: Effect.Effect<Activity>
  /** Adds these hooks until the scope closes. */
  readonly supervise: (supervisor: Supervisor) => Effect.Effect<void, never, Scope.Scope>
  /** The same as `Session.stop`, with options. */
  readonly stop: (intent: StopIntent, options?: StopOptions) => Effect.Effect<void>
  /** Tells every consumer of a change to a goal that the host pursues. It is not stored. */
  readonly report: (event: Of<"GoalChanged">) => Effect.Effect<void>
}

/** What a runtime knows by itself of its session's work, and of who attends it. */
export interface Activity extends Pick<Status, "info" | "state" | "queue" | "requests" | "attachments"> {
  /** Those of `requests` whose answer is not on its way to the backend. */
  readonly unanswered: Status["requests"]
  /** Whether a person follows one of the attachments. `Presence` says how an attachment tells that. */
  readonly isFollowed: boolean
  /** Whether the running turn is a command that goes on after a restart. */
  readonly isResumable: boolean
  /** Whether the last client has left under `WhenUnattended` `disconnect`, so that stored work waits for the next. */
  readonly isDisconnected: boolean
  /** Whether a `keepAlive` or a `beginWork` is in force. */
  readonly isKeptAlive: boolean
  /** The earliest time for which `Work.setNextRound` has been called. */
  readonly nextRoundAt: number | undefined
}

/** How an observer stops a session. */
export interface StopOptions {
  /** Makes a `cancel` also stop the subagents and shells in the background. */
  readonly background?: boolean | undefined
  /** Says why the host stops the session by itself. It becomes the `cause` of each stopped turn's outcome. */
  readonly cause?: Failure | undefined
}

/** Why a whole session is stopped. */
export type StopIntent = Exclude<UserIntent, "request-cancel">

/**
 * Hooks for an observer that must act at once, since an observer's updates are buffered and arrive a little late. A
 * hook starts before the runtime does anything else, and continues in a fiber of its own once it first waits.
 */
export interface Supervisor {
  /** While this returns a message, `submit` is refused with it, for the reason `blocked`. */
  readonly blocks?: (() => string | undefined) | undefined
  /** Asked when a turn meets a usage limit. If it gives true, the turn waits there as one that was sent as `unattended`. */
  readonly isLeftToRun?: ((turnId: string) => boolean) | undefined
  /** Runs at the end of each model call of the session or a subagent, before the event that follows it is read. */
  readonly onModelCall?: ((event: Of<"StepEnded" | "CompactionEnded">) => Effect.Effect<void>) | undefined
  /** Runs when `Observed.activity` may have changed in a way that no update tells of, as when a client leaves. */
  readonly onActivity?: (() => Effect.Effect<void>) | undefined
  /** Runs when the whole session is about to be stopped, also if it is idle. `cause` is absent if a user stops it. */
  readonly beforeStop?:
    | ((stop: { readonly intent: StopIntent; readonly cause?: Failure | undefined }) => Effect.Effect<void>)
    | undefined
  /** Runs for each call of `Work.conclude`. */
  readonly onConclusion?: ((conclusion: Conclusion) => Effect.Effect<void>) | undefined
}

/** How an observer follows its sessions. */
export interface ObserveOptions {
  /** The kinds of update that it wants. Leaving out `TextDelta` saves work for each piece of every reply. */
  readonly only?: ReadonlyArray<Turn.Update["_tag"]> | undefined
  /**
   * Decides, once for each runtime, whether the observer is set up there. If it gives false, the observer costs that runtime
   * nothing until `Observation.include` is called. An observer with this option gets the updates that follow its set-up.
   */
  readonly when?: ((session: SessionInfo) => Effect.Effect<boolean>) | undefined
}

/** One call of `Sessions.observe`. */
export interface Observation {
  /**
   * Sets the observer up in a runtime that `when` has left out, and waits for that, so neither `when` nor the set-up may
   * call it. It does nothing if the session has no runtime.
   */
  readonly include: (sessionId: string) => Effect.Effect<void>
}

/** Runs once for a runtime, in a scope that ends with it. It may return a function, which then gets the updates. */
export type Observer = (
  session: Observed,
) => Effect.Effect<((update: Turn.Update) => Effect.Effect<void>) | void, never, Scope.Scope>

/** What a session's runtime is doing. */
export interface Status {
  readonly info: SessionInfo
  /** The session's agent. It is undefined if the sessions have a single backend. */
  readonly agent: Agent | undefined
  readonly state: State
  readonly queue: ReadonlyArray<{ readonly turnId: string; readonly request: Turn.Request }>
  /** The permission requests and questions that wait for an answer. */
  readonly requests: ReadonlyArray<Of<"PermissionAsked" | "QuestionAsked">>
  readonly attachments: number
  /** Whether there is a turn, a queue, a request, an unconfirmed stop, a `keepAlive` or work in the background. */
  readonly working: boolean
  /** True if the backend did not say in time whether there is work in the background. `working` is then true to be safe. */
  readonly isWorkUnknown: boolean
}

/** The options of `Turns.cycle`. */
export interface CycleOptions {
  /**
   * Names the cycle within its turn. If a cycle has already run under this key, its outcome is returned with no model
   * call, also after a restart. In a `resumable` command the default is the cycle's position among those without a key.
   */
  readonly key?: string | undefined
}

/** A turn that the journal knows of. */
export interface Recorded {
  readonly turnId: string
  /** This is absent while the turn runs, or waits to be resumed. */
  readonly outcome?: Turn.Outcome | undefined
  readonly command?: TypedCommand | undefined
}
