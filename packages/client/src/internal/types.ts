/** The client's interface. It is made of Promises and plain JSON only. */
import type { Backend, History, Transcript as Transcripts, Turn } from "@acp-lifetime/core"
import type { Entry as InboxEntry } from "@acp-lifetime/host/InboxEntry"
import type * as SessionRpc from "@acp-lifetime/host/SessionRpc"
import type { Job } from "@acp-lifetime/unattended"

/** A session as plain data, with all that a UI draws. */
export type Transcript = Transcripts.Transcript
/** A permission request or a question. */
export type Request = Transcripts.Request
/** A decision on a permission request, or any answer in full, such as `{ _tag: "Reply", values }` for a question. */
export type Answer = "once" | "session" | "always" | "reject" | Backend.Answer
/** A text, or a message with blocks of content or a `messageId`. Sending one id again adds nothing. */
export type Message = string | Turn.Message
/** How a turn ended, with its `reply`. */
export type TurnResult = Turn.Result
/** The options of a new session. A relative `directory` starts from the host's working directory. */
export type CreateOptions = SessionRpc.Creation
/** A session in the host's inbox. `id` is its `sessionId`. */
export type Entry = InboxEntry & { readonly id: string }
/** How a job or other work has ended, or why it cannot go on by itself. */
export type RunResult = Job.Result

/** A turn that has been accepted. */
export interface Submitted {
  readonly _tag: "Submitted"
  readonly turnId: string
  readonly result: Promise<TurnResult>
  /** Takes the turn out of the queue, or stops it. */
  readonly cancel: () => Promise<void>
}

/** The options of an undo or a rollback. */
export interface CutOptions {
  readonly restoreFiles?: boolean | undefined
}

/** The options of `watch`. */
export interface WatchOptions {
  readonly signal?: AbortSignal | undefined
  /** Begins with only this many of the latest turns, and at least one. The transcript's `hasEarlierTurns` tells of others. */
  readonly lastTurns?: number | undefined
}

/** The options of `wait`. */
export interface WaitOptions {
  /** Answers each request, so that the wait goes on. Without it, a request ends the wait with the outcome `waiting`. */
  readonly onRequest?: ((request: Request, signal: AbortSignal) => Answer | Promise<Answer>) | undefined
  /** If false, the result may lack `usage` and `cost`, which spares the host reading all of a long session. */
  readonly withTotals?: boolean | undefined
  /** Aborting it ends only the wait, which rejects. */
  readonly signal?: AbortSignal | undefined
}

/** One session. Other clients may use it at the same time. */
export interface Session extends SessionRpc.Info {
  /** Runs a turn, after those in the queue, and gives its result. */
  readonly prompt: (message: Message | Turn.Request) => Promise<TurnResult>
  /** The same as `prompt`, but it returns as soon as the turn is accepted. */
  readonly submit: (message: Message | Turn.Request) => Promise<Submitted>
  /** Sends a line as a user has typed it, which may be a slash command. Some commands answer at once. */
  readonly send: (
    message: Message | Omit<Turn.Request, "command" | "round">,
  ) => Promise<Submitted | { readonly _tag: "Answered"; readonly text: string }>
  /** Adds a message to the running turn. `NoTurn` means that it was not sent. */
  readonly steer: (
    message: Message,
  ) => Promise<{ readonly _tag: "Injected"; readonly turnId: string } | { readonly _tag: "NoTurn" }>
  readonly steerOrSubmit: (
    message: Message | Turn.Request,
  ) => Promise<Submitted | { readonly _tag: "Steered"; readonly turnId: string }>
  /**
   * Gives the transcript now, and again whenever it has changed. It ends when you leave the loop, when `signal` aborts,
   * or when the client closes.
   */
  readonly watch: (options?: WatchOptions) => AsyncIterable<Transcript>
  /** Waits until the session is at rest or needs the user. If the session's latest work was a job, it gives that job's result. */
  readonly wait: (options?: WaitOptions) => Promise<RunResult>
  /** Answers a request of the transcript. The first answer of any client wins. */
  readonly answer: (requestId: string, answer: Answer) => Promise<"Answered" | "AlreadySettled">
  /** Cancels the running turn and the queue. `close` stops background work too. */
  readonly stop: (intent?: "cancel" | "close") => Promise<void>
  /** Ends a pause now, so that its work is tried at once. It gives false if the session was not paused. */
  readonly resume: () => Promise<boolean>
  readonly state: () => Promise<typeof SessionRpc.State.Type>
  readonly queue: {
    readonly list: () => Promise<typeof SessionRpc.Queue.Type>
    readonly cancel: (turnId: string) => Promise<void>
    readonly edit: (turnId: string, message: string | Omit<Turn.Request, "messageId">) => Promise<void>
    readonly move: (turnId: string, index: number) => Promise<void>
  }
  readonly commands: { readonly list: () => Promise<ReadonlyArray<Omit<Backend.CommandInfo, "native">>> }
  /** Shows a line to every client. The model never reads it. */
  readonly remark: (text: string) => Promise<void>
  /** Copies the session, whole or up to a cut. */
  readonly fork: (at?: History.Cut) => Promise<Session>
  /** Removes all that follows the cut, for good. */
  readonly rollback: (at: History.Cut, options?: CutOptions) => Promise<SessionRpc.HistoryChange>
  /** A rollback that `redo` can take back until the next prompt. */
  readonly undo: (at: History.Cut, options?: CutOptions) => Promise<SessionRpc.HistoryChange>
  readonly redo: () => Promise<SessionRpc.HistoryChange>
  /** Lets the host free the session once its work is over. A later call opens it again. */
  readonly detach: () => Promise<void>
}

