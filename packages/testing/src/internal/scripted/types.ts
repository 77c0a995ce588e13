/** What a test scripts and observes. `ScriptedBackend` exports these types. */
import type { Backend, Content, InterruptionIntent, SessionEvent } from "@acp-lifetime/core"
import type { InProcessBackend } from "@acp-lifetime/model"
import type * as Effect from "effect/Effect"

type Result<A = void> = Effect.Effect<A, Backend.BackendError>

/** One thing that the model does: stream a text, wait for an Effect, or run a step of your own. */
export type Action = string | Effect.Effect<unknown, unknown> | InProcessBackend.Step

/** One step of the model. If it calls a tool, the next reply follows in the same cycle. */
export type Reply = Action | ReadonlyArray<Action>

/** What the model was sent for one step. */
export interface ModelRequest {
  readonly sessionId: string
  readonly history: ReadonlyArray<InProcessBackend.Message>
  /** The text of each input since the model's last reply. */
  readonly inputs: ReadonlyArray<string>
}

/** A call of the port. `sessions` and `commands` are the two `list`s, and `usage` is `BackendUsage.read`. */
export type Method =
  | Exclude<keyof Backend.Backend["Service"], "inputId">
  | keyof Backend.BackendHistory["Service"]
  | ("sessions" | "commands" | "run" | "announce" | "getOptions" | "setOption" | "usage")

/** One call of the port, as the log has it. */
export interface Call {
  readonly method: Method
  readonly sessionId: string | undefined
  readonly args: ReadonlyArray<unknown>
}

/** Which calls a fault meets. Each call meets the oldest fault that matches it. */
export interface Target {
  /** Before the call takes effect, which is the default, or after it has and before it returns. */
  readonly when?: "before" | "after" | undefined
  /** How many calls. The default is 1, and `Infinity` lasts until `heal`. */
  readonly times?: number | undefined
  readonly sessionId?: string | undefined
}

/** Lets a test delay, cut or refuse the event stream between the backend and its subscribers. */
export interface EventStreamControl {
  /** Holds events back, so that replies overtake them. */
  readonly pause: Effect.Effect<void>
  readonly resume: Effect.Effect<void>
  /** Fails the open streams. Events that were held back are lost. */
  readonly cut: Effect.Effect<void>
  /** Makes `connect` fail until `accept`. */
  readonly refuse: Effect.Effect<void>
  readonly accept: Effect.Effect<void>
}

/** What the executor of a `RemoteCommand` is given. */
export interface RemoteRun {
  readonly sessionId: string
  readonly text: string
  readonly attachments: ReadonlyArray<Content.Content>
  /** Sends the model a `user` input, and returns its id at once. It fails behind a fence. */
  readonly admit: (
    content: Content.Input,
    options?: { readonly origin?: SessionEvent.Origin; readonly wake?: boolean },
  ) => Result<string>
  /** Waits until no cycle runs. */
  readonly wait: Result
  /** `admit`, then `wait`. */
  readonly cycle: (content: Content.Input) => Result
  /** The stop that this run has heard, if any. */
  readonly intent: Effect.Effect<InterruptionIntent.Intent | undefined>
}

/** A command that runs inside the backend, as a plugin's does. */
export interface RemoteCommand extends Backend.CommandInfo {
  /** By default a stop or a disconnect interrupts the executor. With `ignore` it hears neither, and carries on. */
  readonly onStop?: "hear" | "ignore" | undefined
  readonly execute: (run: RemoteRun) => Effect.Effect<unknown, unknown>
}

/** The options of `layer`. */
export interface Options {
  /** The reply when none is queued. The default is the text `ok`. */
  readonly otherwise?: ((request: ModelRequest) => Reply) | undefined
  readonly commands?: ReadonlyArray<RemoteCommand> | undefined
  /** With `false`, `announce` cannot keep a command that ignores a stop from the model. */
  readonly fence?: boolean | undefined
  /** With `true`, `announce` also interrupts the cycle if it is allowed to, as OpenCode's companion plugin does. */
  readonly interruptWithAnnounce?: boolean | undefined
  /** Each session's options, as they start out. */
  readonly options?: ReadonlyArray<Backend.SessionOption> | undefined
  readonly usage?: { readonly contextSize?: number | undefined; readonly cost?: number | undefined } | undefined
}

/** The backend services that `layer` provides. */
export type Ports =
  | Backend.Backend
  | Backend.BackendCommands
  | Backend.BackendHistory
  | Backend.BackendOptions
  | Backend.BackendSessions
  | Backend.BackendUsage