/** What a job is to do. */
export interface JobOptions extends CreateOptions {
  /** A prompt, or a slash command. */
  readonly prompt: Turn.Message["content"]
  /** A shell command that the host runs after each round, until it passes. The agent is sent its output. */
  readonly until?: string | undefined
  /** How many rounds may fail the check. The default is 10. */
  readonly maxRounds?: number | undefined
  /**
   * Aborting it is a user's Cancel, and a run's outcome is then `cancelled`. While there is no session yet, nothing is sent,
   * and the call rejects with the signal's reason. `start` heeds it only until it returns.
   */
  readonly signal?: AbortSignal | undefined
}

/** What `run` is to do. The `signal` that a callback gets aborts when the run is over. */
export interface RunOptions extends Omit<JobOptions, "until"> {
  /** A shell command, or a function that gives `true` once the work is done, and else a text that the agent is sent. */
  readonly until?: string | ((round: Job.Round, signal: AbortSignal) => Job.Finding | Promise<Job.Finding>) | undefined
  /** Is given the job's session once the prompt has been accepted, for instance to watch it. */
  readonly onStart?: ((session: Session) => unknown) | undefined
  /** Answers what `allow` does not cover. Without it, permissions are rejected and questions are dismissed. */
  readonly onRequest?: ((request: Request, signal: AbortSignal) => Answer | Promise<Answer>) | undefined
}

/** `Offline` is a cut link that the client is mending, and calls wait meanwhile. After `Lost`, every call fails. */
export type LinkState = { readonly _tag: "Online" | "Offline" } | { readonly _tag: "Lost"; readonly error: ClientError }

/** A client of one host. A call that fails rejects with a `ClientError`. */
export interface Client extends AsyncDisposable {
  readonly create: (options: CreateOptions) => Promise<Session>
  readonly open: (sessionId: string) => Promise<Session>
  /** Where the host can start an agent for a remote client, the latest first. `create` takes each as it is. */
  readonly projects: () => Promise<ReadonlyArray<SessionRpc.Project>>
  /** The sessions that are open, at work, scheduled or paused, and recent finished work. Those that wait come first. */
  readonly list: () => Promise<ReadonlyArray<Entry>>
  /** Gives that list now, and again whenever it has changed. It ends as a session's `watch` does. */
  readonly watch: (options?: Pick<WatchOptions, "signal">) => AsyncIterable<ReadonlyArray<Entry>>
  /** Runs a whole job in a new session. If a callback throws, the job is cancelled and this rejects with that error. */
  readonly run: (options: RunOptions) => Promise<RunResult>
  /** Starts a job and leaves it to run. Its requests wait for an answer, and it outlasts a usage limit. */
  readonly start: (options: JobOptions) => Promise<Session>
  /**
   * Tries at once if the link is cut, and otherwise checks that the host still answers. Call it when the device wakes or
   * its network changes.
   */
  readonly reconnect: () => void
  /** Leaves the host, which is no Cancel. The host of `embed` ends, and so do its agents. */
  readonly close: () => Promise<void>
}

/** Why a call failed. `message` is meant for the user. */
export class ClientError extends Error {
  override readonly name = "ClientError"
  /** `uncertain` means that the call may have taken effect. `unauthorized` is a host that has turned the client away. */
  readonly reason: Extract<SessionRpc.CallError, { reason: string }>["reason"] | "files-edited" | "unauthorized"

  constructor(reason: ClientError["reason"], message: string) {
    super(message)
    this.reason = reason
  }
}
